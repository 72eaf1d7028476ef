/* What the kernel is asked to fetch at one site, and how those fields make the site's values. */
#pragma once

#include "base/memory.h"
#include "target/site.h"

/* The kernel fills in the strings in this order, from one budget: see values.c. */
enum field_class {
	FIELD_8,
	FIELD_16,
	FIELD_32,
	FIELD_64,
	FIELD_ARRAY,	  /* the first bytes at a pointer */
	FIELD_WITNESS,	  /* a string that shows whether a number's memory could be read */
	FIELD_STRING,	  /* ends with a NUL */
	FIELD_OPEN_ENDED, /* the same at a counted buffer, which need not hold any */
	FIELD_CLASS_COUNT,
};

/* Zeroed is absent. */
struct field {
	bool is_present;
	uint8_t class, index;
};

struct number_fetch {
	const struct operand *operand;
	struct field base, index;     /* of a value that is computed from registers */
	struct field memory, witness; /* of one in memory */
};

struct argument_fetch {
	const struct argument *argument;
	const char *unavailable; /* or NULL */
	struct number_fetch number;
	struct field string, array;
};

struct site_fetch {
	const struct site *site;
	struct argument_fetch *arguments; /* then the return value */
	size_t count;
	struct field task;
	uint32_t array_size; /* in bytes, a multiple of 8 */
	struct {
		const char **items; /* FETCH, without a type */
		uint8_t count;
	} fields[FIELD_CLASS_COUNT];
};

void site_fetch_init(struct site_fetch *fetch, const struct site *site, struct arena *arena);
