/* The command lines of attach, record, report and explain. */
#pragma once

#include "backend/tracer.h"
#include "base/memory.h"
#include "output/sink.h"
#include "query/query.h"
#include "target/target.h"

enum option_set {
	FOR_ATTACH = 1,
	FOR_RECORD = 2,
	FOR_REPORT = 4,
	FOR_EXPLAIN = 8,
};

enum backend_choice {
	BACKEND_AUTO,
	BACKEND_BPF,
	BACKEND_TRACEFS,
};

struct options {
	struct query query; /* complete */
	struct target_options target;
	struct tracer_options tracer; /* also -i and --lines, for report */
	struct sink_options sink;     /* complete; report sets its own wall_offset_ns */
	enum backend_choice backend;
	const char *sysroot;
	bool dry_run, force, verbose;
	VEC(const char *) words; /* the PROBEs, or report's FILE: at least one */
	VEC(const char *) provider_files;
	struct arena arena;
};

#define OPTIONS_PARSED (-1)

/*
 * OPTIONS_PARSED, or the status to exit with after --help or wrong usage, which it has printed.
 * Borrows argv. Call options_free() either way.
 */
int options_parse(enum option_set command, int argc, char **argv, struct options *options);
void options_free(struct options *options);
