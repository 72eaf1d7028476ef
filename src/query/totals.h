/* Reads what the script of translate.h has counted in the kernel. */
#pragma once

#include "backend/tracer.h"
#include "query/rows.h"
#include "query/translate.h"

/* In hits, other than those that were sent up as events. */
struct totals {
	uint64_t hits; /* all that the kernel saw, events too */
	uint64_t filtered, surplus;
	uint64_t unmatched_starts, unmatched_ends;
	uint64_t lost_ring, lost_scratch, lost_table, lost_unreadable;
};

/* The hits that one event, or one count in a row, stands for. */
static inline unsigned int hits_per_count(const struct query *query)
{
	return query->is_latency ? 2 : 1;
}

int totals_read(const struct translation *translation, struct tracer *tracer, struct totals *totals,
		struct error *err);
uint64_t totals_lost(const struct totals *totals);

/* Says on standard error why hits were lost, and the remedy. */
void totals_explain_losses(const struct totals *totals, const struct query *query);

/* Adds the kernel's aggregates to `rows`. */
int totals_read_rows(const struct translation *translation, struct tracer *tracer,
		     struct rows *rows, struct error *err);
