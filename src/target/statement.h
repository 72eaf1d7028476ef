/* Where a statement of the source is in the code, from DWARF's line tables. */
#pragma once

#include "target/image.h"

struct statement {
	const char *source;    /* its path, or the last parts of it */
	uint64_t line, column; /* a column of 0 is any */
};

struct statement_addresses {
	uint64_t *items;
	size_t count, capacity;
};

/* Appends the statement's first instruction in each function, and in each inlined copy. */
void statement_find(struct image *image, const struct statement *statement,
		    struct statement_addresses *addresses);
