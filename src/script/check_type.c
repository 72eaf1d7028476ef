/* Types as a script writes them, and what takes one: casts, sizeof, offsetof and container_of. */
#include <sys/param.h>

#include "script/builtins.h"

#define MAX_STARS 32

const struct type *require_complete(struct checker *checker, const struct type *type)
{
	struct suggestion suggestion = { .wanted = type->name ? type->name : "" };

	type = complete_from_site(checker, type);
	if (!type_is_incomplete(type))
		return type;
	if (type->kind == TYPE_VOID)
		return check_fail(checker, checker->span,
				  "void has no size; cast to another pointer type");
	/* Debug information may yet define it. */
	if (!checker->site && !checker_is_timed(checker) && checker->script)
		checker->is_blind = true;
	if (checker->failed || checker->is_blind)
		return NULL;
	suggestion_offer_keys(&suggestion, &checker->scope->tags);
	return check_fail(checker, checker->span, "%s is not defined%s",
			  check_describe(checker, type),
			  suggestion.best ? suggestion_text(&suggestion, checker->arena)
					  : "; define it at the top of the script");
}

static bool has_c_layout(const struct type *type)
{
	return type->kind <= TYPE_POINTER || type->kind >= TYPE_STRUCT;
}

/* A map that is named without its key stands for the key. */
static const struct type *type_of_expression(struct checker *checker,
					     const struct syntax_node *syntax)
{
	struct node *value;

	if (syntax->kind == SYNTAX_MAP && !syntax->child_count) {
		struct map_state *state = map_use_shaped(checker, syntax);

		if (!state)
			return NULL;
		if (state->is_keyed)
			return slot_read(checker, &state->key);
	}
	value = check_unevaluated(checker, syntax);
	return value ? value->type : NULL;
}

/* Of a type, an expression, or a macro's parameter that stands for either. */
static const struct type *type_of_any(struct checker *checker, const struct syntax_node *syntax)
{
	const struct macro_frame *frame = checker->frame;
	const struct syntax_node *written = macro_resolve(&checker->frame, syntax);
	const struct type *type = NULL;

	if (written->kind == SYNTAX_TYPE && ++checker->depth > MAX_NESTING)
		check_abort(checker, "this type is nested too deeply");
	else if (written->kind == SYNTAX_TYPE)
		type = check_type(checker, written);
	checker->frame = frame;
	checker->depth -= written->kind == SYNTAX_TYPE;
	return written->kind == SYNTAX_TYPE ? type : type_of_expression(checker, syntax);
}

const struct type *check_type(struct checker *checker, const struct syntax_node *syntax)
{
	const struct type *type =
		syntax->child_count ? type_of_any(checker, syntax->children[0]) : syntax->type;

	if (!type)
		return NULL;
	if (type_is_weak(type))
		type = TYPE_INT64;
	if ((syntax->number || syntax->is_array) && !has_c_layout(type))
		return check_fail(checker, syntax->span, "%s has no layout in memory",
				  check_describe(checker, type));
	if (syntax->number > MAX_STARS)
		return check_fail(checker, syntax->span, "this type is nested too deeply");
	for (uint64_t i = 0; i < syntax->number; i++)
		type = pointer_to(checker, type);
	if (!syntax->is_array)
		return type;
	type = require_complete(checker, type);
	if (!type)
		return NULL;
	type = type_array(checker->front, type, syntax->array_length);
	return type ? type : check_fail(checker, syntax->span, "this array is too large");
}

static bool is_integer_array(const struct type *type)
{
	return type->kind == TYPE_ARRAY && type_is_integral(type->element);
}

static void *fail_sizes(struct checker *checker, const struct type *from, const struct type *to)
{
	return check_fail(checker, checker->span, "cannot cast %s to %s: their sizes differ",
			  check_describe(checker, from), check_describe(checker, to));
}

/* With its NUL, and more of them to fill the array. */
static struct node *string_to_array(struct checker *checker, struct node *value,
				    const struct type *type)
{
	if (!type->element_count)
		type = type_array(checker->front, type->element,
				  howmany(value->type->size + 1, type->element->size));
	if (type->size > MAX_BLOB_CAPACITY)
		return check_fail(checker, checker->span, "this array is too large");
	return node_convert(checker, value, type);
}

