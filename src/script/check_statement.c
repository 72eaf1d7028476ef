/* Blocks, branches and loops. */
#include "script/checker.h"

#define MAX_UNROLL 1024

static bool does_nothing(const struct node *node)
{
	return node && ((node->kind == NODE_BLOCK && !node->child_count) || node_is_constant(node));
}

static struct node *check_statement(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *node = check_syntax(checker, syntax, false);

	if (!node || node->type->kind == TYPE_VOID)
		return node;
	return node_of(checker, NODE_BLOCK, &type_void, CHILDREN(as_value(checker, node)));
}

/* Goes on after a failure, since later statements may give the types that it lacked. */
struct node *check_block(struct checker *checker, const struct syntax_node *syntax, bool is_used)
{
	struct node **nodes =
		arena_alloc(checker->arena, syntax->child_count, sizeof(struct node *));
	bool has_value = is_used && syntax->number;
	size_t mark = scope_enter(checker), count = 0;

	for (size_t i = 0; i < syntax->child_count && !checker->is_aborted; i++) {
		bool is_value = has_value && i == syntax->child_count - 1;

		nodes[count] = check_syntax(checker, syntax->children[i], is_value);
		if (!is_value || count)
			nodes[count] = as_value(checker, nodes[count]);
		count += is_value || !does_nothing(nodes[count]);
	}
	scope_leave(checker, mark);
	if (checker->is_aborted)
		return NULL;
	if (!has_value)
		return node_of(checker, NODE_BLOCK, &type_void, nodes, count);
	return count == 1 ? nodes[0] : node_sequence(checker, nodes, count);
}

static struct node *check_branch(struct checker *checker, const struct syntax_node *syntax,
				 bool is_used, bool is_dead)
{
	bool was_dead = checker->is_dead;
	struct node *node;

	checker->is_dead |= is_dead;
	node = is_used ? as_value(checker, check_syntax(checker, syntax, true))
		       : check_statement(checker, syntax);
	checker->is_dead = was_dead;
	return node;
}

static bool merge_branches(struct checker *checker, struct node **branches)
{
	const struct type *type = type_merge(checker->front, branches[0]->type, branches[1]->type);

	if (!type)
		return check_fail(checker, checker->span,
				  "the branches differ: one gives %s, the other %s",
				  check_describe(checker, branches[0]->type),
				  check_describe(checker, branches[1]->type));
	for (int i = 0; i < 2; i++)
		branches[i] = node_convert(checker, branches[i], type);
	return branches[0] && branches[1];
}

/* A branch that cannot run is still checked, and types maps, unless the test is `comptime`. */
struct node *check_if(struct checker *checker, const struct syntax_node *syntax, bool is_used)
{
	struct node *parts[3] = { check_condition(checker, syntax->children[0]) };
	struct node model = choice_of(checker, NODE_IF);
	bool is_known = parts[0] && parts[0]->kind == NODE_CONSTANT;
	size_t count = syntax->child_count, taken = is_known && parts[0]->number ? 1 : 2;
	bool is_comptime = syntax->children[0]->kind == SYNTAX_COMPTIME;
	bool is_whole = parts[0];

	if (is_comptime && !is_known)
		return NULL;
	is_used &= count == 3;
	for (size_t i = 1; i < count; i++) {
		if (is_comptime && i != taken)
			continue;
		parts[i] =
			check_branch(checker, syntax->children[i], is_used, is_known && i != taken);
		is_whole &= parts[i] != NULL;
	}
	if (!is_whole || (is_used && !is_comptime && !merge_branches(checker, parts + 1)))
		return NULL;
	if (is_known)
		return taken < count ? parts[taken] : node_nothing(checker);
	if (is_used)
		model.type = parts[1]->type;
	return node_new(checker, model, parts, count);
}

static struct node *check_loop_body(struct checker *checker, const struct syntax_node *loop)
{
	struct node *body;

	checker->loop_depth++;
	body = check_statement(checker, loop->children[loop->child_count - 1]);
	checker->loop_depth--;
	return body;
}

