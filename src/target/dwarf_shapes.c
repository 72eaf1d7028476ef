#include "target/dwarf_shapes.h"

#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#define MOST_PIECES 256
#define LARGEST_IN_REGISTERS 16

bool type_resolve(Dwarf_Die *type, Dwarf_Die *resolved)
{
	Dwarf_Attribute attribute;

	if (dwarf_peel_type(type, resolved))
		return false;
	/* With -fdebug-types-section it is only a pointer to the definition. */
	dwarf_formref_die(dwarf_attr(resolved, DW_AT_signature, &attribute), resolved);
	return true;
}

bool type_is_pointer(Dwarf_Die *resolved)
{
	int tag = dwarf_tag(resolved);

	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type;
}

bool type_is_compound(Dwarf_Die *resolved)
{
	int tag = dwarf_tag(resolved);

	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* Go describes a func value by its signature, and C++ nullptr_t not at all. */
static bool is_one_word(Dwarf_Die *resolved)
{
	return type_is_pointer(resolved) || dwarf_tag(resolved) == DW_TAG_subroutine_type ||
	       dwarf_tag(resolved) == DW_TAG_unspecified_type;
}

uint64_t type_size(const struct arch *arch, Dwarf_Die *resolved)
{
	Dwarf_Word size;

	if (is_one_word(resolved))
		return arch->word_size;
	return dwarf_aggregate_size(resolved, &size) ? 0 : size;
}

bool member_offset(Dwarf_Die *member, uint64_t *offset)
{
	int tag = dwarf_tag(member);

	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(member, DW_AT_declaration))
		return false;
	*offset = dwarf_hasattr(member, DW_AT_data_member_location)
			  ? die_number(member, DW_AT_data_member_location, UINT64_MAX)
			  : die_number(member, DW_AT_data_bit_offset, 0) / 8;
	return *offset != UINT64_MAX && !dwarf_hasattr(member, DW_AT_virtuality);
}

static bool scalar_shape(const struct arch *arch, Dwarf_Die *resolved, struct value_shape *shape)
{
	uint64_t size = type_size(arch, resolved), encoding = DW_ATE_unsigned;
	int tag = dwarf_tag(resolved);
	Dwarf_Die base;

	if (tag == DW_TAG_base_type)
		encoding = die_number(resolved, DW_AT_encoding, 0);
	else if (tag == DW_TAG_enumeration_type)
		encoding = die_type(resolved, &base) && type_resolve(&base, &base)
				   ? die_number(&base, DW_AT_encoding, 0)
				   : DW_ATE_signed;
	else if (!is_one_word(resolved))
		return false;
	if (!size || size > LARGEST_IN_REGISTERS || encoding == DW_ATE_complex_float)
		return false;
	*shape = encoding == DW_ATE_float
			 ? shape_of_float(arch, (uint32_t)size)
			 : shape_of_integer(arch, (uint32_t)size,
					    encoding == DW_ATE_signed ||
						    encoding == DW_ATE_signed_char);
	return true;
}

/* An aggregate, taken apart into the numbers that it is made of. */
struct pieces {
	const struct arch *arch;
	struct piece {
		Dwarf_Die type;
		uint64_t offset;
	} pending[MOST_PIECES];
	size_t count;

	uint32_t integers, floats, alignment, float_size;
	uint8_t integer_words, float_words; /* a bit for each of the first two eightbytes */
	bool is_unknown, is_nontrivial, needs_memory, has_array, has_mixed_floats;
};

static void add_piece(struct pieces *pieces, Dwarf_Die *type, uint64_t offset)
{
	if (pieces->count < MOST_PIECES && type_resolve(type, &pieces->pending[pieces->count].type))
		pieces->pending[pieces->count++].offset = offset;
	else
		pieces->is_unknown = true;
}

static void add_scalar(struct pieces *pieces, const struct value_shape *shape, uint64_t offset)
{
	uint8_t words = offset < LARGEST_IN_REGISTERS ? (shape->size > 8 ? 3 : 1 << offset / 8) : 0;

	pieces->alignment = MAX(pieces->alignment, shape->alignment);
	pieces->needs_memory |= !shape->integers && !shape->floats;
	if (!shape->is_float) {
		pieces->integers++;
		pieces->integer_words |= words;
		return;
	}
	pieces->has_mixed_floats |= pieces->floats && pieces->float_size != shape->size;
	pieces->float_size = shape->size;
	pieces->floats++;
	pieces->float_words |= words;
}

static bool copies_own_class(Dwarf_Die *method, Dwarf_Die *class)
{
	Dwarf_Die parameter, type;

	die_for_each_child(parameter,
			   method) if (dwarf_tag(&parameter) == DW_TAG_formal_parameter &&
				       !dwarf_hasattr(&parameter,
						      DW_AT_artificial)) return die_type(&parameter,
											 &type) &&
		type_resolve(&type, &type) && dwarf_tag(&type) != DW_TAG_pointer_type &&
		type_is_pointer(&type) && die_type(&type, &type) && type_resolve(&type, &type) &&
		type.addr == class->addr;
	return false;
}

