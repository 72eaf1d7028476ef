/*
 * The events are opened with perf_event_open(), and never enabled in an ftrace instance: the kernel
 * then plants the probes only in processes that have such an event, hands the events down to new
 * threads and children, and takes everything out when sdtrace's descriptors close, however it dies.
 *
 * Before separate perf contexts, the scheduler may swap the events of two threads that inherited
 * the same ones, and the exit of one then takes the probes out of the other's process. That cannot
 * happen to the first threads or between them and their children. For later generations the probes
 * are held in every process; hits are still counted only in the target.
 */
#include "backend/tracefs/arming.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "backend/events.h"
#include "backend/sharing.h"
#include "base/clock.h"

#define OPENING_PASSES 4
#define EVERY_PROCESS (-1)
#define ANY_CPU (-1)

static int open_into(struct descriptors *fds, struct perf_event_attr attr, pid_t tid, int cpu)
{
	int fd;

	attr.disabled = 1;
	fd = kernel_open_event(&attr, tid, cpu);
	if (fd >= 0)
		vec_push(fds, fd);
	return fd;
}

/* An event that is open plants its probes, though it is never enabled. */
static struct perf_event_attr planting(const struct arming *arming,
				       const struct record_format *format, pid_t tid)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_TRACEPOINT,
		.config = format->id,
		.inherit = tid != EVERY_PROCESS,
		.inherit_thread = tid != EVERY_PROCESS && arming->target->no_follow,
	};
}

static int open_format(struct arming *arming, const struct record_format *format, pid_t tid)
{
	struct perf_event_attr attr = planting(arming, format, tid);

	if (format->first->site->is_silent)
		return open_into(&arming->others, attr, tid, arming->samples->cpus.items[0].cpu);
	attr.sample_period = 1;
	attr.sample_type = SAMPLE_FIELDS;
	attr.enable_on_exec = !!arming->target->command;
	/* Under -p, the samples must hear of exits to tell repeated hits from new ones. */
	attr.task = arming->safety == PROBES_NEED_WATCHING || arming->target->pid;
	samples_prepare(&attr);
	vec_for_each(cpu, &arming->samples->cpus) {
		int fd = open_into(&arming->samplers, attr, tid, cpu->cpu);

		if (fd < 0)
			return fd;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->fd))
			return -errno;
	}
	return 0;
}

static int explain(int result, const struct record_format *format, struct error *err)
{
	if (result >= 0 || result == -ESRCH)
		return 0;
	if (result == -EMFILE)
		return error_set(err, EMFILE,
				 "the tracefs backend needs an open file for each thread on each "
				 "CPU; raise ulimit -Hn, or use --backend bpf");
	result = error_from_attach(err, -result, format->first->site);
	if (format->site_count == 1)
		return result;
	return error_set(err, -result,
			 "%s\nThe site at fault may be any of %zu that are attached together; "
			 "name fewer probes to find it",
			 err->message, format->site_count);
}

/* Events that sample their own count are never swapped; one that is not inherited is not cloned. */
static int keep_apart(struct arming *arming, pid_t tid)
{
	struct perf_event_attr marker = { .type = PERF_TYPE_SOFTWARE,
					  .config = PERF_COUNT_SW_DUMMY };

	if (kernel_has(&arming->kernel, FEATURE_SEPARATE_CONTEXTS)) {
		marker.inherit = 1;
		marker.inherit_thread = arming->target->no_follow;
		marker.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	}
	return open_into(&arming->others, marker, tid, ANY_CPU);
}

static int open_in_thread(struct arming *arming, pid_t tid, struct error *err)
{
	int result = tid == EVERY_PROCESS ? 0 : keep_apart(arming, tid);

	result = explain(result, arming->formats->all.items, err);
	vec_for_each(format, &arming->formats->all)
		if (!result)
			result = explain(open_format(arming, format, tid), format, err);
	return result;
}

static void list_threads(const struct arming *arming, struct pids *tids)
{
	struct pids pids = { 0 };

	if (arming->target->command || arming->target->no_follow)
		vec_push(&pids, arming->pid);
	else
		process_list_tree(arming->pid, &pids);
	vec_for_each(pid, &pids)
		if (*pid != getpid())
			process_list_threads(*pid, tids);
	vec_free(&pids);
}

/* Returns how many threads were new. */
static int open_in_new_threads(struct arming *arming, struct error *err)
{
	size_t known = arming->first_threads.entries.count;
	struct pids tids = { 0 };
	int result = 0;

	list_threads(arming, &tids);
	for (size_t i = 0; i < tids.count && !result; i++) {
		struct table_entry *entry =
			table_intern(&arming->first_threads, &tids.items[i], sizeof(pid_t));

		if (!entry->value)
			result = open_in_thread(arming, tids.items[i], err);
		entry->value = arming;
	}
	vec_free(&tids);
	return result ? result : (int)(arming->first_threads.entries.count - known);
}

