/*
 * Operators. Literals and arguments are 64 bits wide. The narrower operand is widened to the
 * other; where the signs differ, the result is signed unless it involves a uint64. A difference is
 * always signed.
 */
#include <pwd.h>

#include "script/checker.h"
#include "script/parser.h"

static bool is_comparison(enum operation operation)
{
	return operation >= OP_EQUAL && operation <= OP_GREATER_EQUAL;
}

static bool is_literal(const struct node *node)
{
	return node->kind == NODE_CONSTANT && node->type == &type_literal;
}

/* What was computed from literals is a literal. */
static struct node *keep_literal(struct checker *checker, struct node *result)
{
	if (!result || result->kind != NODE_CONSTANT || result->type->kind != TYPE_INTEGER)
		return result;
	return node_literal(checker, result->number, true);
}

struct node *check_unary(struct checker *checker, const struct syntax_node *syntax)
{
	struct node model = { .kind = NODE_UNARY, .operation = syntax->operation };
	struct node *value;
	bool was_literal;

	if (syntax->operation == OP_NOT)
		return node_not(checker, check_condition(checker, syntax->children[0]));
	value = check_value(checker, syntax->children[0]);
	if (value && (value->type->kind != TYPE_FLOAT || syntax->operation != OP_NEGATE))
		value = as_integer(checker, value);
	if (!value)
		return NULL;

	was_literal = is_literal(value) || syntax->children[0]->kind == SYNTAX_INTEGER;
	model.type = type_is_weak(value->type) ? TYPE_INT64 : value->type;
	if (syntax->operation == OP_NEGATE && model.type->kind == TYPE_INTEGER &&
	    !model.type->is_signed && (model.type->size < 8 || was_literal))
		model.type = TYPE_INT64;
	value = node_new(checker, model, CHILDREN(node_convert(checker, value, model.type)));
	return was_literal ? keep_literal(checker, value) : value;
}

static bool is_negative_constant(const struct node *node)
{
	return node->kind == NODE_CONSTANT && node->type->is_signed && (int64_t)node->number < 0;
}

static bool takes_away(enum operation operation, const struct node *left, const struct node *right)
{
	return operation == OP_SUBTRACT ||
	       (operation == OP_ADD && (is_negative_constant(left) || is_negative_constant(right)));
}

static struct node *apply_to_integers(struct checker *checker, enum operation operation,
				      struct node *left, struct node *right)
{
	bool is_shift = operation == OP_SHIFT_LEFT || operation == OP_SHIFT_RIGHT;
	const struct type *type;
	struct node *result;

	if (!left || !right)
		return NULL;
	if (operation == OP_LESS && left->kind == NODE_RETVAL && !left->type->is_signed &&
	    is_literal(right) && !right->number)
		front_warn(checker->front, checker->span,
			   "retval is unsigned, so it is never below 0; cast it to the "
			   "function's type, as in (int32)retval");
	if (is_shift)
		type = type_integer(right->type->size > left->type->size ? right->type->size
									 : left->type->size,
				    left->type->is_signed);
	else if (is_literal(left) || is_literal(right))
		type = type_integer(8, left->type->is_signed && right->type->is_signed);
	else
		type = type_arithmetic(left->type, right->type);
	if (!type->is_signed && takes_away(operation, left, right))
		type = TYPE_INT64;
	else if (type == TYPE_INT64 && operation != OP_SUBTRACT &&
		 (left->type == &type_guess || right->type == &type_guess))
		type = &type_guess;
	result = node_binary(checker, operation, node_convert(checker, left, type),
			     is_shift ? right : node_convert(checker, right, type));
	if (left->kind == NODE_CONSTANT && right->kind == NODE_CONSTANT && type == TYPE_INT64 &&
	    (is_literal(left) || is_literal(right)))
		return keep_literal(checker, result);
	return result;
}

