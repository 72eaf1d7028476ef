/* Where events and aggregates go: a format, or a recording. Calls come in the order below. */
#pragma once

#include "base/error.h"
#include "output/event.h"

/* Each returns 0, -EPIPE when the reader has gone, which ends a run cleanly, or another error. */
struct sink {
	int (*attached)(struct sink *sink, size_t sites, struct error *err);
	int (*event)(struct sink *sink, const struct event *event, struct error *err);
	int (*aggregate)(struct sink *sink, const struct aggregate *aggregate, struct error *err);
	/* After each batch: what was given must show now. */
	int (*flush)(struct sink *sink, struct error *err);
	/*
	 * Writes the rest; call it also after a failure. Events that could not be written move from
	 * `printed` to `lost`. For every format but JSON the summary goes to standard error.
	 */
	int (*finish)(struct sink *sink, const struct summary *summary, struct error *err);
	void (*free)(struct sink *sink);
};

struct sink_options {
	const char *format; /* -f, or NULL for text */
	const char *path;   /* -o, or NULL for standard output */
	bool aggregates, has_stacks, has_interval;
	bool spans_overlap;	/* --pair-by: the spans of a thread need not nest */
	bool is_replay;		/* of a recording: nothing is being attached now */
	int64_t wall_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
};

/* What a format is fed, so that the flags can be completed to suit it. */
enum format_input {
	FORMAT_TAKES_ANY,
	FORMAT_TAKES_STACK_COUNTS, /* folded, flamegraph, pprof: --count-by stack is implied */
	FORMAT_TAKES_EVENTS,	   /* perfetto: with --latency, every span is an event */
	FORMAT_TAKES_AGGREGATES,   /* openmetrics: --count-by probe unless something is asked */
};

/* -EINVAL, with the known names, for an unknown format. */
int sink_format_input(const char *format, enum format_input *input, struct error *err);

int sink_open(const struct sink_options *options, struct sink **sink, struct error *err);
