/* The last stage for events from any source: --grep, -n, aggregation in user space, the sink. */
#pragma once

#include "output/sink.h"
#include "query/grep.h"
#include "query/rows.h"

/* From delivery_event(): -n is reached, or the reader has gone. The same as LOOP_STOP. */
#define DELIVERY_DONE 1

struct delivery {
	const struct query *query;
	struct sink *sink; /* the caller's to set and to free */
	struct grep *grep;
	struct rows *rows; /* of the events, if the query aggregates */

	/* What became of the events. A span counts as one. */
	uint64_t printed, filtered;
	uint64_t lost_keys; /* the key limit was reached */
	uint64_t lost_grep; /* the pattern could not be decided */
	uint64_t surplus;   /* came after -n was reached, and so are no part of the run */
};

int delivery_init(struct delivery *delivery, const struct query *query, struct error *err);
void delivery_release(struct delivery *delivery);

/* `sum` and `hist` are the values of those flags' expressions, if the query has them. */
int delivery_event(struct delivery *delivery, const struct event *event, struct sample sum,
		   struct sample hist, struct error *err);

/* Shows these rows, the delivery's own or the kernel's. */
int delivery_show(struct delivery *delivery, struct rows *rows, uint64_t time_ns, uint64_t lost,
		  bool is_final, struct error *err);

/* Adds the events to a summary, each as `weight` hits. */
void delivery_account(const struct delivery *delivery, unsigned int weight,
		      struct summary *summary);

/* Says on standard error why events were lost here, and the remedy. */
void delivery_explain_losses(const struct delivery *delivery, unsigned int weight);
void explain_full_table(const struct query *query, uint64_t lost);

/* Finishes the sink, also after a failure. Returns the first failure: `result`, or the sink's. */
int delivery_finish(struct delivery *delivery, const struct summary *summary, int result,
		    struct error *err);

/* What a sink's result means for the run: a reader that has gone ends it without an error. */
int delivery_outcome(int sink_result);