static void *fail_operands(struct checker *checker, enum operation operation,
			   const struct node *left, const struct node *right)
{
	const char *hint = "";

	if (left->type->kind == TYPE_FLOAT || right->type->kind == TYPE_FLOAT)
		hint = "; a float can be printed, compared, or cast with (int64)";
	else if ((left->type->kind == TYPE_STRING) != (right->type->kind == TYPE_STRING) &&
		 is_comparison(operation))
		hint = "; str() reads a string from an address";
	return check_fail(checker, checker->span, "%s cannot be applied to %s and %s%s",
			  operation_text(operation), check_describe(checker, left->type),
			  check_describe(checker, right->type), hint);
}

static struct node *apply_to_pointer(struct checker *checker, enum operation operation,
				     struct node *left, struct node *right)
{
	bool left_is_pointer = left->type->kind == TYPE_POINTER;
	bool both = left_is_pointer && right->type->kind == TYPE_POINTER;
	struct node *distance;

	if (is_comparison(operation))
		return node_binary(checker, operation, node_convert(checker, left, TYPE_UINT64),
				   node_convert(checker, right, TYPE_UINT64));
	if (both && operation == OP_SUBTRACT &&
	    type_merge(checker->front, left->type, right->type)) {
		distance =
			node_binary(checker, OP_SUBTRACT, node_convert(checker, left, TYPE_INT64),
				    node_convert(checker, right, TYPE_INT64));
		return node_binary(
			checker, OP_DIVIDE, distance,
			node_constant(checker, TYPE_INT64, pointee_size(checker, left->type)));
	}
	if (!both && left_is_pointer && (operation == OP_ADD || operation == OP_SUBTRACT))
		return advance_pointer(checker, left, operation, right);
	if (!both && operation == OP_ADD)
		return advance_pointer(checker, right, operation, left);
	return fail_operands(checker, operation, left, right);
}

static bool is_number(const struct node *node)
{
	return type_is_integral(node->type) || node->type->kind == TYPE_FLOAT;
}

/* A literal such as 0.1 is rounded to a float that it meets, or it could never be equal. */
static struct node *compare_floats(struct checker *checker, enum operation operation,
				   struct node *left, struct node *right)
{
	const struct type *type = &type_double;

	if ((left->type == &type_float && right->type->kind == TYPE_FLOAT &&
	     (right->type == &type_float || right->kind == NODE_CONSTANT)) ||
	    (right->type == &type_float && left->type == &type_double &&
	     left->kind == NODE_CONSTANT))
		type = &type_float;
	return node_binary(checker, operation, node_convert(checker, left, type),
			   node_convert(checker, right, type));
}

/* A name that no user has is printed for a uid of that spelling. */
static struct node *compare_username(struct checker *checker, enum operation operation,
				     struct node *user, struct node *text)
{
	const char *name = arena_copy(checker->arena, text->bytes, text->length);
	const struct passwd *entry = getpwnam(name);
	uint64_t uid = entry ? entry->pw_uid : UINT64_MAX;

	if (!entry && !parameter_integer(name, &uid))
		uid = UINT64_MAX;
	return node_binary(checker, operation, user, node_constant(checker, &type_username, uid));
}

static bool is_username_and_text(const struct node *user, const struct node *text)
{
	return user->type == &type_username && text->kind == NODE_BYTES &&
	       text->type->kind == TYPE_STRING;
}

static struct node *compare_whole(struct checker *checker, enum operation operation,
				  struct node *left, struct node *right)
{
	const struct type *type = type_merge(checker->front, left->type, right->type);

	if (is_username_and_text(left, right))
		return compare_username(checker, operation, left, right);
	if (is_username_and_text(right, left))
		return compare_username(checker, operation, right, left);
	if (left->type->kind == TYPE_ARRAY && right->type->kind == TYPE_ARRAY &&
	    left->type->size == right->type->size &&
	    left->type->element->size == right->type->element->size)
		return node_binary(checker, operation, left, right);
	if (type_is_blob(left->type) && left->type->kind == right->type->kind)
		return node_binary(checker, operation, left, right);
	if (!type)
		return fail_operands(checker, operation, left, right);
	return node_binary(checker, operation, node_convert(checker, left, type),
			   node_convert(checker, right, type));
}

