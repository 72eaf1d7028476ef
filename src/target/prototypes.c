#include "target/prototypes.h"

#include <dwarf.h>
#include <string.h>

#include "base/table.h"
#include "target/dwarf_units.h"

#define CLANG_VERSION "clang version "

struct prototypes {
	const struct arch *arch;
	struct dwarf_units units;
	struct table indexed_units;
	struct table functions; /* address to DIE, for the units indexed so far */
	struct arena arena;
	const void *last_unit; /* of has_types() */
	bool last_has_types;
};

bool die_type(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type);
}

uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	bool flag;

	if (!dwarf_attr_integrate(die, name, &attribute))
		return otherwise;
	if (!dwarf_formudata(&attribute, &number))
		return number;
	return dwarf_formflag(&attribute, &flag) ? otherwise : flag;
}

struct prototypes *prototypes_new(struct image *image)
{
	struct prototypes *self = xcalloc(1, sizeof(*self));

	self->arch = image->arch;
	self->units = dwarf_units_index(image_dwarf(image));
	return self;
}

void prototypes_free(struct prototypes *prototypes)
{
	if (!prototypes)
		return;
	vec_free(&prototypes->units);
	table_free(&prototypes->indexed_units);
	table_free(&prototypes->functions);
	arena_free(&prototypes->arena);
	free(prototypes);
}

static int index_function(Dwarf_Die *die, void *context)
{
	struct prototypes *self = context;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		table_intern(&self->functions, &start, sizeof(start))->value =
			arena_copy(&self->arena, die, sizeof(*die));
	return DWARF_CB_OK;
}

static Dwarf_Die *find_function(struct prototypes *self, uint64_t address)
{
	Dwarf_Die *unit = dwarf_units_find(&self->units, address);
	struct table_entry *indexed;

	if (!unit)
		return NULL;
	indexed = table_intern(&self->indexed_units, &unit->addr, sizeof(unit->addr));
	if (!indexed->value)
		dwarf_getfuncs(unit, index_function, self, 0);
	indexed->value = unit;
	return table_get(&self->functions, &address, sizeof(address));
}

/* With -g1, and in assembly, every function looks as if it took and gave nothing. */
static bool has_types(struct prototypes *self, Dwarf_Die *unit)
{
	Dwarf_Die child;

	if (self->last_unit == unit->addr)
		return self->last_has_types;
	self->last_unit = unit->addr;
	self->last_has_types = false;
	die_for_each_child(child, unit)
	{
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_base_type || tag == DW_TAG_imported_unit)
			return self->last_has_types = true;
	}
	return false;
}

static bool origin_of(Dwarf_Die *die, Dwarf_Die *origin)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), origin);
}

/* Link-time optimisation makes an origin's origin. */
static Dwarf_Die first_origin(Dwarf_Die die)
{
	for (int depth = 0; depth < 4 && origin_of(&die, &die); depth++)
		;
	return die;
}

static const Dwarf_Op *only_operation(Dwarf_Die *die, unsigned name, uint64_t address)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *operations;
	size_t count;

	if (dwarf_getlocation_addr(dwarf_attr(die, name, &attribute), address, &operations, &count,
				   1) != 1)
		return NULL;
	return count == 1 ? operations : NULL;
}

static struct operand locate(const struct arch *arch, Dwarf_Die *function, Dwarf_Die *parameter,
			     uint64_t address)
{
	const Dwarf_Op *at = only_operation(parameter, DW_AT_location, address);
	const Dwarf_Op *frame = only_operation(function, DW_AT_frame_base, address);
	struct operand operand = { .base = NO_REGISTER, .index = NO_REGISTER };
	Dwarf_Attribute attribute;
	Dwarf_Sword constant;

	if (!dwarf_formsdata(dwarf_attr(parameter, DW_AT_const_value, &attribute), &constant)) {
		operand.kind = OPERAND_VALUE;
		/* The fixed forms of a constant are not signed. */
		operand.offset =
			(int64_t)die_number(parameter, DW_AT_const_value, (uint64_t)constant);
	} else if (at && at->atom >= DW_OP_reg0 &&
		   at->atom < DW_OP_reg0 + arch->register_count - 1) {
		operand.kind = OPERAND_VALUE;
		operand.base = (int16_t)(at->atom - DW_OP_reg0);
	} else if (at && at->atom == DW_OP_fbreg && at->number <= INT32_MAX && frame &&
		   frame->atom == DW_OP_call_frame_cfa) {
		operand.kind = OPERAND_MEMORY;
		operand.base = arch->stack_pointer;
		operand.offset =
			(int64_t)at->number + (arch == &arch_aarch64 ? 0 : arch->word_size);
	}
	return operand;
}