static struct node *cast_to_array(struct checker *checker, struct node *value,
				  const struct type *type)
{
	if (value->type->kind == TYPE_STRING)
		return string_to_array(checker, value, type);
	value = as_integer(checker, value);
	if (!value)
		return NULL;
	if (!type->element_count)
		type = type_array(checker->front, type->element,
				  value->type->size / type->element->size);
	/* A literal takes any size that holds it. */
	if (value->kind == NODE_CONSTANT && value->type == &type_literal && type->size &&
	    type->size <= 8 && powerof2(type->size) &&
	    type_wrap(type_integer(type->size, false), value->number) == value->number)
		value = node_convert(checker, value, type_integer(type->size, false));
	if (value && value->type->size != type->size)
		return fail_sizes(checker, value->type, type);
	return node_convert(checker, value, type);
}

static struct node *cast_to_scalar(struct checker *checker, struct node *value,
				   const struct type *type)
{
	const struct type *from = value->type;

	if (from->kind == TYPE_ARRAY && type->kind == TYPE_POINTER)
		return node_convert(checker, as_address(checker, value), type);
	if (is_integer_array(from) && type->kind == TYPE_INTEGER)
		return from->size == type->size ? node_convert(checker, value, type)
						: fail_sizes(checker, from, type);
	value = as_value(checker, value);
	if (type->kind != TYPE_BOOL)
		value = without_format(checker, value);
	if (!value)
		return NULL;
	from = value->type;
	if ((type_is_scalar(from) && (from->kind != TYPE_FLOAT || type->kind != TYPE_POINTER)) ||
	    (from->kind == TYPE_STRING && type->kind == TYPE_BOOL))
		return node_convert(checker, value, type);
	return check_fail(checker, checker->span, "cannot cast %s to %s",
			  check_describe(checker, from), check_describe(checker, type));
}

/* An address is read from, as by str() or buf(). A type of no size takes the value's. */
static struct node *cast_to_text(struct checker *checker, struct node *value,
				 const struct type *type)
{
	bool is_string = type->kind == TYPE_STRING;
	const struct type *from;

	value = name_as_string(checker, value);
	if (!value)
		return NULL;
	from = value->type;
	if (from->kind == TYPE_STRING || from->kind == type->kind ||
	    (from->kind == TYPE_ARRAY && from->size <= MAX_BLOB_CAPACITY))
		return node_convert(checker, value,
				    type->size ? type
					       : type_blob(checker->front, type->kind, from->size));
	if (!is_string && !type->size)
		return check_fail(checker, checker->span,
				  "give the buffer's size, as in buffer[16]");
	return read_blob(checker, is_string ? BUILTIN_STRING : BUILTIN_BYTES, type->kind,
			 as_address(checker, value), type->size,
			 node_literal(checker, type->size, false));
}

struct node *check_cast(struct checker *checker, const struct syntax_node *syntax)
{
	const struct type *type = check_type(checker, syntax->children[0]);
	struct node *value = check_place(checker, syntax->children[1]);

	if (!type || !value || value->type == type)
		return type ? value : NULL;
	if (points_to_own(type) && value->type->kind != TYPE_POINTER)
		return check_fail_type(checker, value, "a pointer from &");
	if (type->kind != TYPE_VOID && type->kind <= TYPE_POINTER)
		return cast_to_scalar(checker, value, type);
	if (is_integer_array(type) && value->type->kind != TYPE_ARRAY)
		return cast_to_array(checker, value, type);
	if (is_integer_array(type) && is_integer_array(value->type) && as_value(checker, value) &&
	    !(value->type->size % type->element->size) &&
	    (!type->size || type->size == value->type->size))
		return node_convert(checker, value,
				    type_array(checker->front, type->element,
					       value->type->size / type->element->size));
	if (type->kind == TYPE_STRING || type->kind == TYPE_BUFFER)
		return cast_to_text(checker, value, type);
	if (type == &type_inet)
		return as_inet(checker, value);
	if (!has_c_layout(type) && value->type->kind == type->kind &&
	    type_merge(checker->front, type, value->type))
		return node_convert(checker, value, type);
	return check_fail(checker, syntax->span, "cannot cast %s to %s%s",
			  check_describe(checker, value->type),
			  type->kind == TYPE_VOID ? "void" : check_describe(checker, type),
			  type->kind == TYPE_STRUCT ? "; cast to a pointer to it" : "");
}

