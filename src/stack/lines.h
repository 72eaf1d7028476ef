/* Source lines and inlined functions, from DWARF. */
#pragma once

#include "target/image.h"

/* The strings live as long as the lines, and may be NULL. */
struct source_places {
	struct source_place {
		const char *function; /* as stored: mangled */
		const char *path;
		uint32_t line;
	} * items;
	size_t count, capacity;
};

struct lines;

/* Never NULL: a file without DWARF just has no places. */
struct lines *lines_new(struct image *image);
void lines_free(struct lines *lines);

/* Appends a link-time address's places, innermost first. The last is in no inlined function. */
void lines_at(struct lines *lines, uint64_t address, struct source_places *places);