struct reading {
	const struct arch *arch;
	Dwarf_Die *function;
	uint64_t address;
	struct prototype *prototype;
	const void *origins[MAX_ARGUMENTS];
	bool has_frame_slots; /* as without optimisation */
};

/* False if it has no type. */
static bool add_parameter(struct reading *reading, Dwarf_Die *die)
{
	struct prototype *prototype = reading->prototype;
	struct parameter parameter = { .name = dwarf_diename(die) };

	if (!die_type(die, &parameter.type))
		return false;
	if (prototype->language == LANGUAGE_GO && die_number(die, DW_AT_variable_parameter, 0)) {
		if (!prototype->has_result)
			prototype->result = parameter.type;
		prototype->has_result = true;
	} else if (prototype->count < MAX_ARGUMENTS) {
		reading->origins[prototype->count] = first_origin(*die).addr;
		prototype->parameters[prototype->count++] = parameter;
	}
	return true;
}

static bool add_location(struct reading *reading, Dwarf_Die *die)
{
	const void *origin = first_origin(*die).addr;
	const Dwarf_Op *at = only_operation(die, DW_AT_location, reading->address);

	reading->has_frame_slots |= at && at->atom == DW_OP_fbreg;
	for (size_t i = 0; i < reading->prototype->count; i++)
		if (reading->origins[i] == origin)
			reading->prototype->parameters[i].location =
				locate(reading->arch, reading->function, die, reading->address);
	return true;
}

static bool visit_parameters(struct reading *reading, Dwarf_Die *function,
			     bool (*visit)(struct reading *reading, Dwarf_Die *die))
{
	Dwarf_Die child, packed;
	bool is_whole = true;

	die_for_each_child(child, function)
	{
		if (dwarf_tag(&child) == DW_TAG_formal_parameter)
			is_whole &= visit(reading, &child);
		if (dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack)
			continue;
		die_for_each_child(packed, &child) is_whole &= visit(reading, &packed);
	}
	return is_whole;
}

/*
 * LLVM drops the unused parameters and results of local functions. It says so from version 15 on,
 * but never of a method.
 */
static bool may_change_silently(Dwarf_Die *origin, Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &attribute)) ?: "";
	const char *version = strstr(producer, CLANG_VERSION);

	if (!strstr(producer, "clang") || die_number(origin, DW_AT_external, 0))
		return false;
	return dwarf_hasattr(origin, DW_AT_specification) ||
	       (version && strtol(version + strlen(CLANG_VERSION), NULL, 10) < 15);
}

bool prototypes_find(struct prototypes *prototypes, uint64_t address, struct prototype *prototype)
{
	Dwarf_Die *function = find_function(prototypes, address), origin, unit;
	struct reading reading = { prototypes->arch, function, address, prototype, { 0 }, false };
	int language;

	if (!function)
		return false;
	origin = first_origin(*function);
	if (!dwarf_diecu(&origin, &unit, NULL, NULL))
		return false;
	language = dwarf_srclang(&unit);
	*prototype = (struct prototype){
		.language = language == DW_LANG_Go     ? LANGUAGE_GO
			    : language == DW_LANG_Rust ? LANGUAGE_RUST
						       : LANGUAGE_C,
		.has_own_convention = die_number(function, DW_AT_calling_convention,
						 DW_CC_normal) != DW_CC_normal,
		.is_also_inlined = die_number(function, DW_AT_inline, 0) & DW_INL_inlined,
	};
	/* Go's abstract functions leave out the parameters that have no name. */
	if (language == DW_LANG_Mips_Assembler ||
	    !visit_parameters(&reading, language == DW_LANG_Go ? function : &origin, add_parameter))
		return false;
	visit_parameters(&reading, function, add_location);
	if (prototype->count && !reading.has_frame_slots && may_change_silently(&origin, &unit))
		prototype->has_own_convention = true;
	if (language != DW_LANG_Go)
		prototype->has_result = die_type(function, &prototype->result);
	return prototype->count || prototype->has_result ||
	       (language != DW_LANG_Go && has_types(prototypes, &unit));
}