/* A string counts its NUL, and a tuple is measured as a C struct would be. */
static uint64_t size_in_script(const struct type *type, uint64_t *alignment)
{
	uint64_t size = 0;

	*alignment = type_is_scalar(type) && powerof2(type->size) ? type->size : 1;
	if (type->kind != TYPE_TUPLE)
		return type->size + (type->kind == TYPE_STRING);
	for (size_t i = 0; i < type->member_count; i++) {
		uint64_t unit, member_size = size_in_script(type->members[i].type, &unit);

		size = ROUND_UP(size, unit) + member_size;
		*alignment = MAX(*alignment, unit);
	}
	return ROUND_UP(size, *alignment);
}

/* A literal counts as 64 bits wide, but measures as the smallest type that holds it; or 0. */
static uint32_t size_of_literal(const struct syntax_node *syntax)
{
	bool is_negated = syntax->kind == SYNTAX_UNARY && syntax->operation == OP_NEGATE;
	uint64_t number;
	uint32_t size = 1;

	syntax = is_negated ? syntax->children[0] : syntax;
	if (syntax->kind != SYNTAX_INTEGER)
		return 0;
	number = is_negated ? -syntax->number : syntax->number;
	while (size < 8 && (syntax->number > UINT32_MAX ||
			    type_wrap(type_integer(size, true), number) != number))
		size *= 2;
	return size;
}

struct node *check_sizeof(struct checker *checker, const struct syntax_node *syntax)
{
	const struct syntax_node *subject = syntax->children[0];
	const struct type *type = check_type(checker, subject);
	uint64_t alignment;

	if (subject->child_count && size_of_literal(subject->children[0]))
		type = type_integer(size_of_literal(subject->children[0]), true);
	type = type ? require_complete(checker, type) : NULL;
	return type ? node_literal(checker, size_in_script(type, &alignment), false) : NULL;
}

const struct member *find_member(struct checker *checker, const struct type *type, const char *name)
{
	const struct member *member = type_member(type, name);
	struct suggestion suggestion = { .wanted = name };

	check_spend(checker, type->member_count / 64);
	if (member || checker->failed)
		return member;
	for (size_t i = 0; i < type->member_count; i++) {
		if (type->members[i].name)
			suggestion_offer(&suggestion, type->members[i].name);
	}
	return check_fail(checker, checker->span, "%s has no field %s%s",
			  check_describe(checker, type), name,
			  suggestion_text(&suggestion, checker->arena));
}

/* Moves from *type to the field that the syntax names. False after a failure. */
static bool enter_field(struct checker *checker, const struct macro_frame *frame,
			const struct syntax_node *name, const struct type **type, uint64_t *offset)
{
	const struct member *member;

	name = macro_resolve(&frame, name);
	if (!name->name || (name->kind != SYNTAX_NAME && name->kind != SYNTAX_MEMBER))
		return check_fail(checker, name->span, "expected a field's name");
	if (name->kind == SYNTAX_MEMBER &&
	    !enter_field(checker, NULL, name->children[0], type, offset))
		return false;
	*type = *type ? require_complete(checker, *type) : NULL;
	member = *type ? find_member(checker, *type, name->name) : NULL;
	if (!member)
		return false;
	*offset += member->offset + member->bit_offset / 8;
	*type = member->type;
	return true;
}

struct node *check_offsetof(struct checker *checker, const struct syntax_node *syntax)
{
	const struct type *type = check_type(checker, syntax->children[0]);
	uint64_t offset = 0;

	if (type && type->kind == TYPE_POINTER)
		type = type->element;
	for (size_t i = 1; i < syntax->child_count; i++) {
		if (!enter_field(checker, checker->frame, syntax->children[i], &type, &offset))
			return NULL;
	}
	return node_literal(checker, offset, false);
}

struct node *check_container(struct checker *checker, const struct builtin_call *call)
{
	struct node *address = as_address(checker, check_place(checker, call->arguments[0]));
	const struct type *container = type_of_any(checker, call->arguments[1]), *field = container;
	uint64_t offset = 0;

	if (container && container->kind != TYPE_STRUCT)
		return check_fail(checker, call->arguments[1]->span,
				  "expected a struct or a union");
	if (!enter_field(checker, checker->frame, call->arguments[2], &field, &offset))
		return NULL;
	address = node_binary(checker, OP_SUBTRACT, address,
			      node_constant(checker, TYPE_UINT64, offset));
	return node_convert(checker, address, pointer_to(checker, container));
}
