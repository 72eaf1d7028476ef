/*
 * Follows failed reads through a handler. The hit counts its faults, so a value is in doubt if
 * that count rose while it was computed. A variable keeps the rise from its last assignment, and
 * adds it again wherever it is used. A blob also has a flag, which goes into maps with it.
 *
 * A test that is in doubt chooses nothing. What it guards is passed over, and all that this might
 * have changed is in doubt as well. Only what can fail at all pays for any of this.
 */
#include "bpf/unwind.h"
#include "codegen/generator.h"

#define BLOB_FLAGS ((int32_t)offsetof(struct blob, flags))

/* attach's scripts ask __read_failed() themselves. */
static bool follows_faults(const struct generator *g)
{
	return !g->plan->script->is_internal;
}

/* Whether only a flag can tell that the node's value was never read. */
static bool is_stored_blob(const struct node *node)
{
	return type_is_blob(node->type) &&
	       (node->kind == NODE_MAP_GET || node->kind == NODE_MEMBER);
}

static bool compares_stored_blobs(const struct node *node)
{
	const struct type *type = node->kind == NODE_BINARY ? node->children[0]->type : NULL;

	return type && type_is_tuple(type) && type_holds_blob(type);
}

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
	    (node->builtin == BUILTIN_STRING || node->builtin == BUILTIN_BYTES ||
	     node->builtin == BUILTIN_COMM_OF || node->builtin == BUILTIN_STACK_DEPTH))
		return true;
	if (node->kind == NODE_BINARY && node->children[0]->type->kind == TYPE_STACK)
		return true;
	if (follows_faults(g) && (is_stored_blob(node) || compares_stored_blobs(node)))
		return true;
	for (size_t i = 0; i < node->child_count; i++)
		if (gen_can_fail(g, node->children[i]))
			return true;
	return false;
}

bool gen_can_doubt(const struct generator *g, const struct node *node)
{
	return follows_faults(g) && gen_can_fail(g, node);
}

/* How many of the node's first children decide whether the others run. */
static size_t test_count(const struct node *node)
{
	if (node->kind == NODE_FOR_RANGE)
		return 2;
	return node->kind == NODE_IF || node->kind == NODE_WHILE ||
	       (node->kind == NODE_BINARY &&
		(node->operation == OP_AND || node->operation == OP_OR));
}

uint32_t gen_watch_test(struct generator *g, const struct node *choice)
{
	for (size_t i = 0; i < test_count(choice); i++)
		if (gen_can_doubt(g, choice->children[i]))
			return gen_watch_faults(g);
	return 0;
}

/* Variables below `guarded` are assigned under a test that can fail. True if any was added. */
static bool add_doubts(struct generator *g, const struct node *node, uint64_t guarded)
{
	uint32_t *doubts = g->scope.body->doubts;
	bool has_added = false;

	for (size_t i = 0; i < node->child_count; i++) {
		has_added |= add_doubts(g, node->children[i], guarded);
		if (i < test_count(node) && node->number > guarded &&
		    gen_can_fail(g, node->children[i]))
			guarded = node->number;
	}
	if (node->kind != NODE_ASSIGN || doubts[node->variable->index] ||
	    (node->variable->index >= guarded && !gen_can_fail(g, node)))
		return has_added;
	doubts[node->variable->index] = frame_take(g, 8);
	return true;
}

