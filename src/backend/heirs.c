/*
 * The scheduler may swap the events of tasks that inherited the same ones. A task that then exits
 * takes its relative's event with it, and the kernel removes the probes from that process.
 */
#include "backend/heirs.h"

#include <errno.h>

#define OPENING_PASSES 4

/* Returns how many threads were new. */
static int open_in_new_threads(const struct scope *scope, struct table *seen, thread_opener open,
			       void *context, struct error *err)
{
	struct pids pids = { 0 }, tids = { 0 };
	size_t known = seen->entries.count;
	int result = 0;

	scope_list_processes(scope, &pids);
	vec_for_each(pid, &pids)
		process_list_threads(*pid, &tids);
	for (size_t i = 0; i < tids.count && (!result || result == -ESRCH); i++) {
		struct table_entry *entry = table_intern(seen, &tids.items[i], sizeof(pid_t));

		if (entry->value)
			continue;
		entry->value = seen;
		result = open(context, tids.items[i], err);
	}
	vec_free(&tids);
	vec_free(&pids);
	return result && result != -ESRCH ? result : (int)(seen->entries.count - known);
}

/* A thread that forks before its turn is caught by the next pass. */
int heirs_open(const struct scope *scope, struct table *seen, thread_opener open, void *context,
	       struct error *err)
{
	int result = 1;

	for (int pass = 0; result > 0 && pass < OPENING_PASSES; pass++)
		result = open_in_new_threads(scope, seen, open, context, err);
	return result < 0 ? result : 0;
}

void heirs_inherit(const struct scope *scope, struct perf_event_attr *attr)
{
	attr->inherit = 1;
	attr->inherit_thread = scope->target->no_follow;
}

/* Events that sample their own count are never swapped; one that is not inherited is not cloned. */
int heirs_keep_apart(const struct scope *scope, struct kernel *kernel, pid_t tid)
{
	struct perf_event_attr marker = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
	};

	if (kernel_has(kernel, FEATURE_SEPARATE_CONTEXTS)) {
		heirs_inherit(scope, &marker);
		marker.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	}
	return kernel_open_event(&marker, tid, -1);
}

void heirs_tell_early_exit(void)
{
	notice("a process ended before that change was made, so some hits may be missing");
}
