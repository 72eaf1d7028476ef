/*
 * Pointers, fields and elements. A NODE_LOAD of a struct or array stands for the place: to
 * take a part of it is to move its address, so that only what the script uses is ever read.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "script/checker.h"

const struct type *pointer_to(struct checker *checker, const struct type *type)
{
	return type_pointer(checker->front, type, c_word_size(checker->scope));
}

static void warn_without_target(struct checker *checker)
{
	if (checker_is_timed(checker) && !checker->is_dead && !checker->job->takes_addresses)
		front_warn(checker->front, checker->span,
			   "BEGIN, END and interval run in no traced process, so this will be "
			   "unreadable; read it in a probe and keep the value in a map");
}

struct node *as_address(struct checker *checker, struct node *place)
{
	if (place && place->kind == NODE_LOAD && place->type->kind == TYPE_ARRAY)
		return place->children[0];
	place = without_format(checker, place);
	if (place && place->type->kind != TYPE_POINTER && place->type->kind != TYPE_INTEGER)
		return check_fail_type(checker, place, "an address");
	/* A 32-bit address in a signed argument must not spread its sign. */
	if (place && c_word_size(checker->scope) == 4)
		place = node_convert(checker, place, TYPE_UINT32);
	return node_convert(checker, place, TYPE_UINT64);
}

struct node *read_memory(struct checker *checker, struct node *address, const struct type *type)
{
	if (!address || !type)
		return NULL;
	warn_without_target(checker);
	return node_of(checker, NODE_LOAD, type, &address, 1);
}

static uint32_t default_capacity(const struct checker *checker, bool counts_nul)
{
	const struct script_front *front = checker->front;

	if (front->options.string_capacity)
		return MIN(front->options.string_capacity, MAX_BLOB_CAPACITY);
	return MAX(front->config.max_strlen - counts_nul, 1);
}

struct node *check_length(struct checker *checker, struct node *length)
{
	length = as_wide_integer(checker, length);
	if (length && length->kind == NODE_CONSTANT && length->type->is_signed &&
	    (int64_t)length->number < 0)
		return check_fail(checker, length->span, "a length cannot be negative");
	return length;
}

struct node *read_blob(struct checker *checker, enum builtin builtin, enum type_kind kind,
		       struct node *address, bool has_length, struct node *length)
{
	uint32_t capacity = default_capacity(checker, !has_length);

	if (has_length)
		length = check_length(checker, length);
	if (!address || (has_length && !length))
		return NULL;
	warn_without_target(checker);
	if (has_length && length->kind == NODE_CONSTANT)
		capacity = MIN(length->number, MAX_BLOB_CAPACITY);
	return node_call(checker, builtin, type_blob(checker->front, kind, capacity),
			 (struct node *[]){ address, length }, has_length ? 2 : 1);
}

static struct node *add_offset(struct checker *checker, struct node *address, uint64_t offset)
{
	if (!address || !offset)
		return address;
	if (address->kind == NODE_BINARY && address->operation == OP_ADD &&
	    address->children[1]->kind == NODE_CONSTANT) {
		offset += address->children[1]->number;
		address = address->children[0];
	}
	return node_binary(checker, OP_ADD, address, node_constant(checker, TYPE_UINT64, offset));
}

static struct node *add_scaled(struct checker *checker, struct node *address,
			       enum operation operation, struct node *count, uint32_t size)
{
	count = node_convert(checker, as_integer(checker, count), TYPE_UINT64);
	if (size != 1)
		count = node_binary(checker, OP_MULTIPLY, count,
				    node_constant(checker, TYPE_UINT64, size));
	if (count && count->kind == NODE_CONSTANT)
		return add_offset(checker, address,
				  operation == OP_ADD ? count->number : -count->number);
	return node_binary(checker, operation, address, count);
}

uint32_t pointee_size(struct checker *checker, const struct type *pointer)
{
	const struct type *type = pointer->element;

	type = type->kind == TYPE_VOID ? NULL : require_complete(checker, type);
	return type && type->size ? type->size : 1;
}

struct node *advance_pointer(struct checker *checker, struct node *pointer,
			     enum operation operation, struct node *count)
{
	if (points_to_own(pointer->type) && (count->kind != NODE_CONSTANT || count->number))
		return check_fail(checker, checker->span, "a %s cannot be moved",
				  check_describe(checker, pointer->type));
	return node_convert(checker,
			    add_scaled(checker, as_address(checker, pointer), operation, count,
				       pointee_size(checker, pointer->type)),
			    pointer->type);
}

/* A plain integer points at a word. */
static struct node *dereference(struct checker *checker, struct node *pointer)
{
	const struct type *type = type_integer(c_word_size(checker->scope), false);

	pointer = without_format(checker, pointer);
	if (!pointer)
		return NULL;
	if (points_to_own(pointer->type))
		return read_own(checker, pointer);
	if (pointer->type->kind == TYPE_POINTER || pointer->type->kind == TYPE_ARRAY)
		type = require_complete(checker, pointer->type->element);
	return read_memory(checker, as_address(checker, pointer), type);
}