void gen_find_doubts(struct generator *g)
{
	const struct handler *handler = g->scope.body->handler;

	if (!follows_faults(g))
		return;
	while ((handler->predicate && add_doubts(g, handler->predicate, 0)) ||
	       add_doubts(g, handler->body, 0))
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

void gen_jump_if_doubted(struct generator *g, uint32_t watch, struct label *target)
{
	if (!watch)
		return;
	gen_new_faults(g, watch);
	emit_jump_if_number(&g->as, BPF_JNE, R4, 0, target);
}

/* Adds R3. */
static void add_faults(struct generator *g)
{
	frame_load(g, R4, HIT(faults));
	emit_alu(&g->as, BPF_ADD, R4, R3);
	frame_store(g, HIT(faults), R4);
}

void gen_raise_doubt(struct generator *g, const struct variable *variable)
{
	uint32_t doubt = g->scope.body->doubts[variable->index];

	if (!doubt)
		return;
	frame_load(g, R3, doubt);
	add_faults(g);
}

void gen_raise_flags(struct generator *g, const struct type *type, uint32_t place)
{
	for (size_t i = 0; type_is_tuple(type) && i < type->member_count; i++)
		gen_raise_flags(g, type->members[i].type, place + type->members[i].offset);
	if (!type_is_blob(type) || !follows_faults(g))
		return;
	emit_load(&g->as, 4, R3, FRAME, (int32_t)place + BLOB_FLAGS);
	emit_alu_number(&g->as, BPF_AND, R3, BLOB_UNREADABLE);
	add_faults(g);
}

void gen_note_unfinished_stacks(struct generator *g, const struct node *node,
				const struct type *type, uint32_t place)
{
	struct label finished = { 0 };

	for (size_t i = 0; type_is_tuple(type) && i < type->member_count; i++)
		gen_note_unfinished_stacks(g, node, type->members[i].type,
					   place + type->members[i].offset);
	if (type->kind != TYPE_STACK)
		return;
	emit_load(&g->as, 4, R0, FRAME, (int32_t)(place + offsetof(struct blob, length)));
	emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, &finished);
	emit_load(&g->as, 4, R0, FRAME, (int32_t)(place + sizeof(struct blob)));
	emit_jump_if_number(&g->as, BPF_JNE, R0, WALK_DEFERRED, &finished);
	gen_note_fault(g, node);
	emit_label(&g->as, &finished);
}

void gen_set_unreadable(struct generator *g, const struct type *type, uint32_t place)
{
	if (type_is_blob(type))
		return frame_store_number(g, place, (uint64_t)BLOB_UNREADABLE << 32);
	if (!type_is_tuple(type))
		return frame_zero(g, place, type);
	for (size_t i = 0; i < type->member_count; i++)
		gen_set_unreadable(g, type->members[i].type, place + type->members[i].offset);
}

uint32_t gen_watch_blobs(struct generator *g, const struct node *node)
{
	const struct node *source;

	if (!node->child_count || !type_holds_blob(node->type))
		return 0;
	source = node->children[node->child_count - 1];
	if (node->kind == NODE_MAP_GET ||
	    (node->kind == NODE_CONVERT && !type_holds_blob(source->type)) ||
	    (node->kind == NODE_CALL &&
	     (node->builtin == BUILTIN_PREFIX || node->builtin == BUILTIN_NAME_OF)))
		return gen_can_doubt(g, source) ? gen_watch_faults(g) : 0;
	return 0;
}

void gen_flag_blobs(struct generator *g, const struct node *node, uint32_t place, uint32_t watch)
{
	struct label is_read = { 0 };

	if (watch) {
		gen_new_faults(g, watch);
		emit_jump_if_number(&g->as, BPF_JEQ, R4, 0, &is_read);
		gen_set_unreadable(g, node->type, place);
		emit_label(&g->as, &is_read);
	}
	if (is_stored_blob(node))
		gen_raise_flags(g, node->type, place);
}

static void doubt_assigned(struct generator *g, const struct node *node, bool *is_settled,
			   uint64_t count)
{
	const struct body *body = g->scope.body;
	uint32_t index = node->kind == NODE_ASSIGN ? node->variable->index : UINT32_MAX;

	for (size_t i = 0; i < node->child_count; i++)
		doubt_assigned(g, node->children[i], is_settled, count);
	if (index >= count || is_settled[index])
		return;
	is_settled[index] = true;
	frame_store_number(g, body->doubts[index], 1);
	gen_set_unreadable(g, node->variable->type, body->variables[index]);
}

void gen_pass_over(struct generator *g, const struct node *choice)
{
	bool *is_settled = xcalloc(choice->number + 1, sizeof(bool));
	struct survey survey = { 0 };

	/* A choice within a builtin is all one place. An && or || is part of some other test. */
	if (choice->kind != NODE_BINARY && choice->children[0]->span.end != choice->span.end)
		gen_count_failure(g, choice->children[0], FAILURE_TEST);
	survey_add(&survey, choice);
	if (survey.returns || survey.leaves_loop)
		emit_jump(&g->as, g->scope.on_return);
	for (size_t i = test_count(choice); i < choice->child_count; i++)
		doubt_assigned(g, choice->children[i], is_settled, choice->number);
	free(is_settled);
}

void gen_keep_doubt(struct generator *g, const struct variable *variable, uint32_t watch)
{
	/* As 0 or 1, or a sum in a loop would double it until it overflowed. */
	gen_new_faults(g, watch);
	emit_alu_number(&g->as, BPF_MUL, R4, -1);
	emit_alu_number(&g->as, BPF_RSH, R4, 63);
	frame_store(g, g->scope.body->doubts[variable->index], R4);
}
