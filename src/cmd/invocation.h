/* What the words of `sdtrace run` stand for: the script, its parameters, and a COMMAND. */
#pragma once

#include "cmd/options.h"
#include "runtime/runtime.h"

struct invocation {
	const char *origin; /* the script's file, or "stdin" */
	struct buffer text;
	VEC(const char *) parameters;
	bool asks_for_help; /* --help among the named parameters */
	struct runtime_options runtime;
};

/* Reads the script and completes options->target. -EINVAL is wrong usage. */
int invocation_read(struct options *options, struct invocation *invocation, struct error *err);
void invocation_free(struct invocation *invocation);
