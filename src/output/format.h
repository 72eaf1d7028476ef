/* What a format implements. It appends to `out`; sink.c does the writing. */
#pragma once

#include "output/sink.h"
#include "output/writer.h"

struct output {
	struct sink sink;
	const struct output_format *format;
	struct sink_options options;
	struct writer writer;
	struct buffer *out;
	uint64_t attached_ns;
	void *state; /* the format's own, zeroed at first */
};

/* Any function may be NULL. */
struct output_format {
	const char *name;
	enum format_input input;
	size_t state_size;
	bool is_binary;
	bool shows_intervals; /* it is given every aggregate, not only the last */
	bool replaces_file;   /* each aggregate replaces the file of -o */

	/* Without these two, the news goes to standard error. */
	void (*attached)(struct output *output, size_t sites);
	void (*summary)(struct buffer *out, const struct summary *summary);

	void (*begin)(struct output *output);
	void (*event)(struct output *output, const struct event *event);
	void (*aggregate)(struct output *output, const struct aggregate *aggregate);
	void (*end)(struct output *output);
	void (*free)(void *state);
};

/* Between the parts of a large aggregate. A failure shows when the aggregate ends. */
void output_commit(struct output *output);

extern const struct output_format text_format, json_format, folded_format, flamegraph_format,
	pprof_format, perfetto_format, openmetrics_format;
