/* A function's arguments and result, as they are at its first instruction and at its return. */
#pragma once

#include "arch/convention.h"
#include "target/arguments.h"
#include "target/dwarf_to_c.h"

struct signature_source {
	const struct convention *convention;
	struct prototype *prototype;	  /* or NULL */
	bool is_clone;			  /* the compiler has changed its parameters */
	bool may_lack_result;		  /* and perhaps left out a result that no caller uses */
	bool is_result_typed;		  /* by the user, who so vouches for it */
	const struct argument_list *list; /* the user's, which may know of floats */
	size_t least_count;
	struct c_types *types;
};

struct function_signature {
	struct argument arguments[MAX_ARGUMENTS];
	size_t count;
	struct argument retval;
	bool is_from_dwarf;
};

/* Names and reasons go into the arena of source->types. */
void function_signature(const struct signature_source *source, struct function_signature *out);
