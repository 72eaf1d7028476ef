/*
 * Which compilation unit has an address. libdw's own lookup needs .debug_aranges; clang has none.
 */
#pragma once

#include <elfutils/libdw.h>

struct dwarf_units {
	struct unit_range *items; /* by start */
	size_t count, capacity;
};

/* `dwarf` may be NULL. Free the result with vec_free(). */
struct dwarf_units dwarf_units_index(Dwarf *dwarf);

/* The unit's DIE, or NULL. */
Dwarf_Die *dwarf_units_find(const struct dwarf_units *units, uint64_t address);
