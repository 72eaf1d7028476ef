/* DWARF types, as calling conventions see them. */
#pragma once

#include "arch/convention.h"
#include "target/prototypes.h"

/* Takes off typedefs and qualifiers. False for void. */
bool type_resolve(Dwarf_Die *type, Dwarf_Die *resolved);

bool type_is_pointer(Dwarf_Die *resolved);
bool type_is_compound(Dwarf_Die *resolved);

/* 0 if it is not known. */
uint64_t type_size(const struct arch *arch, Dwarf_Die *resolved);

/* A member's place in its struct, in bytes. False for one that has none, such as a static one. */
bool member_offset(Dwarf_Die *member, uint64_t *offset);

enum passing {
	PASSED_UNKNOWN,
	PASSED_BY_VALUE,
	PASSED_BY_REFERENCE, /* the shape is that of the address */
};

enum passing type_shape(const struct convention *convention, Dwarf_Die *type,
			struct value_shape *shape);
