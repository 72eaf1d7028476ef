/* Collects counts under their keys, and makes of them the aggregate that a sink takes. */
#pragma once

#include "output/event.h"
#include "query/query.h"

/* An integer, or a total modulo 2^64. */
struct sample {
	uint64_t bits;
	bool is_signed;
};

/* Some hits that have the same keys. */
struct tally {
	uint64_t count;
	struct sample total;	 /* of --sum; without it, of the histogram's samples */
	int64_t wraps;		 /* how often 2^64 is to be added to that */
	uint64_t least, most;	 /* --latency: the extreme samples */
	const uint64_t *buckets; /* --hist, --latency: as in script/buckets.h; or NULL */
};

struct rows;

struct rows *rows_new(const struct query *query);
void rows_free(struct rows *rows);

/* `keys` has the query's key_count values, and is copied. Keys that read the same are one row. */
void rows_add(struct rows *rows, const struct value *keys, const struct stack *stack,
	      const struct tally *tally);

/*
 * One hit, with the values of --sum and --hist; for --latency, a span. False if it needs a new
 * key and the query's key_limit is reached.
 */
bool rows_add_event(struct rows *rows, const struct event *event, struct sample sum,
		    struct sample hist);

/* The hits so far. */
uint64_t rows_count(const struct rows *rows);

/* Valid until the next call on `rows`. The caller sets time_ns, lost and is_final. */
struct aggregate rows_aggregate(struct rows *rows);
