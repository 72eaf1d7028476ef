/*
 * Every variable and map starts out as holding only literals, and is marked when something traced
 * is stored in it. Passes repeat until one marks nothing. The checker limits nesting and size.
 */
#include "runtime/flow.h"

#define MAX_PASSES 8

struct pass {
	struct flow *flow;
	bool *traced_variables; /* of the handler in hand */
	bool has_marked;
	bool trusts_nothing_stored; /* after MAX_PASSES, which keeps the time linear */
};

static void mark(struct pass *pass, bool *flag, bool is_traced)
{
	pass->has_marked |= is_traced && !*flag;
	*flag |= is_traced;
}

static void note_stores(struct pass *pass, const struct node *node, uint64_t traced_children)
{
	struct map_flow *map = node->map ? &pass->flow->maps[node->map->index] : NULL;

	if (node->kind == NODE_ACTION) {
		pass->flow->traced_fields[node->action->index] |= traced_children;
	} else if (node->kind == NODE_ASSIGN) {
		mark(pass, &pass->traced_variables[node->variable->index], traced_children);
	} else if (node->kind == NODE_FOR_RANGE || node->kind == NODE_FOR_MAP) {
		mark(pass, &pass->traced_variables[node->variable->index], true);
	} else if (map && node->kind == NODE_MAP_SET) {
		mark(pass, &map->holds_traced, traced_children & 1);
		map->is_assigned = true;
	} else if (map && (node->kind == NODE_MAP_UPDATE || node->kind == NODE_MAP_SAMPLE)) {
		mark(pass, &map->holds_traced, true);
		map->is_assigned |= node->operation != OP_ADD && node->operation != OP_SUBTRACT;
	}
}

/* Returns whether the node's value may be traced. */
static bool visit(struct pass *pass, const struct node *node)
{
	uint64_t traced_children = 0;
	bool is_last_traced = false;

	for (size_t i = 0; i < node->child_count; i++) {
		is_last_traced = visit(pass, node->children[i]);
		traced_children |= (uint64_t)is_last_traced << (i < 63 ? i : 63);
	}
	note_stores(pass, node, traced_children);

	switch (node->kind) {
	case NODE_CONSTANT:
	case NODE_BYTES:
	case NODE_TUPLE:
	case NODE_CONVERT:
	case NODE_MEMBER:
		return traced_children;
	case NODE_IF:
		return traced_children >> 1;
	case NODE_BLOCK:
		return is_last_traced;
	case NODE_VARIABLE:
		return pass->trusts_nothing_stored || pass->traced_variables[node->variable->index];
	case NODE_MAP_GET:
		return pass->trusts_nothing_stored ||
		       pass->flow->maps[node->map->index].holds_traced;
	default:
		return true;
	}
}

void flow_follow(const struct script *script, struct flow *flow)
{
	struct pass pass = { .flow = flow, .has_marked = true };
	size_t variable_count = 0;
	bool *traced_variables;

	flow_free(flow);
	flow->traced_fields = xcalloc(script->actions.count + 1, sizeof(uint64_t));
	flow->maps = xcalloc(script->maps.count + 1, sizeof(*flow->maps));
	vec_for_each(handler, &script->handlers)
		variable_count += (*handler)->variables.count;
	traced_variables = xcalloc(variable_count + 1, sizeof(bool));

	for (unsigned int count = 0; pass.has_marked && !pass.trusts_nothing_stored; count++) {
		pass.has_marked = false;
		pass.trusts_nothing_stored = count == MAX_PASSES;
		pass.traced_variables = traced_variables;
		vec_for_each(handler, &script->handlers) {
			if ((*handler)->predicate)
				visit(&pass, (*handler)->predicate);
			visit(&pass, (*handler)->body);
			pass.traced_variables += (*handler)->variables.count;
		}
	}
	for (size_t i = 0; i < script->maps.count; i++)
		flow->maps[i].holds_traced |= pass.trusts_nothing_stored;
	free(traced_variables);
}

void flow_free(struct flow *flow)
{
	free(flow->traced_fields);
	free(flow->maps);
	*flow = (struct flow){ 0 };
}
