/* The sink that writes a recording; see sdtrace-recording(5). */
#pragma once

#include "output/sink.h"
#include "stack/raw.h"

struct recorder_options {
	const char *path; /* "-" is standard output */
	bool overwrites;  /* --force */
	int64_t wall_offset_ns;
	bool has_stacks, has_lines;

	struct stacks *raw_stacks; /* with --stack=raw, when events have a `sample` */
};

/* It takes events, whose values are those of their shape's site, and no aggregates. */
int recorder_open(const struct recorder_options *options, struct sink **sink, struct error *err);

/* Call it for every known site before `attached`, so that `report` can check names at once. */
void recorder_declare(struct sink *sink, const struct site *site, uint32_t probe_index);
