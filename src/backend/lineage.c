/*
 * Narrow probes reach a task through the perf events that it inherits. Three things are in the way,
 * and for each a thread is held just before it starts a task or runs exec, at a gate in its C
 * library:
 *
 *  - An older kernel swaps inherited events between relatives (heirs.c). A task that has events of
 *    its own is safe, and so are its children. So each is given some before its first child.
 *  - An exec that changes privileges drops what was inherited. Events of its own keep the probes in
 *    that task, and before its next child it is given new ones to hand down.
 *  - Tracefs takes time that grows with the square of the sites. A COMMAND with many starts solo,
 *    on links for its pid alone, and gets the events only if it comes to a gate.
 *
 * The scope's hooks tell of a task that passed no gate. The probes are then planted everywhere, or
 * the solo start is ended, and the user hears if hits may have been missed.
 */
#include "backend/lineage.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backend/heirs.h"
#include "base/clock.h"
#include "base/cstring.h"

/* How long a stalled sdtrace may keep a process that it did not start. */
#define RUNNING_TARGET_TIMEOUT_NS (200 * MILLISECOND_NS)

#define PRIVILEGE_DROPS "the kernel takes them from a process that changes privileges by exec"

static bool is_privileged(const struct image *image)
{
	struct stat status;

	return (!fstat(image->fd, &status) && status.st_mode & (S_ISUID | S_ISGID)) ||
	       fgetxattr(image->fd, "security.capability", NULL, 0) > 0;
}

/* Root seldom runs a program that changes privileges, so its execs are spared the gates. */
static bool may_change_privileges(const struct lineage *lineage)
{
	const struct target_options *target = lineage->scope->target;
	struct images images = { 0 };
	struct pids pids = { 0 };
	bool may = target->user;

	if (target->command)
		target_list_files(lineage->target, &images);
	vec_for_each(image, &images)
		may |= is_privileged(*image);
	scope_list_processes(lineage->scope, &pids);
	vec_for_each(pid, &pids) {
		struct stat folder;
		char path[32];

		snprintf(path, sizeof(path), "/proc/%d", *pid);
		may |= !stat(path, &folder) && folder.st_uid;
	}
	vec_free(&images);
	vec_free(&pids);
	return may;
}

/* Reading code is slow, and the others nearly always leave these calls to the C library. */
static bool makes_system_calls(struct image *image)
{
	const struct dynamic_info *info = image_dynamic(image);

	return !info->needed.count || (info->soname && has_prefix(info->soname, "libc.so"));
}

/* Returns how many it found. */
static int add_gates(struct lineage *lineage, enum syscall_kind kind, bool in_all_files,
		     struct error *err)
{
	struct images images = { 0 };
	int result = 0, found = 0;

	target_list_files(lineage->target, &images);
	vec_for_each(image, &images) {
		struct syscall_sites sites = { 0 };
		struct error ignored;

		/* By now the file may have other code at those offsets. */
		if (arch_is_attachable((*image)->arch) &&
		    !image_check_unchanged(*image, &ignored) &&
		    (in_all_files || makes_system_calls(*image)))
			syscall_sites_find(*image, kind, &sites);
		vec_for_each(site, &sites)
			gates_add(lineage->gates,
				  kind == SYSCALL_BIRTH ? GATE_BIRTH : GATE_NEW_PROGRAM, *image,
				  site->address, kind == SYSCALL_BIRTH ? "clone" : "execve");
		if (sites.count && !result)
			result = loop_guard_file(lineage->gates->loop, *image, false, err);
		found += (int)sites.count;
		vec_free(&sites);
	}
	vec_free(&images);
	return result ? result : found;
}

static int add_birth_gates(struct lineage *lineage, struct error *err)
{
	int result = lineage->has_birth_gates ? 0 : add_gates(lineage, SYSCALL_BIRTH, false, err);

	lineage->has_birth_gates = true;
	return result < 0 ? result : 0;
}

static int add_all_gates(struct lineage *lineage, struct error *err)
{
	int result = lineage->has_exec_gates ? 0 : add_gates(lineage, SYSCALL_EXEC, false, err);

	lineage->has_exec_gates = true;
	return result < 0 ? result : add_birth_gates(lineage, err);
}

static int load_gates(struct lineage *lineage, struct error *err)
{
	int result = gates_load(lineage->gates, err);

	if (lineage->gates->state)
		lineage->gates->state->lineage_timeout_ns = lineage->scope->target->command
								    ? GATE_TIMEOUT_NS
								    : RUNNING_TARGET_TIMEOUT_NS;
	return result;
}

/*
 * A gate is no place to stay for seconds, and links cannot be closed while a thread is in one. So
 * the COMMAND, which is our child, waits in a stop of ptrace: that too ends if sdtrace is killed.
 */
