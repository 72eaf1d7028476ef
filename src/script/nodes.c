/* Makes core nodes, folding constants on the way, and records the checker's failures. */
#include "script/checker.h"
#include "script/eval.h"

/* In nodes made and expressions visited. A 2,000-line script takes about 50,000 a pass. */
#define MAX_PASS_WORK MAX_OPERATIONS
#define MAX_TOTAL_WORK (8UL * MAX_OPERATIONS)

void *check_fail(struct checker *checker, struct span span, const char *format, ...)
{
	va_list args;

	if (checker->failed || checker->is_blind)
		return NULL;
	checker->failed = true;
	va_start(args, format);
	span_verror(span, checker->err, format, args);
	va_end(args);
	return NULL;
}

void *check_abort(struct checker *checker, const char *format, ...)
{
	va_list args;

	if (checker->is_aborted)
		return NULL;
	checker->is_aborted = checker->failed = true;
	va_start(args, format);
	span_verror(checker->span, checker->err, format, args);
	va_end(args);
	return NULL;
}

void *check_fail_type(struct checker *checker, const struct node *node, const char *what)
{
	bool wants_cast = node->type->kind == TYPE_FLOAT;

	if (node->type->kind == TYPE_VOID)
		return check_fail(checker, node->span, "expected %s, but this gives no value",
				  what);
	return check_fail(checker, node->span, "expected %s, but this is of type %s%s", what,
			  check_describe(checker, node->type),
			  wants_cast ? "; cast a float with (int64)" : "");
}

void *check_postpone(struct checker *checker)
{
	checker->has_postponed = true;
	return NULL;
}

bool check_spend(struct checker *checker, size_t work)
{
	checker->pass_work += work;
	checker->total_work += work;
	if (checker->pass_work > MAX_PASS_WORK || checker->total_work > MAX_TOTAL_WORK)
		check_abort(checker, "the script is too large once macros, unroll and probes are "
				     "expanded; split it, or use a loop");
	return !checker->is_aborted;
}

const char *check_describe(struct checker *checker, const struct type *type)
{
	return checker->failed ? "" : type_describe(type, checker->arena);
}

/* A division by zero and an index out of range are left to be counted when they run. */
static bool can_fold(const struct node *node)
{
	if (!node->child_count || !eval_is_pure(node) || node->kind == NODE_ELEMENT)
		return false;
	for (size_t i = 0; i < node->child_count; i++) {
		if (!node_is_constant(node->children[i]) || !eval_is_pure(node->children[i]))
			return false;
	}
	return node->kind != NODE_BINARY || node->children[1]->number ||
	       (node->operation != OP_DIVIDE && node->operation != OP_MODULO);
}

static void fold(struct checker *checker, struct node *node)
{
	struct eval_inputs inputs = { .arena = checker->arena };
	struct eval_value value = eval(node, &inputs);

	*node = (struct node){ .kind = type_is_blob(node->type) ? NODE_BYTES : NODE_CONSTANT,
			       .type = node->type,
			       .span = node->span,
			       .number = value.bits,
			       .bytes = value.bytes,
			       .length = value.length };
	check_spend(checker, value.length / sizeof(*node));
}

struct node *node_new(struct checker *checker, struct node model, struct node *const *children,
		      size_t count)
{
	struct node *node;

	for (size_t i = 0; i < count; i++) {
		if (!children[i])
			return NULL;
	}
	if (!model.type)
		return NULL;
	/* Tuples are merged and converted member by member. */
	if (!check_spend(checker, model.type->kind == TYPE_TUPLE ? type_parts(model.type) : 1))
		return NULL;
	node = arena_alloc(checker->arena, 1, sizeof(*node) + count * sizeof(struct node *));
	*node = model;
	node->span = checker->span;
	node->children = (struct node **)(node + 1);
	node->child_count = count;
	for (size_t i = 0; i < count; i++)
		node->children[i] = children[i];
	if (can_fold(node))
		fold(checker, node);
	return node;
}

struct node *node_of(struct checker *checker, enum node_kind kind, const struct type *type,
		     struct node *const *children, size_t count)
{
	return node_new(checker, (struct node){ .kind = kind, .type = type }, children, count);
}

struct node *node_call(struct checker *checker, enum builtin builtin, const struct type *type,
		       struct node *const *children, size_t count)
{
	return node_new(checker,
			(struct node){ .kind = NODE_CALL, .type = type, .builtin = builtin },
			children, count);
}

struct node *node_constant(struct checker *checker, const struct type *type, uint64_t bits)
{
	return node_new(checker,
			(struct node){ .kind = NODE_CONSTANT, .type = type, .number = bits }, NULL,
			0);
}

struct node *node_literal(struct checker *checker, uint64_t bits, bool is_signed)
{
	if (bits <= INT64_MAX)
		return node_constant(checker, &type_literal, bits);
	return node_constant(checker, type_integer(8, is_signed), bits);
}

struct node *node_string(struct checker *checker, const char *text)
{
	struct node model = { .kind = NODE_BYTES, .bytes = text, .length = strlen(text) };

	if (model.length > MAX_BLOB_CAPACITY)
		return check_fail(checker, checker->span, "this string is longer than %d bytes",
				  MAX_BLOB_CAPACITY);
	model.type = type_blob(checker->front, TYPE_STRING, model.length);
	return node_new(checker, model, NULL, 0);
}

