/* What went wrong while a script ran, and where in its text. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "codegen/results.h"

/* Zeroed is empty. Copies of a macro or an unrolled loop share a place, and so a count. */
struct troubles {
	struct table by_place;
	struct arena arena;
};

void troubles_add(struct troubles *troubles, struct span span, const char *message, uint64_t count);
/* Adds the failures that the kernel side counted. */
void troubles_collect(struct troubles *troubles, struct results *results);

/* Writes each to standard error, in the order of the script, and to `json` unless it is NULL. */
void troubles_report(const struct troubles *troubles, struct buffer *json);
void troubles_free(struct troubles *troubles);

/* The fields that end a JSON record about a place, with the brace and the newline. */
void place_json(struct span span, struct buffer *out);
