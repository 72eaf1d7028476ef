/* DWARF types as plain C, which the script front end reads like any other definitions. */
#pragma once

#include "base/table.h"
#include "target/prototypes.h"

/* It starts zeroed, with the first two set. */
struct c_types {
	const struct arch *arch;
	struct arena *arena;	    /* gets all the text that is returned */
	struct table by_die;	    /* to struct compound */
	struct table by_name;	    /* the same */
	VEC(struct compound *) all; /* in the order of their first mention */
};

/* Such as "struct point *"; NULL if C has no way to say it. */
const char *c_types_spell(struct c_types *types, Dwarf_Die *type);

/* The definitions of all structs that were spelled, and of those that they lead to. */
const char *c_types_define(struct c_types *types);

void c_types_free(struct c_types *types);

/* The name with each character that C does not allow replaced. */
const char *c_identifier(const char *name, struct arena *arena);