struct node *node_nothing(struct checker *checker)
{
	return node_of(checker, NODE_BLOCK, &type_void, NULL, 0);
}

struct node *node_binary(struct checker *checker, enum operation operation, struct node *left,
			 struct node *right)
{
	struct node model = { .kind = NODE_BINARY, .operation = operation };

	if (left)
		model.type = operation >= OP_EQUAL ? &type_bool : left->type;
	return node_new(checker, model, CHILDREN(left, right));
}

struct node *node_not(struct checker *checker, struct node *value)
{
	struct node model = { .kind = NODE_UNARY, .type = &type_bool, .operation = OP_NOT };

	return node_new(checker, model, &value, 1);
}

struct node *node_sequence(struct checker *checker, struct node *const *nodes, size_t count)
{
	struct node *last = nodes[count - 1];

	return last ? node_of(checker, NODE_BLOCK, last->type, nodes, count) : NULL;
}

struct node *node_member(struct checker *checker, struct node *value, const struct member *member)
{
	struct node model = { .kind = NODE_MEMBER, .type = member->type, .member = member };

	return node_new(checker, model, &value, 1);
}

/* Whether a conversion member by member would do: records pair their fields by name. */
static bool in_same_order(const struct type *from, const struct type *to)
{
	for (size_t i = 0;
	     to->kind == TYPE_TUPLE && from->kind == TYPE_TUPLE && i < to->member_count; i++) {
		const struct member *a = &from->members[i], *b = &to->members[i];

		if ((a->name && strcmp(a->name, b->name) != 0) ||
		    (type_is_scalar(a->type) && !type_is_scalar(b->type)) ||
		    !in_same_order(a->type, b->type))
			return false;
	}
	return true;
}

/* A literal tuple is made in the wanted type at once, which spares a copy. */
static struct node *rebuild_tuple(struct checker *checker, struct node *value,
				  const struct type *type, bool is_literal)
{
	struct node **members =
		arena_alloc(checker->arena, type->member_count, sizeof(struct node *));
	struct node *hold = is_literal ? NULL : node_hold(checker, &value), *tuple;

	for (size_t i = 0; value && i < type->member_count; i++) {
		const struct member *to = &type->members[i];
		const struct member *from =
			to->name ? type_member(value->type, to->name) : &value->type->members[i];

		members[i] = is_literal ? value->children[i] : node_member(checker, value, from);
		members[i] = node_convert(checker, members[i], to->type);
	}
	tuple = node_of(checker, NODE_TUPLE, type, members, type->member_count);
	return is_literal ? tuple : node_sequence(checker, CHILDREN(hold, tuple));
}

static struct node *zero_of(struct checker *checker, struct node *effects, const struct type *type)
{
	struct variable *zero = variable_new(checker, type);

	return node_sequence(checker, CHILDREN(effects, node_clear(checker, zero),
					       node_variable(checker, zero)));
}

struct node *node_convert(struct checker *checker, struct node *value, const struct type *type)
{
	struct node *converted;

	if (type && type_is_blob(type))
		value = name_as_string(checker, value);
	if (!value || !type || value->type == type)
		return type ? value : NULL;
	/* Undoing a cast lets the offsets of a chain of fields add up. */
	if (value->kind == NODE_CONVERT && value->type->kind == TYPE_POINTER &&
	    value->type->size == 8 && value->children[0]->type == type && type == TYPE_UINT64)
		return value->children[0];
	/* What never got a type was never stored to. */
	if (value->type == &type_guess && !type_is_scalar(type))
		return zero_of(checker, value, type);
	if (type->kind == TYPE_TUPLE) {
		bool is_ordered = in_same_order(value->type, type);

		if (value->kind == NODE_TUPLE || !is_ordered)
			return rebuild_tuple(checker, value, type, is_ordered);
	}
	converted = node_of(checker, NODE_CONVERT, type, &value, 1);
	if (converted)
		converted->span = value->span;
	return converted;
}

struct variable *variable_new(struct checker *checker, const struct type *type)
{
	struct variable *variable = arena_new(checker->arena, struct variable);

	variable->type = type;
	variable->index = checker->job->handler.variables.count;
	vec_push(&checker->job->handler.variables, variable);
	return variable;
}

struct node *node_variable(struct checker *checker, const struct variable *variable)
{
	struct node model = { .kind = NODE_VARIABLE, .type = variable->type, .variable = variable };

	return node_new(checker, model, NULL, 0);
}

struct node *node_assign(struct checker *checker, const struct variable *variable,
			 struct node *value)
{
	struct node model = { .kind = NODE_ASSIGN, .type = &type_void, .variable = variable };

	return node_new(checker, model, &value, 1);
}

struct node *node_clear(struct checker *checker, const struct variable *variable)
{
	struct node model = { .kind = NODE_ASSIGN, .type = &type_void, .variable = variable };

	return node_new(checker, model, NULL, 0);
}

struct node *node_hold(struct checker *checker, struct node **value)
{
	struct variable *temporary;
	struct node *assignment;

	if (!*value)
		return NULL;
	temporary = variable_new(checker, (*value)->type);
	assignment = node_assign(checker, temporary, *value);
	*value = node_variable(checker, temporary);
	return assignment;
}
