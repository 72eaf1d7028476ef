/*
 * Follows failed reads through a handler. The hit counts its faults, so a value is in doubt if
 * that count rose while it was computed. A variable keeps the rise from its last assignment, and
 * adds it again wherever it is used. Only what can fail at all pays for this.
 */
#include "codegen/generator.h"

bool gen_can_fail(const struct generator *g, const struct node *node)
{
	const struct body *body = g->scope.body;

	if (node->kind == NODE_VARIABLE)
		return body->doubts[node->variable->index];
	if (node->kind == NODE_ARGUMENT || node->kind == NODE_RETVAL)
		return body->fallible_fetches >> fetch_of(node) & 1;
	if (node->kind == NODE_LOAD)
		return true;
	if (node->kind == NODE_CALL &&
	    (node->builtin == BUILTIN_STRING || node->builtin == BUILTIN_BYTES))
		return true;
	for (size_t i = 0; i < node->child_count; i++)
		if (gen_can_fail(g, node->children[i]))
			return true;
	return false;
}

/* Returns whether any variable was added. */
static bool add_doubts(struct generator *g, const struct node *node)
{
	uint32_t *doubts = g->scope.body->doubts;
	bool has_added = false;

	for (size_t i = 0; i < node->child_count; i++)
		has_added |= add_doubts(g, node->children[i]);
	if (node->kind != NODE_ASSIGN || doubts[node->variable->index] || !gen_can_fail(g, node))
		return has_added;
	doubts[node->variable->index] = frame_take(g, 8);
	return true;
}

void gen_find_doubts(struct generator *g)
{
	const struct handler *handler = g->scope.body->handler;

	/* attach's scripts ask __read_failed() themselves. */
	if (g->plan->script->is_internal)
		return;
	if (handler->predicate)
		add_doubts(g, handler->predicate);
	while (add_doubts(g, handler->body))
		;
}

uint32_t gen_watch_faults(struct generator *g)
{
	frame_load(g, R4, HIT(faults));
	return frame_save(g, R4);
}

void gen_new_faults(struct generator *g, uint32_t watch)
{
	frame_load(g, R4, HIT(faults));
	frame_load(g, R3, watch);
	emit_alu(&g->as, BPF_SUB, R4, R3);
}

void gen_raise_doubt(struct generator *g, const struct variable *variable)
{
	uint32_t doubt = g->scope.body->doubts[variable->index];

	if (!doubt)
		return;
	frame_load(g, R4, HIT(faults));
	frame_load(g, R3, doubt);
	emit_alu(&g->as, BPF_ADD, R4, R3);
	frame_store(g, HIT(faults), R4);
}

void gen_keep_doubt(struct generator *g, const struct variable *variable, uint32_t watch)
{
	/* As 0 or 1, or a sum in a loop would double it until it overflowed. */
	gen_new_faults(g, watch);
	emit_alu_number(&g->as, BPF_MUL, R4, -1);
	emit_alu_number(&g->as, BPF_RSH, R4, 63);
	frame_store(g, g->scope.body->doubts[variable->index], R4);
}
