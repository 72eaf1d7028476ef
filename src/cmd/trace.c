#include "cmd/trace.h"

#include <errno.h>

#include "cmd/command.h"
#include "query/live.h"
#include "query/live_tracefs.h"

struct trace {
	struct options options;
	sink_opener open_sink;
	struct target *target;
	struct selection selection;
	struct delivery delivery;
	int status; /* of a COMMAND */
	bool is_misused;
};

/* Until anything is loaded, -EINVAL can only be about the user's words. */
static int check_words(struct trace *trace, int result)
{
	trace->is_misused = result == -EINVAL;
	return result;
}

static int report_dry_run(const struct trace *trace)
{
	size_t sites = selection_site_count(&trace->selection);

	notice("dry run: would attach to %zu site%s", sites, sites == 1 ? "" : "s");
	return 0;
}

/* The sink is opened last, so that a mistake in a probe empties no file. */
static int trace_with_bpf(struct trace *trace, struct error *err)
{
	const struct options *options = &trace->options;
	struct live *live;
	int result = check_words(trace, live_new(&trace->selection, &live, err));

	if (!result)
		result = live_load(live, &options->tracer, err);
	if (!result && options->dry_run) {
		result = report_dry_run(trace);
	} else if (!result) {
		result = trace->open_sink(options, &trace->selection, live_stacks(live),
					  &trace->delivery.sink, err);
		if (!result)
			result = live_run(live, &trace->delivery, &trace->status, err);
	}
	live_free(live);
	return result;
}

static int trace_with_tracefs(struct trace *trace, struct error *err)
{
	const struct options *options = &trace->options;
	struct live_tracefs *live = NULL;
	int result = live_tracefs_check(&options->query, &options->target, err);

	trace->is_misused = result && options->backend == BACKEND_TRACEFS;
	if (!result)
		result = selection_drop_relayed(&trace->selection, err);
	if (!result)
		result = live_tracefs_new(&trace->selection, &options->tracer, &live, err);
	if (!result && options->dry_run) {
		result = report_dry_run(trace);
	} else if (!result) {
		result = trace->open_sink(options, &trace->selection, NULL, &trace->delivery.sink,
					  err);
		if (!result)
			result = live_tracefs_run(live, &trace->delivery, &trace->status, err);
	}
	live_tracefs_free(live);
	return result;
}

/* The one place where a backend is chosen. */
static int trace_with_backend(struct trace *trace, struct error *err)
{
	int backend = trace->options.backend;

	if (backend == BACKEND_AUTO) {
		backend = backend_choose(err);
		if (backend == BACKEND_TRACEFS)
			notice("using the tracefs backend, not BPF: %.*s; see 'sdtrace doctor'",
			       (int)strcspn(err->message, ";"), err->message);
	} else if (backend == BACKEND_BPF) {
		backend = backend_check_bpf(err) ?: BACKEND_BPF;
	}
	if (backend < 0)
		return backend;
	return backend == BACKEND_BPF ? trace_with_bpf(trace, err) : trace_with_tracefs(trace, err);
}

static int trace_probes(struct trace *trace, struct error *err)
{
	const struct options *options = &trace->options;
	int result = target_new(&options->target, &trace->target, err);

	if (!result)
		result = check_words(trace, selection_init(&trace->selection, &options->query,
							   trace->target, options->words.items,
							   options->words.count, err));
	if (!result)
		result = delivery_init(&trace->delivery, &options->query, err);
	return result ? result : trace_with_backend(trace, err);
}

int trace_command(enum option_set command, sink_opener open_sink, int argc, char **argv)
{
	struct trace trace = { .open_sink = open_sink };
	int status = options_parse(command, argc, argv, &trace.options);
	struct error err;

	if (status == OPTIONS_PARSED && trace_probes(&trace, &err) < 0) {
		notice("%s", err.message);
		status = trace.is_misused ? STATUS_USAGE : STATUS_FAILED;
	} else if (status == OPTIONS_PARSED) {
		status = trace.status;
	}
	if (trace.delivery.sink)
		trace.delivery.sink->free(trace.delivery.sink);
	delivery_release(&trace.delivery);
	selection_release(&trace.selection);
	target_free(trace.target);
	options_free(&trace.options);
	return status;
}