struct node *check_pointee(struct checker *checker, const struct syntax_node *syntax)
{
	return dereference(checker, check_place(checker, syntax->children[0]));
}

static struct node *extract_bits(struct checker *checker, struct node *container,
				 const struct member *member)
{
	const struct type *wide = type_integer(8, member->type->is_signed);
	struct node *bits = node_convert(checker, container, wide);

	bits = node_binary(
		checker, OP_SHIFT_LEFT, bits,
		node_constant(checker, wide, 64 - member->bit_offset - member->bit_width));
	bits = node_binary(checker, OP_SHIFT_RIGHT, bits,
			   node_constant(checker, wide, 64 - member->bit_width));
	return node_convert(checker, bits, member->type);
}

static struct node *take_member(struct checker *checker, struct node *value,
				const struct member *member)
{
	const struct member *whole = member;
	struct node *part;

	if (member->bit_width) {
		struct member container = { .name = member->name,
					    .type = type_integer(member->type->size, false),
					    .offset = member->offset };

		whole = arena_copy(checker->arena, &container, sizeof(container));
	}
	if (value->kind == NODE_LOAD)
		part = read_memory(checker, add_offset(checker, value->children[0], whole->offset),
				   whole->type);
	else
		part = node_member(checker, value, whole);
	return member->bit_width ? extract_bits(checker, part, member) : part;
}

static struct node *take_position(struct checker *checker, struct node *tuple, uint64_t position)
{
	if (tuple->type->kind != TYPE_TUPLE)
		return check_fail_type(checker, tuple, "a tuple");
	if (position >= tuple->type->member_count)
		return check_fail(checker, checker->span, "the tuple %s has no member %" PRId64,
				  check_describe(checker, tuple->type), (int64_t)position);
	if (tuple->kind == NODE_TUPLE && node_is_constant(tuple->children[position])) {
		size_t constants = 0;

		while (constants < tuple->child_count &&
		       node_is_constant(tuple->children[constants]))
			constants++;
		if (constants == tuple->child_count)
			return tuple->children[position];
	}
	return node_member(checker, tuple, &tuple->type->members[position]);
}

struct node *check_member(struct checker *checker, const struct syntax_node *syntax)
{
	const struct syntax_node *base = syntax->children[0];
	const struct member *member;
	struct node *value;

	if (syntax->name && base->kind == SYNTAX_NAME && !strcmp(base->name, "args") &&
	    !macro_argument(checker->frame, base->name))
		return check_args_member(checker, syntax->name);
	value = check_place(checker, base);
	if (value && points_to_own(value->type))
		value = read_own(checker, value);
	if (value && !syntax->name)
		return take_position(checker, value, syntax->number);
	if (value && value->type->kind == TYPE_POINTER && value->type->element->kind == TYPE_STRUCT)
		value = dereference(checker, value);
	if (!value)
		return NULL;
	if (value->type->kind != TYPE_STRUCT && value->type->kind != TYPE_TUPLE)
		return check_fail_type(checker, value,
				       "a struct or a pointer to one, such as (struct NAME *)arg0");
	member = find_member(checker, value->type, syntax->name);
	if (member && value->type->kind == TYPE_TUPLE)
		return take_position(checker, value, member - value->type->members);
	return member ? take_member(checker, value, member) : NULL;
}

struct node *check_index(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *value = check_place(checker, syntax->children[0]);
	struct node *index = as_wide_integer(checker, check_value(checker, syntax->children[1]));
	const struct type *type;
	uint64_t count;

	if (!value || !index)
		return NULL;
	type = value->type;
	if (type->kind == TYPE_TUPLE && index->kind != NODE_CONSTANT)
		return check_fail(checker, index->span, "a tuple's index must be a constant");
	if (type->kind == TYPE_TUPLE)
		return take_position(checker, value, index->number);
	if (type->kind == TYPE_POINTER)
		return dereference(checker, advance_pointer(checker, value, OP_ADD, index));
	if (type->kind != TYPE_ARRAY && type->kind != TYPE_STRING && type->kind != TYPE_BUFFER)
		return check_fail_type(checker, value, "an array, a pointer, a string or a tuple");

	/* A last field of length 0 or 1 is C's way to say that more follows. */
	count = type->kind == TYPE_ARRAY ? type->element_count : type->size + 1;
	if (index->kind == NODE_CONSTANT && index->number >= count &&
	    (value->kind != NODE_LOAD || count > 1))
		return check_fail(checker, index->span, "this index is outside %s",
				  check_describe(checker, type));
	if (value->kind == NODE_LOAD)
		return read_memory(
			checker,
			add_scaled(checker, value->children[0], OP_ADD, index, type->element->size),
			type->element);
	if (type->kind != TYPE_ARRAY)
		return node_of(checker, NODE_ELEMENT, type_integer(1, type->kind == TYPE_STRING),
			       CHILDREN(value, index));
	return node_of(checker, NODE_ELEMENT, type->element, CHILDREN(value, index));
}