/* What a loop computes before its body cannot break out of a loop around it. */
static struct node *check_loop_control(struct checker *checker, const struct syntax_node *syntax,
				       struct node *(*check)(struct checker *,
							     const struct syntax_node *))
{
	uint32_t depth = checker->loop_depth;
	struct node *node;

	checker->loop_depth = 0;
	node = check(checker, syntax);
	checker->loop_depth = depth;
	return node;
}

struct node *check_while(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *condition = check_loop_control(checker, syntax->children[0], check_condition);
	struct node model = choice_of(checker, NODE_WHILE);

	return node_new(checker, model, CHILDREN(condition, check_loop_body(checker, syntax)));
}

struct node *check_unroll(struct checker *checker, const struct syntax_node *syntax)
{
	struct node **copies;
	int64_t count;

	if (!check_constant_between(checker, syntax->children[0], 1, MAX_UNROLL, &count))
		return NULL;
	copies = arena_alloc(checker->arena, count, sizeof(struct node *));
	for (int64_t i = 0; i < count; i++) {
		copies[i] = check_statement(checker, syntax->children[1]);
		if (!copies[i])
			return NULL;
	}
	return node_of(checker, NODE_BLOCK, &type_void, copies, count);
}

/* `type` is NULL if it is not known yet. The body is the last of `parts`, and is filled in. */
static struct node *check_for(struct checker *checker, const struct syntax_node *syntax,
			      struct node model, const struct type *type, struct node **parts,
			      size_t count)
{
	size_t mark = scope_enter(checker);
	struct local *local = local_declare(checker, syntax->children[0]);

	if (local) {
		local->slot = (struct slot){ .type = type, .is_fixed = type };
		model.variable = local->variable;
		if (type)
			local->variable->type = type;
	}
	parts[count - 1] = check_loop_body(checker, syntax);
	scope_leave(checker, mark);
	return local && type ? node_new(checker, model, parts, count) : NULL;
}

struct node *check_for_range(struct checker *checker, const struct syntax_node *syntax)
{
	const struct type *type = NULL;
	struct node *parts[3];

	for (int i = 0; i < 2; i++)
		parts[i] = check_loop_control(checker, syntax->children[i + 1], check_integer);
	if (parts[0] && parts[1]) {
		/* Signed if a bound is below zero, so that -3..n is not empty. */
		bool is_signed = type_arithmetic(parts[0]->type, parts[1]->type) != TYPE_UINT64 ||
				 (parts[0]->type->is_signed && !type_is_weak(parts[0]->type));

		type = type_integer(8, is_signed);
	}
	for (int i = 0; i < 2; i++)
		parts[i] = node_convert(checker, parts[i], type);
	return check_for(checker, syntax, choice_of(checker, NODE_FOR_RANGE), type, parts, 3);
}

struct node *check_for_map(struct checker *checker, const struct syntax_node *syntax)
{
	struct map_state *state = map_use_whole(checker, syntax->children[1]);
	struct node model = choice_of(checker, NODE_FOR_MAP), *body;

	model.map = state ? &state->map : NULL;
	return check_for(checker, syntax, model, state ? map_entry_type(checker, state) : NULL,
			 &body, 1);
}

struct node *check_jump(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *jump;

	if (syntax->kind != SYNTAX_RETURN) {
		if (!checker->loop_depth)
			return check_fail(checker, syntax->span,
					  "%s is outside any for or while loop", syntax->name);
		return node_of(checker, syntax->kind == SYNTAX_BREAK ? NODE_BREAK : NODE_CONTINUE,
			       &type_void, NULL, 0);
	}
	if (checker_is_trial(checker))
		return end_trial(checker, syntax->child_count
						  ? check_value(checker, syntax->children[0])
						  : node_literal(checker, 0, false));
	jump = node_of(checker, NODE_RETURN, &type_void, NULL, 0);
	if (!syntax->child_count)
		return jump;
	return node_sequence(checker, CHILDREN(check_value(checker, syntax->children[0]), jump));
}
