/* The user-space half of a running script: carries out its actions and prints its maps. */
#pragma once

#include "backend/tracer.h"
#include "output/writer.h"

struct runtime_options {
	bool is_json;
	bool is_quiet;	     /* -q */
	bool hides_warnings; /* --no-warnings */
	bool holds_output;   /* -B full */
	uint64_t line_limit; /* -n, or 0 */
};

struct runtime;

/* Borrows everything. The stacks may be NULL if the script takes none. */
struct runtime *runtime_new(const struct runtime_options *options, const struct script *script,
			    struct results *results, struct stacks *stacks, struct writer *writer);
void runtime_free(struct runtime *runtime);

/* After more sites were bound and checked. */
void runtime_update(struct runtime *runtime);

/* The callbacks of a tracer_client whose context is a runtime. */
int runtime_attached(void *context, size_t sites, struct error *err);
int runtime_action(void *context, const struct action_record *record, struct error *err);
int runtime_flush(void *context, struct error *err);
int runtime_tick(void *context, struct error *err);
int runtime_finished(void *context, struct error *err);

bool runtime_has_failed_tests(const struct runtime *runtime);
