/*
 * The kernel reports such an exec as an exit. So it does the end of a leader whose id passes to
 * another thread that execs, but the record of the new name then follows.
 */
#include "backend/tracefs/leavers.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define EXEC_NS (20 * MILLISECOND_NS)

static void forget(struct leavers *leavers, size_t at)
{
	leavers->exits.items[at] = leavers->exits.items[--leavers->exits.count];
}

void leavers_note(struct leavers *leavers, const struct perf_event_header *record)
{
	const struct task_record *task = (const struct task_record *)record;

	if (record->type == PERF_RECORD_EXIT && task->pid == task->tid)
		vec_push(&leavers->exits, *task);
	if (record->type != PERF_RECORD_COMM)
		return;
	for (size_t i = leavers->exits.count; i-- > 0;)
		if (leavers->exits.items[i].tid == ((const struct comm_record *)record)->tid)
			forget(leavers, i);
}

/* A zombie has no program, and a younger process has only its id. */
static bool still_runs(const struct task_record *exit)
{
	uint64_t asleep_ns = clock_read(CLOCK_BOOTTIME) - clock_now() + MILLISECOND_NS;
	char path[32], byte;

	snprintf(path, sizeof(path), "/proc/%u/exe", exit->pid);
	return readlink(path, &byte, 1) > 0 &&
	       process_start_ns((pid_t)exit->pid) <= exit->time_ns + asleep_ns;
}

void leavers_find(struct leavers *leavers, uint64_t until_ns, struct pids *pids)
{
	for (size_t i = leavers->exits.count; i-- > 0;) {
		if (leavers->exits.items[i].time_ns + EXEC_NS > until_ns)
			continue;
		if (still_runs(&leavers->exits.items[i]))
			vec_push(pids, (pid_t)leavers->exits.items[i].pid);
		forget(leavers, i);
	}
}

void leavers_release(struct leavers *leavers)
{
	vec_free(&leavers->exits);
}
