/* The BPF backend, in phases: new, load, run, free. */
#pragma once

#include "backend/loop.h"
#include "codegen/results.h"
#include "stack/stacks.h"
#include "target/target.h"

/* From file_mapped(): that file cannot be traced, as `err` says, and nothing was bound. */
#define TRACER_MISFIT 1

struct tracer_client {
	/* The probes are live. No action has been passed on, and a COMMAND has not run. */
	int (*attached)(void *context, size_t sites, struct error *err);
	/* Each may return LOOP_STOP. After it, records in flight still come, to be counted. */
	action_handler action;
	int (*flush)(void *context, struct error *err); /* after each batch of actions */
	int (*tick)(void *context, struct error *err);	/* every interval_ns */
	/* With `wait`: bind and check the sites of a file that was just mapped. May be a misfit. */
	int (*file_mapped)(void *context, struct image *image, struct error *err);
	/* Probes are off, the ring is drained and END has run. The slow detaching follows. */
	int (*finished)(void *context, struct error *err);
	void *context;
};

struct tracer_options {
	struct loop_options loop;
	uint32_t ring_bytes; /* 0: the default */
	bool with_lines, keeps_mangling;
	bool avoids_multi_links;
};

struct tracer;

/* Whether BPF can be used: 0, or why not and the remedy. */
int tracer_check_usable(struct error *err);

/* Forks a COMMAND and holds it before exec, so that its pid is known. */
int tracer_new(struct target *target, const struct tracer_options *options, struct tracer **tracer,
	       struct error *err);
pid_t tracer_command_pid(const struct tracer *tracer);

/* Compiles the checked script, makes its maps and loads it. --dry-run ends after this. */
int tracer_load(struct tracer *tracer, const struct script *script, struct error *err);

/* Attaches and traces to the end. `status` is a COMMAND's, as a shell gives it, or exit()'s. */
int tracer_run(struct tracer *tracer, const struct tracer_client *client, int *status,
	       struct error *err);
void tracer_free(struct tracer *tracer);

/* After tracer_load(). The stacks are NULL unless the script takes stacks or symbols. */
struct results *tracer_results(struct tracer *tracer);
struct stacks *tracer_stacks(struct tracer *tracer);
