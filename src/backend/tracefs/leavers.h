/* Finds the processes whose events the kernel ended, as their exec changed privileges. */
#pragma once

#include "backend/tracefs/samples.h"
#include "target/process.h"

/* Zeroed is none. */
struct leavers {
	VEC(struct task_record) exits;
};

/* Give it each record. */
void leavers_note(struct leavers *leavers, const struct perf_event_header *record);
/* Once all records up to that time are noted: appends those that still run. */
void leavers_find(struct leavers *leavers, uint64_t until_ns, struct pids *pids);
void leavers_release(struct leavers *leavers);
