/* The results of --test and --bench. What a trial prints is shown only if it fails. */
#pragma once

#include "base/buffer.h"
#include "codegen/results.h"

struct trials {
	VEC(struct trial {
		const char *name;
		bool has_failed; /* a benchmark has if it never told its time */
		int64_t nanoseconds;
	}) list;
	bool is_running, has_error;
	struct buffer output; /* of the one that is running */
	size_t failed;
	bool are_benchmarks;
};

/* Takes ACTION_TRIAL_BEGIN and the two ends. */
void trials_take(struct trials *trials, const struct action_record *record, struct buffer *out);
/* Moves what the running trial has printed out of `out`. */
void trials_withhold(struct trials *trials, struct buffer *out);
void trials_print(struct trials *trials, bool is_json, struct buffer *out);
void trials_free(struct trials *trials);
