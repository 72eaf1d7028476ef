#include "cmd/command.h"
#include "cmd/trace.h"

static int open_format(const struct options *options, const struct selection *selection,
		       struct stacks *stacks, struct sink **sink, struct error *err)
{
	(void)selection;
	(void)stacks;
	return sink_open(&options->sink, sink, err);
}

int command_attach(int argc, char **argv)
{
	return trace_command(FOR_ATTACH, open_format, argc, argv);
}
