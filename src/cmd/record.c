#include "cmd/command.h"
#include "cmd/trace.h"
#include "recording/recorder.h"

static int open_recording(const struct options *options, const struct selection *selection,
			  struct stacks *stacks, struct sink **sink, struct error *err)
{
	struct recorder_options recorder = {
		.path = options->sink.path,
		.overwrites = options->force,
		.wall_offset_ns = options->sink.wall_offset_ns,
		.has_stacks = options->query.has_stack,
		.has_lines = options->tracer.with_lines,
		.raw_stacks = options->query.stack_mode == STACK_MODE_RAW ? stacks : NULL,
	};
	int result = recorder_open(&recorder, sink, err);

	vec_for_each(choice, &selection->choices)
		if (!result && !choice->site->is_silent)
			recorder_declare(*sink, choice->site, choice->probe_index);
	return result;
}

int command_record(int argc, char **argv)
{
	return trace_command(FOR_RECORD, open_recording, argc, argv);
}
