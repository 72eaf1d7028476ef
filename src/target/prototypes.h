/* The parameters and results of functions, from DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "target/site.h"

enum language {
	LANGUAGE_C, /* and all that follow its convention */
	LANGUAGE_RUST,
	LANGUAGE_GO,
};

struct parameter {
	const char *name; /* or NULL */
	Dwarf_Die type;
	/* Where DWARF says that it is at the entry, without a size. Often it is unavailable. */
	struct operand location;
};

struct prototype {
	enum language language;
	struct parameter parameters[MAX_ARGUMENTS];
	size_t count;
	bool has_result;
	Dwarf_Die result;
	bool has_own_convention; /* the compiler has said so, or would not have */
	bool is_also_inlined;
};

struct prototypes;

/* Never NULL. It borrows the image. */
struct prototypes *prototypes_new(struct image *image);
void prototypes_free(struct prototypes *prototypes);

/* False unless DWARF describes the parameters of a function that starts there. */
bool prototypes_find(struct prototypes *prototypes, uint64_t address, struct prototype *prototype);

/* The DIE's DW_AT_type, also through its origin. False for void. */
bool die_type(Dwarf_Die *die, Dwarf_Die *type);

/* An attribute that is a number or a flag, also through its origin; else `otherwise`. */
uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t otherwise);

#define die_for_each_child(child, parent)                                             \
	for (int child##_status = dwarf_child(parent, &(child)); child##_status == 0; \
	     child##_status = dwarf_siblingof(&(child), &(child)))
