/* What `attach` and `report` show. Live and recorded events are the same structs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "stack/frame.h"

struct site;

/* Recordings hold these numbers. */
enum value_kind {
	VALUE_SIGNED,
	VALUE_UNSIGNED,
	VALUE_HEX,
	VALUE_CHAR,
	VALUE_FLOAT32, /* `bits` are IEEE bits */
	VALUE_FLOAT64,
	VALUE_STRING,
	VALUE_BYTES,
	VALUE_SYMBOL, /* `bits` is the address; `bytes` its name, if one is known */
	VALUE_NULL,   /* a string or buffer whose pointer was NULL */
	VALUE_ERROR,  /* `bytes` says why it could not be read */
};

struct value {
	enum value_kind kind;
	bool is_truncated;
	uint64_t bits;	   /* of a string or buffer: its address, or 0 where that was not taken */
	const char *bytes; /* not NUL-terminated */
	size_t length;
};

static inline bool value_has_bytes(const struct value *value)
{
	return value->kind >= VALUE_STRING && value->kind != VALUE_NULL;
}

/* What all events of one site, or of alike sites, share. Lives as long as the sink. */
struct event_shape {
	uint32_t index; /* dense from 0, so that a sink can keep things by shape */
	const char *probe;
	const char *const *names; /* of the values */
	size_t value_count;
	bool has_retval; /* the last value is the return value */

	/* For a recording, so that `report` can filter and pair as a live run does. */
	const struct site *site; /* any of them: its kind, names and argument types are kept */
	uint32_t probe_index;	 /* which PROBE of the command line named it, from 0 */
};

struct event {
	const struct event_shape *shape;
	uint64_t time_ns; /* CLOCK_MONOTONIC; of a span, its start */
	uint32_t pid, tid;
	uint64_t task;	/* for a recording: the value of the site's task_register, or 0 */
	uint64_t frame; /* the same: the stack pointer that tells calls apart, or 0 */
	struct value comm;
	const struct value *values;
	const struct stack *stack; /* or NULL */
	const void *sample;	   /* or a raw stack (stack/raw.h), for a recording */
	size_t sample_size;
	bool is_span; /* --latency with --slower-than, or in a timeline */
	uint64_t duration_ns;
};

/* Both ends inclusive. */
struct bucket {
	uint64_t min, max, count;
	bool is_negative; /* holds all that is below 0; min and max mean nothing */
};

struct aggregate_row {
	const struct value *keys;
	const struct stack *stack; /* if `stack` is a key */
	uint64_t count;
	struct value sum;	      /* with --sum; with --hist or --latency, of the samples */
	const struct bucket *buckets; /* not empty ones, rising */
	size_t bucket_count;
	uint64_t p50, p90, p99, max; /* --latency, in ns */
};

/* Totals since the start. Rows have distinct keys and come largest first. */
struct aggregate {
	const char *const *key_names; /* without `stack` */
	size_t key_count;
	bool has_stack, is_latency;
	const char *sum_text, *hist_text; /* the expressions, or NULL */
	const struct aggregate_row *rows;
	size_t row_count;
	uint64_t time_ns;
	uint64_t lost; /* so far */
	bool is_final;
};

/* hits = printed + filtered + lost. Aggregated hits count as printed. */
struct summary {
	uint64_t hits, printed, filtered, lost;
	bool has_pairs;
	uint64_t unmatched_starts, unmatched_ends;
	bool is_cut; /* a recording that ends early */
};
