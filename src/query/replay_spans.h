/* --latency on recorded events: pairs them by the rules of pairing.c. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "output/event.h"
#include "target/site.h"

enum span_fate {
	SPAN_KEPT,
	SPAN_FILTERED,
	SPAN_UNREADABLE,
	SPAN_FORGOTTEN, /* there was no room to remember the start */
	SPAN_UNMATCHED, /* an end without a start */
};

/* Zeroed, but for `limit`, is empty. */
struct spans {
	size_t limit;	     /* of starts that are remembered */
	uint64_t open_count; /* starts that have had no end */

	size_t held_count;
	struct table open; /* by key, the innermost start */
	struct held_start *closed;
	VEC(struct event_shape *) shapes; /* of spans: two for each shape of a start */
	struct arena arena;
};

/* Copies the event if its fate is SPAN_KEPT. False if there is no room for another key. */
bool spans_start(struct spans *spans, const struct buffer *key, const struct event *start,
		 enum span_fate fate);

/* With SPAN_KEPT it fills `span`, which is valid until the next end. */
enum span_fate spans_end(struct spans *spans, const struct buffer *key, const struct event *end,
			 struct event *span);

void spans_release(struct spans *spans);
