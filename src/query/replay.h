/* Answers a query from a recording, as live.h does from the kernel. */
#pragma once

#include "query/query.h"
#include "recording/reader.h"

struct replay_options {
	const struct query *query;
	const char *const *probes; /* which of the recorded ones count; none: all */
	size_t probe_count;
	uint64_t interval_ns; /* of recorded time, or 0 */
};

struct replay;

/* -EINVAL for a query that does not fit the recording. Free the replay either way. */
int replay_new(const struct replay_options *options, struct reader *reader, struct replay **replay,
	       struct error *err);
void replay_free(struct replay *replay);

/* Feeds the sink and finishes it, with all that came before a failure too. */
int replay_run(struct replay *replay, struct sink *sink, struct error *err);
