/* Finding functions by name. */
#pragma once

#include "target/image.h"

struct function {
	const char *symbol; /* as stored */
	const char *name;   /* as its language spells it, with a C++ function's parameters */
	uint64_t address, size;
	bool is_ifunc; /* the address is that of its resolver */
};

struct functions {
	struct function *items;
	size_t count, capacity;
};

/*
 * Appends the functions that a name or else a glob means, by address; without `with_aliases`, one
 * for all of a function's names.
 * NAME@VERSION means that version alone. The names live as long as the image and the arena.
 */
void functions_match(struct image *image, const char *pattern, bool with_aliases,
		     struct arena *arena, struct functions *found);

/* Whether the symbol is a function in its own right: not a part split from one, nor a thunk. */
bool symbol_is_function(const struct symbol *symbol);

/* Whether the symbol holds the rarely run blocks of some function. */
bool symbol_is_cold_part(const struct symbol *symbol);

/* The function's name without version or mangling. */
const char *symbol_spelling(const char *symbol, bool with_parameters, struct arena *arena);

/* Calls `visit` with each name that the file takes from others, until it returns true. */
bool image_find_import(struct image *image, bool (*visit)(const char *name, const void *context),
		       const void *context);
