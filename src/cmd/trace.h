/* What attach and record share: all but the sink. */
#pragma once

#include "cmd/options.h"
#include "query/selection.h"

/* `stacks` is NULL unless stacks or symbols are taken. */
typedef int (*sink_opener)(const struct options *options, const struct selection *selection,
			   struct stacks *stacks, struct sink **sink, struct error *err);

/* Returns the exit status. */
int trace_command(enum option_set command, sink_opener open_sink, int argc, char **argv);
