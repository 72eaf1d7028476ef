/* A script's values, spelled as bpftrace spells them. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "codegen/results.h"
#include "stack/stacks.h"

#define UNREADABLE_TEXT "<unreadable>"

/* What is needed to put values into words. */
struct printer {
	const struct script *script;
	struct stacks *stacks; /* NULL unless the script takes stacks or symbols */
	const char *trailer;   /* follows a string that was cut */
	int64_t boot_time_ns;  /* since the epoch */
	struct table usernames;
	struct buffer raw, time_format; /* scratch */
};

void printer_init(struct printer *printer, const struct script *script, struct stacks *stacks,
		  const char *trailer);
void printer_free(struct printer *printer);

bool value_is_unreadable(struct datum value);

/* With the traced bytes as they are: not yet fit for a terminal. */
void value_raw(struct printer *printer, struct datum value, struct buffer *out);
/* With control characters escaped, other than newline and tab. */
void value_text(struct printer *printer, struct datum value, struct buffer *out);
void value_json(struct printer *printer, struct datum value, struct buffer *out);

/* As %r does, or with the variant x or h, %rx and %rh. */
void value_hex(const struct printer *printer, struct datum value, char variant, struct buffer *out);
/* An integer or a float. */
double value_double(struct datum value);
/* A number that is an int64 or a uint64. */
void value_wide_number(__int128 number, struct buffer *out);

/* An order for two values of one type. */
int value_compare(struct datum left, struct datum right);

/* strftime(3) in the local zone, with %f for microseconds. */
void printer_time(struct printer *printer, const char *format, int64_t epoch_ns,
		  struct buffer *out);
