/* Collects counts under their keys, and makes of them the aggregate that a sink takes. */
#pragma once

#include "output/event.h"
#include "query/query.h"

/* Some hits that have the same keys. */
struct tally {
	uint64_t count;
	uint64_t total;		 /* of the samples, modulo 2^64 */
	uint64_t least, most;	 /* --latency: the extreme samples */
	bool is_signed;		 /* the samples' type */
	const uint64_t *buckets; /* --hist, --latency: as in script/buckets.h */
};

struct rows;

struct rows *rows_new(const struct query *query);
void rows_free(struct rows *rows);

/* `keys` has the query's key_count values, and is copied. Keys that read the same are one row. */
void rows_add(struct rows *rows, const struct value *keys, const struct stack *stack,
	      const struct tally *tally);

/* One hit, with its --sum, --hist or --latency sample, if there is one. */
void rows_add_hit(struct rows *rows, const struct value *keys, const struct stack *stack,
		  uint64_t sample, bool is_signed);

/* The hits so far. */
uint64_t rows_count(const struct rows *rows);

/* Valid until the next call on `rows`. The caller sets time_ns, lost and is_final. */
struct aggregate rows_aggregate(struct rows *rows);