/* A class with its own destructor, copy constructor or virtual functions is passed by address. */
static bool makes_nontrivial(Dwarf_Die *member, Dwarf_Die *class)
{
	const char *name = dwarf_diename(member), *class_name = dwarf_diename(class);

	if (dwarf_hasattr(member, DW_AT_virtuality))
		return true;
	if (dwarf_tag(member) != DW_TAG_subprogram || !name || !class_name ||
	    dwarf_hasattr(member, DW_AT_artificial) || dwarf_hasattr(member, DW_AT_deleted) ||
	    die_number(member, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
		return false;
	return *name == '~' ||
	       (strlen(name) == strcspn(class_name, "<") &&
		!strncmp(name, class_name, strlen(name)) && copies_own_class(member, class));
}

static void add_members(struct pieces *pieces, struct piece *piece)
{
	uint64_t convention = die_number(&piece->type, DW_AT_calling_convention, 0), offset;
	Dwarf_Die member, type;

	pieces->is_unknown |= dwarf_hasattr(&piece->type, DW_AT_declaration);
	pieces->is_nontrivial |= convention == DW_CC_pass_by_reference;
	die_for_each_child(member, &piece->type)
	{
		pieces->is_nontrivial |= !convention && makes_nontrivial(&member, &piece->type);
		if (member_offset(&member, &offset) && die_type(&member, &type))
			add_piece(pieces, &type, piece->offset + offset);
	}
}

static void add_elements(struct pieces *pieces, struct piece *piece)
{
	enum {
		ENOUGH = 16 /* to fill all the registers that one value can have */
	};
	uint64_t size = type_size(pieces->arch, &piece->type), step = 0;
	Dwarf_Die element;

	if (die_type(&piece->type, &element) && type_resolve(&element, &element))
		step = type_size(pieces->arch, &element);
	pieces->is_unknown |= dwarf_hasattr(&piece->type, DW_AT_GNU_vector);
	pieces->has_array |= size > step;
	for (uint64_t i = 0; step && i < MIN(size / step, ENOUGH); i++)
		add_piece(pieces, &element, piece->offset + i * step);
}

static void take_apart(struct pieces *pieces, Dwarf_Die *type)
{
	add_piece(pieces, type, 0);
	for (size_t i = 0; i < pieces->count; i++) {
		struct piece *piece = &pieces->pending[i];
		uint64_t size = type_size(pieces->arch, &piece->type);
		struct value_shape shape;

		if (scalar_shape(pieces->arch, &piece->type, &shape)) {
			add_scalar(pieces, &shape, piece->offset);
		} else if (type_is_compound(&piece->type)) {
			add_members(pieces, piece);
		} else if (dwarf_tag(&piece->type) == DW_TAG_array_type) {
			add_elements(pieces, piece);
		} else if (die_number(&piece->type, DW_AT_encoding, 0) == DW_ATE_complex_float &&
			   size <= LARGEST_IN_REGISTERS) {
			shape = shape_of_float(pieces->arch, (uint32_t)size / 2);
			add_scalar(pieces, &shape, piece->offset);
			add_scalar(pieces, &shape, piece->offset + size / 2);
		} else {
			pieces->is_unknown = true;
		}
	}
}

static enum passing classify(const struct convention *convention, const struct pieces *pieces,
			     struct value_shape *shape)
{
	const struct arch *arch = convention->arch;
	bool is_large = shape->size > LARGEST_IN_REGISTERS;

	if (convention->is_go) {
		shape->integers = pieces->has_array ? 0 : (uint8_t)MIN(pieces->integers, 99);
		shape->floats = pieces->has_array ? 0 : (uint8_t)MIN(pieces->floats, 99);
	} else if (arch == &arch_aarch64 && !pieces->integers && !pieces->has_mixed_floats &&
		   pieces->floats && shape->size <= 4 * pieces->float_size) {
		shape->floats = (uint8_t)(shape->size / pieces->float_size);
	} else if (arch == &arch_aarch64) {
		shape->integers = shape->size > 8 ? 2 : 1;
		return is_large ? PASSED_BY_REFERENCE : PASSED_BY_VALUE;
	} else if (!is_large && !pieces->needs_memory) {
		shape->integers = (uint8_t)__builtin_popcount(pieces->integer_words);
		shape->floats =
			(uint8_t)__builtin_popcount(pieces->float_words & ~pieces->integer_words);
		/* An empty class takes no room. */
		if (!shape->integers && !shape->floats && arch == &arch_x86_64)
			shape->size = 0;
	}
	return PASSED_BY_VALUE;
}

enum passing type_shape(const struct convention *convention, Dwarf_Die *type,
			struct value_shape *shape)
{
	const struct arch *arch = convention->arch;
	enum passing passing = PASSED_UNKNOWN;
	struct pieces *pieces;
	Dwarf_Die resolved;
	uint64_t size;

	*shape = shape_of_integer(arch, arch->word_size, false);
	if (!type_resolve(type, &resolved))
		return PASSED_UNKNOWN;
	if (scalar_shape(arch, &resolved, shape))
		return PASSED_BY_VALUE;
	size = type_size(arch, &resolved);
	pieces = xcalloc(1, sizeof(*pieces));
	pieces->arch = arch;
	take_apart(pieces, &resolved);
	if (pieces->is_nontrivial) {
		passing = PASSED_BY_REFERENCE;
	} else if (!pieces->is_unknown && size <= INT32_MAX) {
		*shape = (struct value_shape){ .size = (uint32_t)size,
					       .alignment = MAX(pieces->alignment, 1),
					       .is_aggregate = true };
		passing = classify(convention, pieces, shape);
	}
	if (passing == PASSED_BY_REFERENCE)
		*shape = shape_of_integer(arch, arch->word_size, false);
	free(pieces);
	return passing;
}
