/* The command lines of list, attach, run, record, report and explain. */
#pragma once

#include "backend/choice.h"
#include "backend/tracer.h"
#include "base/memory.h"
#include "cmd/option_table.h"
#include "output/sink.h"
#include "query/query.h"
#include "target/target.h"

/* bpftrace's own flags. */
struct run_flags {
	const char *text, *command_line, *buffering; /* -e, -c, -B */
	const char *unused_features;
	bool tests, benchmarks, shows_info, shows_version;
	bool lists, is_quiet, allows_unsafe, hides_warnings;
	bool is_ignored; /* takes the flags that ask for what is always done */
	VEC(const char *) include_folders;
	VEC(const char *) includes;
};

struct list_flags {
	const char *regex;
	bool of_functions;
	VEC(const char *) globs;
};

struct options {
	struct query query; /* complete */
	struct target_options target;
	struct tracer_options tracer; /* also -i and --lines, for report */
	struct sink_options sink;     /* complete; report sets its own wall_offset_ns */
	enum backend_choice backend;
	struct run_flags run;
	struct list_flags list;
	const char *sysroot;
	bool dry_run, force, verbose;
	VEC(const char *) words; /* the PROBEs, or the FILEs of list and report */
	VEC(const char *) provider_files;
	struct arena arena;
};

/* After the target options are complete: refuses those that contradict each other. */
int options_check_target(const struct target_options *target, struct error *err);

#define OPTIONS_PARSED (-1)

/*
 * OPTIONS_PARSED, or the status to exit with after --help or wrong usage, which it has printed.
 * Borrows argv. Call options_free() either way.
 */
int options_parse(enum option_set command, int argc, char **argv, struct options *options);
void options_free(struct options *options);
