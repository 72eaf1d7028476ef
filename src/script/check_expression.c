/* Dispatches on the syntax, and gives values in the form that their context needs. */
#include <inttypes.h>

#include "script/checker.h"

/* A longer char array is read only up to its NUL. */
#define LONGEST_ARRAY_READ_WHOLE 256

struct node *make_tuple(struct checker *checker, struct node **values, const char *const *names,
			size_t count)
{
	struct member *members = arena_alloc(checker->arena, count, sizeof(*members));
	const struct type *type;

	for (size_t i = 0; i < count; i++) {
		if (!values[i])
			return NULL;
		members[i] =
			(struct member){ .name = names ? names[i] : NULL, .type = values[i]->type };
	}
	type = type_tuple(checker->front, members, count);
	if (!type)
		return check_fail(checker, checker->span,
				  "this tuple is larger than %d KiB or nested more than %d deep",
				  MAX_VALUE_BYTES >> 10, MAX_TYPE_DEPTH);
	return node_of(checker, NODE_TUPLE, type, values, count);
}

static bool check_labels(struct checker *checker, const struct syntax_node *tuple)
{
	struct table seen = { 0 };
	const char *why = NULL;

	for (size_t i = 0; i < tuple->child_count && !why; i++) {
		const struct syntax_node *member = tuple->children[i];

		if (!member->label != !tuple->children[0]->label)
			why = "name all of a record's fields, or none";
		else if (member->label && table_get_name(&seen, member->label))
			why = "the record already has a field of this name";
		else if (member->label)
			table_set_name(&seen, member->label, member);
		if (why)
			check_fail(checker, member->span, "%s", why);
	}
	table_free(&seen);
	return !why;
}

static struct node *check_tuple(struct checker *checker, const struct syntax_node *syntax)
{
	size_t count = syntax->child_count;
	struct node **values = arena_alloc(checker->arena, count, sizeof(struct node *));
	const char **names = arena_alloc(checker->arena, count, sizeof(char *));

	for (size_t i = 0; i < count; i++) {
		values[i] = check_value(checker, syntax->children[i]);
		names[i] = syntax->children[i]->label;
	}
	return check_labels(checker, syntax) ? make_tuple(checker, values, names, count) : NULL;
}

static struct node *check_parameter(struct checker *checker, const struct syntax_node *syntax)
{
	const char *text = parameter_positional(&checker->front->options, syntax->number);
	uint64_t number = 0;

	if (!text || parameter_integer(text, &number))
		return node_literal(checker, number, text && *text == '-');
	return node_string(checker, text);
}

static struct node *check_comptime(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *value = check_value(checker, syntax->children[0]);

	if (value && !node_is_constant(value))
		return check_fail(checker, syntax->span, "this is not known when compiling");
	return value;
}

static struct node *dispatch(struct checker *checker, const struct syntax_node *syntax,
			     bool is_used)
{
	bool targets_map = syntax->child_count && syntax->children[0]->kind == SYNTAX_MAP;

	switch (syntax->kind) {
	case SYNTAX_INTEGER:
		return node_literal(checker, syntax->number, false);
	case SYNTAX_FLOAT:
		return node_constant(checker, &type_double, syntax->number);
	case SYNTAX_STRING:
		return node_string(checker, syntax->name);
	case SYNTAX_NAME:
	case SYNTAX_CALL:
		return check_name(checker, syntax, is_used);
	case SYNTAX_VARIABLE:
		return check_variable(checker, syntax);
	case SYNTAX_PARAMETER:
		return check_parameter(checker, syntax);
	case SYNTAX_PARAMETER_COUNT:
		return node_literal(checker, parameter_positional_count(&checker->front->options),
				    false);
	case SYNTAX_MAP:
		return check_map_read(checker, syntax);
	case SYNTAX_TUPLE:
		return check_tuple(checker, syntax);
	case SYNTAX_UNARY:
		return check_unary(checker, syntax);
	case SYNTAX_BINARY:
		return check_binary(checker, syntax);
	case SYNTAX_POINTEE:
		return check_pointee(checker, syntax);
	case SYNTAX_ADDRESS:
		return check_address(checker, syntax);
	case SYNTAX_MEMBER:
		return check_member(checker, syntax);
	case SYNTAX_INDEX:
		return check_index(checker, syntax);
	case SYNTAX_TYPE:
		return check_fail(checker, syntax->span, "expected a value, but this is a type");
	case SYNTAX_CAST:
		return check_cast(checker, syntax);
	case SYNTAX_SIZEOF:
		return check_sizeof(checker, syntax);
	case SYNTAX_TYPEINFO:
		return check_typeinfo(checker, syntax);
	case SYNTAX_OFFSETOF:
		return check_offsetof(checker, syntax);
	case SYNTAX_COMPTIME:
		return check_comptime(checker, syntax);
	case SYNTAX_BLOCK:
		return check_block(checker, syntax, is_used);
	case SYNTAX_IF:
		return check_if(checker, syntax, is_used);
	case SYNTAX_LET:
		return check_let(checker, syntax);
	case SYNTAX_ASSIGN:
		return targets_map ? check_map_assignment(checker, syntax)
				   : check_variable_assignment(checker, syntax);
	case SYNTAX_STEP:
	case SYNTAX_UPDATE:
		return targets_map ? check_map_update(checker, syntax)
				   : check_variable_update(checker, syntax, is_used);
	case SYNTAX_WHILE:
		return check_while(checker, syntax);
	case SYNTAX_UNROLL:
		return check_unroll(checker, syntax);
	case SYNTAX_FOR_RANGE:
		return check_for_range(checker, syntax);
	case SYNTAX_FOR_MAP:
		return check_for_map(checker, syntax);
	default:
		return check_jump(checker, syntax);
	}
}