static bool is_address_like(const struct node *node)
{
	return type_is_integral(node->type) || node->type->kind == TYPE_POINTER;
}

struct node *apply_operator(struct checker *checker, enum operation operation, struct node *left,
			    struct node *right)
{
	if (left && right && is_address_like(left))
		right = without_format(checker, right);
	else if (left && right && is_address_like(right))
		left = without_format(checker, left);
	if (!left || !right)
		return NULL;

	if (type_is_integral(left->type) && type_is_integral(right->type))
		return apply_to_integers(checker, operation, as_integer(checker, left),
					 as_integer(checker, right));
	if (is_address_like(left) && is_address_like(right))
		return apply_to_pointer(checker, operation, left, right);
	if (is_number(left) && is_number(right) && is_comparison(operation))
		return compare_floats(checker, operation, left, right);
	if (operation == OP_EQUAL || operation == OP_NOT_EQUAL)
		return compare_whole(checker, operation, left, right);
	return fail_operands(checker, operation, left, right);
}

static struct node *check_logical(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *left = check_condition(checker, syntax->children[0]), *right;
	bool is_known = left && left->kind == NODE_CONSTANT;
	bool decides = is_known && left->number == (syntax->operation == OP_OR);
	struct node model = choice_of(checker, NODE_BINARY);
	bool was_dead = checker->is_dead;

	checker->is_dead |= decides;
	right = check_condition(checker, syntax->children[1]);
	checker->is_dead = was_dead;
	if (is_known && right)
		return decides ? left : right;
	model.type = &type_bool;
	model.operation = syntax->operation;
	return node_new(checker, model, CHILDREN(left, right));
}

/* In a macro, (T)*p, (T)-1 and (T)&$x were parsed as operations, as T might have been a value. */
static struct node *check_as_cast(struct checker *checker, const struct syntax_node *syntax)
{
	struct syntax_node type = { .kind = SYNTAX_TYPE,
				    .span = syntax->children[0]->span,
				    .children = syntax->children,
				    .child_count = 1 };
	struct syntax_node value = { .kind = SYNTAX_UNARY,
				     .operation = OP_NEGATE,
				     .span = syntax->span,
				     .children = syntax->children + 1,
				     .child_count = 1 };
	struct syntax_node cast = { .kind = SYNTAX_CAST,
				    .span = syntax->span,
				    .children = (struct syntax_node *[]){ &type, &value },
				    .child_count = 2 };

	if (syntax->operation != OP_SUBTRACT)
		value.kind = syntax->operation == OP_MULTIPLY ? SYNTAX_POINTEE : SYNTAX_ADDRESS;
	return check_cast(checker, &cast);
}

static bool is_cast(const struct checker *checker, const struct syntax_node *syntax)
{
	const struct macro_frame *frame = checker->frame;

	return (syntax->operation == OP_MULTIPLY || syntax->operation == OP_SUBTRACT ||
		syntax->operation == OP_BIT_AND) &&
	       syntax->children[1]->kind != SYNTAX_BINARY &&
	       macro_resolve(&frame, syntax->children[0])->kind == SYNTAX_TYPE;
}

struct node *check_binary(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *operands[2];

	if (syntax->operation == OP_AND || syntax->operation == OP_OR)
		return check_logical(checker, syntax);
	if (is_cast(checker, syntax))
		return check_as_cast(checker, syntax);
	for (int i = 0; i < 2; i++)
		operands[i] = check_value(checker, syntax->children[i]);
	/* A positional parameter is text where it is compared with a string. */
	for (int i = 0; i < 2 && is_comparison(syntax->operation); i++) {
		if (syntax->children[i]->kind == SYNTAX_PARAMETER && operands[!i] &&
		    operands[!i]->type->kind == TYPE_STRING)
			operands[i] = check_string(checker, syntax->children[i]);
	}
	return apply_operator(checker, syntax->operation, operands[0], operands[1]);
}