static bool ask_to_park(pid_t pid)
{
	if (ptrace(PTRACE_SEIZE, pid, 0, 0))
		return false;
	ptrace(PTRACE_INTERRUPT, pid, 0, 0);
	return true;
}

/* Returns the signal that it stopped for instead, which it must still get, or 0. */
static int await_parking(pid_t pid)
{
	siginfo_t stop = { 0 };

	while (waitid(P_PID, pid, &stop, WSTOPPED | WEXITED | WNOWAIT) && errno == EINTR)
		continue;
	return stop.si_code == CLD_TRAPPED && stop.si_status < NSIG ? stop.si_status : 0;
}

static void unpark(pid_t pid, int signal_number)
{
	ptrace(PTRACE_DETACH, pid, 0, (void *)(uintptr_t)signal_number);
}

static bool can_park(pid_t pid)
{
	if (!ask_to_park(pid))
		return false;
	unpark(pid, await_parking(pid));
	return true;
}

static int start_solo(struct lineage *lineage, struct error *err)
{
	int found = add_gates(lineage, SYSCALL_BIRTH, true, err);

	lineage->has_birth_gates = true;
	if (found <= 0)
		return found;
	lineage->scope->state->is_solo = true;
	links_start_solo(lineage->gates->links);
	return add_all_gates(lineage, err);
}

int lineage_prepare(struct lineage *lineage, struct error *err)
{
	int result = 0;

	if (!links_count_new_narrow(lineage->gates->links) || lineage->scope->target->no_follow)
		return 0;
	if (links_may_start_solo(lineage->gates->links) && can_park(lineage->scope->pid))
		result = start_solo(lineage, err);
	else if (may_change_privileges(lineage))
		result = add_all_gates(lineage, err);
	else if (!kernel_has(lineage->gates->kernel, FEATURE_SEPARATE_CONTEXTS))
		result = add_birth_gates(lineage, err);
	return result ?: load_gates(lineage, err);
}

int lineage_serve(struct lineage *lineage, const struct arrival *arrival, struct error *err)
{
	struct scope_state *state = lineage->scope->state;

	if (!state->is_solo)
		return links_settle(lineage->gates->links, arrival->tid, arrival->is_disinherited,
				    err);
	if (!lineage->is_parking && !state->living)
		lineage->is_parking = ask_to_park(lineage->scope->pid);
	if (!lineage->is_parking)
		__atomic_fetch_or(&state->news, NEWS_ESCAPE, __ATOMIC_SEQ_CST);
	return 0;
}

static int end_solo(struct lineage *lineage, bool has_escaped, struct error *err)
{
	pid_t pid = lineage->scope->pid;
	int signal_number = lineage->is_parking ? await_parking(pid) : 0;
	int result = links_end_solo(lineage->gates->links, err);

	lineage->scope->state->is_solo = false;
	if (lineage->is_parking)
		unpark(pid, signal_number);
	lineage->is_parking = false;
	if (has_escaped)
		notice("process %d could not be held before it started a task or a program, so "
		       "some hits may be missing or repeated",
		       pid);
	return result;
}

static int widen_for_heirs(struct lineage *lineage, struct error *err)
{
	struct scope_state *state = lineage->scope->state;
	int result = links_widen(lineage->gates->links, HEIRS_AT_RISK, err);

	state->wants_second_generation = state->has_second_generation = false;
	if (__atomic_exchange_n(&state->second_generation_exits, 0, __ATOMIC_SEQ_CST))
		heirs_tell_early_exit();
	return result;
}

static int widen_for_privileges(struct lineage *lineage, struct error *err)
{
	int result = links_widen(lineage->gates->links, PRIVILEGE_DROPS, err);

	notice("process %u ran a privileged program; its first hits, or its children's, may be "
	       "missing",
	       lineage->scope->state->privileged_pid);
	return result;
}

int lineage_update(struct lineage *lineage, struct error *err)
{
	struct scope_state *state = lineage->scope->state;
	uint32_t news = __atomic_exchange_n(&state->news, 0, __ATOMIC_SEQ_CST);
	int result = 0;

	if (state->is_solo && (lineage->is_parking || news & NEWS_ESCAPE))
		result = end_solo(lineage, news & NEWS_ESCAPE, err);
	if (!result && state->has_second_generation)
		result = widen_for_heirs(lineage, err);
	if (!result && state->is_narrow && news & NEWS_DROP)
		result = widen_for_privileges(lineage, err);
	if (result || !state->is_narrow || !(news & NEWS_PRIVILEGES) || lineage->has_exec_gates ||
	    lineage->scope->target->no_follow)
		return result;
	return add_all_gates(lineage, err)
		       ?: load_gates(lineage, err) ?: links_attach(lineage->gates->links, err);
}