/* What goes wrong in assets/library.bt is told at the user's call. */
static void move_to(struct checker *checker, const struct syntax_node *syntax)
{
	if (checker->job->unit != checker->front->library)
		checker->span = syntax->span;
}

struct node *check_syntax(struct checker *checker, const struct syntax_node *syntax, bool is_used)
{
	struct span outer = checker->span;
	struct node *node = NULL;

	move_to(checker, syntax);
	if (++checker->depth > MAX_NESTING + 1)
		check_abort(checker, "this is nested more than %d deep once macros are expanded",
			    MAX_NESTING);
	if (check_spend(checker, 1))
		node = dispatch(checker, syntax, is_used);
	checker->depth--;
	checker->span = outer;
	return node;
}

struct node *check_place(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *node = check_syntax(checker, syntax, true);

	if (node && node->type->kind == TYPE_VOID)
		return check_fail(checker, syntax->span, "expected a value, but this gives none");
	return node;
}

/* As in C, a char array is a string, and an array of no length is a pointer. */
struct node *as_value(struct checker *checker, struct node *place)
{
	const struct type *type = place ? place->type : NULL;
	bool is_unread = place && place->kind == NODE_LOAD;

	if (!type || (type->kind != TYPE_ARRAY && type->kind != TYPE_STRUCT))
		return place;
	if (type->kind == TYPE_ARRAY && type->element == &type_char) {
		if (is_unread && (!type->size || type->size > LONGEST_ARRAY_READ_WHOLE))
			return read_blob(checker, BUILTIN_STRING, TYPE_STRING, place->children[0],
					 type->size, node_literal(checker, type->size, false));
		if (type->size <= MAX_BLOB_CAPACITY)
			return node_convert(checker, place,
					    type_blob(checker->front, TYPE_STRING, type->size));
	}
	if (is_unread && type->kind == TYPE_ARRAY && !type->element_count)
		return node_convert(checker, place->children[0],
				    pointer_to(checker, type->element));
	if (type->size > MAX_BLOB_CAPACITY || type_parts(type) > MAX_VALUE_PARTS)
		return check_fail(checker, place->span,
				  "%s is too large to copy (the limit is %d KiB); read the parts "
				  "that you need through a pointer",
				  check_describe(checker, type), MAX_BLOB_CAPACITY >> 10);
	return place;
}

struct node *check_value(struct checker *checker, const struct syntax_node *syntax)
{
	struct span outer = checker->span;
	struct node *node;

	move_to(checker, syntax);
	node = as_value(checker, check_place(checker, syntax));
	checker->span = outer;
	return node;
}

struct node *check_unevaluated(struct checker *checker, const struct syntax_node *syntax)
{
	bool was_dead = checker->is_dead;
	struct node *node;

	checker->is_dead = true;
	node = check_place(checker, syntax);
	checker->is_dead = was_dead;
	return node;
}

struct node *check_condition(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *node = check_value(checker, syntax);

	if (node && node->type->kind > TYPE_POINTER && node->type->kind != TYPE_STRING)
		return check_fail_type(checker, node, "a condition");
	return node_convert(checker, node, &type_bool);
}

struct node *as_integer(struct checker *checker, struct node *node)
{
	node = without_format(checker, node);
	if (!node)
		return NULL;
	if (node->type->kind == TYPE_POINTER)
		return node_convert(checker, node, TYPE_UINT64);
	if (!type_is_integral(node->type))
		return check_fail_type(checker, node, "an integer");
	if (node->type->enumerators && node->kind == NODE_CONSTANT)
		return node_literal(checker, node->number, node->type->is_signed);
	if (node->type->kind == TYPE_BOOL)
		return node_convert(checker, node, &type_literal);
	if (node->type->enumerators || node->type == &type_char)
		return node_convert(checker, node,
				    type_integer(node->type->size, node->type->is_signed));
	return node;
}

struct node *as_wide_integer(struct checker *checker, struct node *node)
{
	node = as_integer(checker, node);
	if (!node || node->type->size == 8)
		return node;
	return node_convert(checker, node, type_integer(8, node->type->is_signed));
}

struct node *check_integer(struct checker *checker, const struct syntax_node *syntax)
{
	return as_integer(checker, check_value(checker, syntax));
}

struct node *check_string(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *node;

	if (syntax->kind == SYNTAX_PARAMETER) {
		const char *text = parameter_positional(&checker->front->options, syntax->number);

		return node_string(checker, text ? text : "");
	}
	node = name_as_string(checker, check_value(checker, syntax));
	if (node && node->type->kind != TYPE_STRING)
		return check_fail_type(checker, node, "a string (str() reads one from an address)");
	return node;
}

bool check_constant_between(struct checker *checker, const struct syntax_node *syntax,
			    int64_t least, int64_t most, int64_t *value)
{
	struct node *node = check_integer(checker, syntax);

	if (!node)
		return false;
	if (node->kind != NODE_CONSTANT)
		return check_fail(checker, syntax->span, "this must be a constant");
	*value = (int64_t)node->number;
	if (*value < least || *value > most)
		return check_fail(checker, syntax->span,
				  "this must be from %" PRId64 " to %" PRId64, least, most);
	return true;
}

const char *check_constant_text(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *node = syntax->kind == SYNTAX_PARAMETER ? check_string(checker, syntax)
							     : check_value(checker, syntax);

	if (node && (node->kind != NODE_BYTES || node->type->kind != TYPE_STRING))
		return check_fail(checker, syntax->span, "this must be a string literal");
	if (node)
		check_spend(checker, node->length / sizeof(*node));
	return node ? arena_copy(checker->arena, node->bytes, node->length) : NULL;
}
