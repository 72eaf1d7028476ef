#include "script/layout.h"

#include <elf.h>
#include <sys/param.h>

#define MAX_MEMBERS 16384

struct placement {
	const struct c_layout *layout;
	struct compound_type *type;
	VEC(struct member) members;
	uint64_t next_bit, size_bits;
};

static uint32_t natural_alignment(const struct c_scope *scope, const struct type *type)
{
	while (type->kind == TYPE_ARRAY)
		type = type->element;
	if (type->kind == TYPE_STRUCT)
		return type_compound(type)->alignment;
	return scope->arch->machine == EM_386 ? MIN(type->size, 4) : type->size;
}

static bool is_packed(const struct c_layout *layout, const struct c_field *field)
{
	return layout->attributes.is_packed || field->attributes.is_packed;
}

static uint32_t field_alignment(const struct c_layout *layout, const struct c_field *field)
{
	uint32_t alignment =
		is_packed(layout, field) ? 1 : natural_alignment(layout->scope, field->type);

	alignment = MAX(alignment, field->attributes.alignment);
	return layout->packing ? MIN(alignment, layout->packing) : alignment;
}

/* On the whole struct. Unnamed bit-fields count only on Arm, and empty ones even when packed. */
static uint32_t alignment_imposed(const struct c_layout *layout, const struct c_field *field)
{
	uint16_t machine = layout->scope->arch->machine;

	if (field->name || !field->is_bit_field)
		return field_alignment(layout, field);
	if (machine != EM_AARCH64 && machine != EM_ARM)
		return 1;
	return field->bit_width ? field_alignment(layout, field)
				: natural_alignment(layout->scope, field->type);
}

static void place_bit_field(struct placement *placement, const struct c_field *field)
{
	const struct c_layout *layout = placement->layout;
	uint64_t unit = natural_alignment(layout->scope, field->type) * 8ULL;
	uint64_t bit = placement->next_bit;
	bool may_straddle = is_packed(layout, field) || layout->packing;

	if (!field->bit_width ||
	    (!may_straddle && bit % unit + field->bit_width > field->type->size * 8ULL))
		bit = ROUND_UP(bit, unit);
	placement->next_bit = bit + field->bit_width;
	if (field->name)
		vec_push(&placement->members, (struct member){ field->name, field->type, bit / 8,
							       bit % 8, field->bit_width });
}

static void place_field(struct placement *placement, const struct c_field *field)
{
	uint64_t unit = field_alignment(placement->layout, field) * 8ULL;
	uint64_t offset = ROUND_UP(placement->next_bit, unit) / 8;

	placement->next_bit = (offset + field->type->size) * 8;
	if (field->name) {
		vec_push(&placement->members, (struct member){ .name = field->name,
							       .type = field->type,
							       .offset = offset });
		return;
	}
	for (size_t i = 0; i < field->type->member_count; i++) {
		vec_push(&placement->members, field->type->members[i]);
		vec_last(&placement->members)->offset += offset;
	}
}

/*
 * Gives a bit-field an integer that holds all its bits and lies within the struct. That is its
 * declared type, except in some packed structs.
 */
static bool choose_container(struct member *member, uint32_t struct_size)
{
	uint64_t bit = member->offset * 8ULL + member->bit_offset;
	uint32_t first = bit / 8, needed = (bit % 8 + member->bit_width + 7) / 8;
	uint32_t size = member->type->size;

	if (needed > 8)
		return false;
	if (size < needed || size > struct_size) {
		for (size = 1; size < needed; size *= 2)
			;
		member->type = type_integer(size, member->type->is_signed);
	}
	member->offset = first / size * size;
	if (member->offset + size < first + needed)
		member->offset = first;
	if (member->offset + size > struct_size)
		member->offset = struct_size > size ? struct_size - size : 0;
	member->bit_offset = bit - member->offset * 8ULL;
	return true;
}

static const char *place_fields(struct placement *placement)
{
	const struct c_layout *layout = placement->layout;
	struct compound_type *type = placement->type;

	type->alignment = MAX(layout->attributes.alignment, 1);
	type->parts = 1;
	vec_for_each(field, &layout->fields) {
		if (type->is_union)
			placement->next_bit = 0;
		if (field->is_bit_field)
			place_bit_field(placement, field);
		else
			place_field(placement, field);
		type->alignment = MAX(type->alignment, alignment_imposed(layout, field));
		placement->size_bits = MAX(placement->size_bits, placement->next_bit);
		type->depth = MAX(type->depth, type_depth(field->type) + 1);
		type->parts = MIN(type->parts + type_parts(field->type), UINT32_MAX);
		if (placement->size_bits / 8 > INT32_MAX || placement->members.count > MAX_MEMBERS)
			return "it is too large";
	}
	if (type->depth > MAX_TYPE_DEPTH)
		return "it is nested too deeply";
	type->type.size = ROUND_UP((placement->size_bits + 7) / 8, type->alignment);
	vec_for_each(member, &placement->members) {
		if (member->bit_width && !choose_container(member, type->type.size))
			return "a packed bit-field spans more than 8 bytes";
	}
	return NULL;
}

static bool is_same_layout(const struct placement *placement, const struct type *type)
{
	if (placement->type->type.size != type->size ||
	    placement->members.count != type->member_count)
		return false;
	for (size_t i = 0; i < type->member_count; i++) {
		const struct member *new = &placement->members.items[i], *old = &type->members[i];

		if (strcmp(new->name, old->name) != 0 || new->type != old->type ||
		    new->offset != old->offset || new->bit_offset != old->bit_offset ||
		    new->bit_width != old->bit_width)
			return false;
	}
	return true;
}

const char *layout_struct(const struct c_layout *layout, struct compound_type *type,
			  struct arena *arena)
{
	struct compound_type again = { .is_union = type->is_union };
	struct placement placement = { .layout = layout,
				       .type = type->is_incomplete ? type : &again };
	const char *why = place_fields(&placement);

	/* A system header may repeat what a built-in one has. */
	if (!why && !type->is_incomplete && !is_same_layout(&placement, &type->type))
		why = "it is defined twice, differently";
	if (!why && type->is_incomplete) {
		type->type.members = arena_copy(arena, placement.members.items,
						placement.members.count * sizeof(struct member));
		type->type.member_count = placement.members.count;
		type->is_incomplete = false;
	}
	vec_free(&placement.members);
	return why;
}
