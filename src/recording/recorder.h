/* The sink that writes a recording; see sdtrace-recording(5). */
#pragma once

#include "output/sink.h"

struct recorder_options {
	const char *path; /* "-" is standard output */
	bool overwrites;  /* --force */
	int64_t wall_offset_ns;
};

/* It takes events, whose shapes have their `site`, and no aggregates. */
int recorder_open(const struct recorder_options *options, struct sink **sink, struct error *err);