static int hold_everywhere(struct arming *arming, struct error *err)
{
	int cpu = arming->samples->cpus.items[0].cpu, result = 0;

	arming->safety = PROBES_ARE_SAFE;
	vec_for_each(format, &arming->formats->all) {
		struct perf_event_attr attr = planting(arming, format, EVERY_PROCESS);

		if (!result)
			result = explain(open_into(&arming->others, attr, EVERY_PROCESS, cpu),
					 format, err);
	}
	return result;
}

static bool outsiders_run_the_files(const struct arming *arming)
{
	struct scope scope = { .target = arming->target, .pid = arming->pid };
	struct shared_files files = { 0 };
	bool is_shared = false;

	vec_for_each(fetch, &arming->formats->sites)
		sharing_entry(&files, fetch->site->image);
	sharing_mark_outsiders(&files, &scope);
	vec_for_each(file, &files)
		is_shared |= file->is_shared;
	vec_free(&files);
	return is_shared;
}

static void switch_all(const struct arming *arming, unsigned long request)
{
	/* Twice, since a thread that is being born copies the state that its parent had before. */
	for (int pass = 0; pass < 2; pass++)
		vec_for_each(fd, &arming->samplers)
			ioctl(*fd, request, 0);
}

/* A thread that forks before its turn is caught by the next pass. */
static int open_in_target(struct arming *arming, struct error *err)
{
	int result = 0;

	if (!kernel_has(&arming->kernel, FEATURE_SEPARATE_CONTEXTS)) {
		arming->safety = PROBES_NEED_WATCHING;
		if (!outsiders_run_the_files(arming))
			result = hold_everywhere(arming, err);
	}
	for (int pass = 0; !result && pass < OPENING_PASSES; pass++) {
		int added = open_in_new_threads(arming, err);

		if (added <= 0)
			return added;
	}
	return result;
}

int arming_start(struct arming *arming, struct error *err)
{
	int result = arming->pid ? open_in_target(arming, err)
				 : open_in_thread(arming, EVERY_PROCESS, err);

	if (!result && !arming->target->command)
		switch_all(arming, PERF_EVENT_IOC_ENABLE);
	return result;
}

static bool is_first_thread(const struct arming *arming, pid_t tid)
{
	return table_get(&arming->first_threads, &tid, sizeof(tid));
}

void arming_note_task(struct arming *arming, const struct task_record *record)
{
	bool is_followed = !arming->target->no_follow || record->pid == record->parent_pid;

	if (record->header.type == PERF_RECORD_EXIT)
		arming->has_risky_exit |= arming->safety == PROBES_ARE_AT_RISK ||
					  record->time_ns <= arming->risk_ended_ns;
	else if (arming->safety == PROBES_NEED_WATCHING && is_followed &&
		 !is_first_thread(arming, (pid_t)record->parent_tid))
		arming->safety = PROBES_ARE_AT_RISK;
}

int arming_update(struct arming *arming, struct error *err)
{
	int result = 0;

	if (arming->safety == PROBES_ARE_AT_RISK) {
		notice("every process that maps the probed files now takes the traps, though only "
		       "the target's hits count: this kernel could lose the probes in the target's "
		       "grandchildren");
		result = hold_everywhere(arming, err);
		arming->risk_ended_ns = clock_now();
	}
	if (arming->has_risky_exit) {
		notice("a process ended before that change was made, so some hits may be missing");
		arming->has_risky_exit = false;
		arming->risk_ended_ns = 0;
	}
	return result;
}

/* An event hangs up when its thread and all that inherited it have exited. */
bool arming_has_threads(const struct arming *arming)
{
	vec_for_each(fd, &arming->samplers) {
		struct pollfd event = { .fd = *fd };

		if (poll(&event, 1, 0) <= 0)
			return true;
	}
	return false;
}

void arming_stop(struct arming *arming)
{
	switch_all(arming, PERF_EVENT_IOC_DISABLE);
}

uint64_t arming_count_hits(const struct arming *arming)
{
	uint64_t total = 0, count;

	vec_for_each(fd, &arming->samplers)
		if (read(*fd, &count, sizeof(count)) == sizeof(count))
			total += count;
	return total;
}

void arming_release(struct arming *arming)
{
	vec_for_each(fd, &arming->samplers)
		vec_push(&arming->others, *fd);
	vec_free(&arming->samplers);
	close_in_parallel(&arming->others);
	table_free(&arming->first_threads);
	kernel_release(&arming->kernel);
}
