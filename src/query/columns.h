/*
 * The values that a hit contributes: an event's, or an aggregate's keys. A column knows both the
 * script text that computes its value and how to read the result, so the two cannot drift apart.
 */
#pragma once

#include "base/buffer.h"
#include "codegen/results.h"
#include "query/query.h"
#include "stack/stacks.h"

/* An event's columns start with these. Its arguments follow, then its stack. */
enum {
	COLUMN_PID,
	COLUMN_TID,
	COLUMN_COMM,
	COLUMN_FIRST_VALUE,
};

/* After the values, a span has its label, and a recorded event what spell_call() gives. */
#define MAX_COLUMNS (COLUMN_FIRST_VALUE + MAX_ARGUMENTS + 3)

#define EXPRESSION_SIZE 32

struct column {
	char expression[EXPRESSION_SIZE]; /* empty if the value is known beforehand */
	struct value constant;
	const struct argument *argument; /* or NULL */
	bool has_flag;			 /* a second field says whether a read failed */
	bool has_address;		 /* or it has the address of the string or buffer */
	bool is_from_end;		 /* of a span: computed at its end */
};

struct columns {
	struct column items[MAX_COLUMNS];
	size_t count;
};

/* The hit that columns describe. Without --latency, both sites are the same. */
struct hit_kind {
	const struct site *site;
	const struct site *end_site; /* NULL at the start of a span */
	bool has_fixed_label;	     /* the label is the site's, and not passed at each hit */
};

/* --grep needs each event in user space, and so they are aggregated there. */
static inline bool aggregates_in_kernel(const struct query *query)
{
	return query->aggregates && !query->grep;
}

void columns_init(struct columns *columns, const struct query *query, const struct hit_kind *hit);

/*
 * An expression that tells calls apart better than the thread does, if the site has one: the
 * goroutine; or, `by_frame`, the stack pointer, which for a function's probe is that at its entry.
 */
bool spell_call(const struct site *site, bool by_frame, char text[EXPRESSION_SIZE]);

/* Text that is the same for hits whose columns have the same types and meaning. */
void columns_describe(const struct columns *columns, struct buffer *out);
void argument_describe(const struct argument *argument, struct buffer *out);

size_t columns_field_count(const struct columns *columns, bool with_end);

/* Appends the fields, with commas between. With `held`, the start's come from that variable. */
void columns_spell(const struct columns *columns, const char *held, struct buffer *out);

/* A `sym` argument, given the frame that names its address. */
struct value value_of_symbol(struct frame frame, uint64_t address, struct arena *names);

struct column_values {
	struct value values[MAX_COLUMNS];
	const struct blob *stack; /* or NULL */
	struct arena names;	  /* of symbols, until the next read */
};

/* Returns the first field that it did not use. `stacks` names symbols. */
const struct datum *columns_read(const struct columns *columns, const struct datum *fields,
				 struct stacks *stacks, struct column_values *read);
