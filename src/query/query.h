/* The question that attach's flags ask, whether of a live run or of a recording. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"
#include "bpf/stack.h"
#include "output/sink.h"

#define MAX_KEYS 8
#define DEFAULT_STRING_LIMIT 4096
#define DEFAULT_KEY_LIMIT 262144
#define DEFAULT_LATENCY_KEY_LIMIT 32768 /* each takes up to 32 KiB of the kernel's memory */

enum key_kind {
	KEY_ARGUMENT, /* by its name, argN or retval */
	KEY_PROBE,
	KEY_PID,
	KEY_TID,
	KEY_COMM,
};

struct query_key {
	enum key_kind kind;
	const char *name;
};

struct query {
	const char *filter, *grep, *sum, *hist; /* or NULL */
	uint64_t event_limit;			/* -n, or 0 */

	/* --count-by. `stack` is not among the keys: it sets has_stack. */
	struct query_key keys[MAX_KEYS];
	size_t key_count;
	bool has_keys; /* --count-by was given */

	bool has_stack;
	enum stack_mode stack_mode;
	uint32_t stack_frames;

	/*
	 * An end closes the latest open start of its process and thread, or pair_by value.
	 * --filter, keys and the stack see the start; retval is the end's. Both hits of a span
	 * share its fate: two are printed, filtered or lost. An unmatched hit counts as filtered.
	 */
	bool is_latency;
	const char *pair_by;	 /* NULL: the thread */
	bool prints_spans;	 /* --slower-than, or --latency in a timeline */
	uint64_t slower_than_ns; /* spans at least this long */

	bool aggregates;  /* aggregates come out, and no events */
	bool is_recorded; /* events also keep what `report` may need: addresses, goroutines */
	uint32_t string_limit, key_limit;
	bool has_string_limit; /* --max-string was given */
};

/* Adds the keys of a --count-by list. The names point into `list`, which this cuts up. */
int query_add_keys(struct query *query, char *list, struct error *err);

/* Fills in the defaults and what the format implies. -EINVAL for flags that conflict. */
int query_complete(struct query *query, const char *format, struct error *err);

struct script;

/* Makes __filter, __sum, __hist and __pair stand for those flags' expressions. */
int query_define_expressions(const struct query *query, struct script *script, struct error *err);

/* For target_options.mentions. It may err towards yes. */
bool query_mentions(const void *query, const char *name);

/* N for the name argN, or -1. */
int argument_position(const char *name);

/* The key of a hit whose probe lacks the argument that --count-by names. */
#define NO_SUCH_ARGUMENT "this probe has no such argument"

static inline struct value value_of_text(enum value_kind kind, const char *text)
{
	return (struct value){ .kind = kind, .bytes = text, .length = strlen(text) };
}

/* The bits of hist() for --hist, and for --latency, whose percentiles are within 2^-(bits+1). */
#define HIST_BITS 0
#define LATENCY_BITS 5
