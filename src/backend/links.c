/*
 * A probe belongs to a file. Multi links and the uprobe PMU plant it in every process that maps
 * the file, and their pid filters know nothing of children and fail when a leader thread exits. So
 * they serve where that harms nobody, and the programs do the filtering; a file that outsiders run
 * too gets tracefs events, which reach only the scope (events.c).
 */
#include "backend/links.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backend/events.h"
#include "backend/heirs.h"
#include "backend/sharing.h"
#include "backend/wide.h"
#include "base/compare.h"

/* Beyond this many, defining a few shared events is quicker than closing one for each tap. */
#define MAX_PMU_TAPS 2

enum route {
	ROUTE_MULTI,
	ROUTE_PMU,
	ROUTE_WIDE_EVENTS,
	ROUTE_NARROW_EVENTS,
};

struct routed_batch {
	enum route route;
	struct batch batch;
};

struct links {
	struct events events;
	struct wide_links wide;
	VEC(struct routed_batch) batches;
	size_t attached_batches;
	struct shared_files files; /* of the groups being loaded */
	pthread_t looker;
	bool watches_exec, is_abandoned;
	bool is_looking, lacks_tracefs, has_told_wide;
};

struct links *links_new(struct kernel *kernel, struct loader *loader, struct scope *scope)
{
	struct links *links = xcalloc(1, sizeof(*links));

	links->events = (struct events){ .kernel = kernel, .loader = loader, .scope = scope };
	return links;
}

static bool has_tracefs(struct links *links)
{
	struct error ignored;

	if (!links->events.definitions.is_open && !links->lacks_tracefs)
		links->lacks_tracefs = definitions_open(&links->events.definitions, &ignored) != 0;
	return !links->lacks_tracefs;
}

static void tell_wide(struct links *links, const struct image *image, const char *reason)
{
	if (!links->has_told_wide)
		notice("every process that maps %s now takes the probes' traps, though only the "
		       "target's hits count: %s",
		       image->path, reason);
	links->has_told_wide = true;
}

static bool can_narrow(struct links *links, const struct image *image)
{
	if (!links->events.scope->pid)
		tell_wide(links, image, "the kernel cannot keep a probe to a cgroup");
	else if (!has_tracefs(links))
		tell_wide(links, image, "keeping them to the target needs tracefs, and so root");
	else
		return true;
	return false;
}

static enum route wide_route(struct links *links, size_t tap_count)
{
	if (kernel_has(links->events.kernel, FEATURE_MULTI_LINKS))
		return ROUTE_MULTI;
	return tap_count > MAX_PMU_TAPS && has_tracefs(links) ? ROUTE_WIDE_EVENTS : ROUTE_PMU;
}

static int compare_taps(const void *left, const void *right)
{
	const struct site *a = ((const struct tap *)left)->site;
	const struct site *b = ((const struct tap *)right)->site;

	if (a->image != b->image)
		return a->image->fd - b->image->fd;
	return COMPARE(a->offset, b->offset);
}

static int load_batch(struct links *links, const struct program *program, struct batch *batch,
		      bool is_narrow, struct error *err)
{
	enum route route = is_narrow ? ROUTE_NARROW_EVENTS : wide_route(links, batch->taps.count);
	int result;

	vec_sort(&batch->taps, compare_taps);
	if (route == ROUTE_WIDE_EVENTS || route == ROUTE_NARROW_EVENTS) {
		result = events_load(&links->events, program, batch, err);
	} else {
		result = loader_load(
			links->events.loader, program,
			route == ROUTE_MULTI ? PROGRAM_MULTI_UPROBE : PROGRAM_PERF_UPROBE, err);
		batch->program = result;
	}
	vec_push(&links->batches, (struct routed_batch){ route, *batch });
	return result < 0 ? result : 0;
}

static int load_group(struct links *links, const struct tap_group *group,
		      struct shared_files *files, struct error *err)
{
	struct batch batches[4] = { 0 }; /* by being narrow, and by being at a trampoline */
	int result = 0;

	vec_for_each(tap, &group->taps) {
		const struct image *image = tap->site->image;
		bool is_narrow = sharing_entry(files, image)->is_shared && can_narrow(links, image);

		vec_push(&batches[2 * is_narrow + tap->site->uses_trampoline].taps, *tap);
	}
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++) {
		if (batches[i].taps.count && !result)
			result = load_batch(links, &group->program, &batches[i], i >= 2, err);
		else
			vec_free(&batches[i].taps);
	}
	return result;
}

static void *find_outsiders(void *context)
{
	struct links *links = context;

	if (scope_is_limited(links->events.scope))
		sharing_mark_outsiders(&links->files, links->events.scope);
	return NULL;
}

static void list_files(struct links *links, const struct tap_group *groups, size_t count)
{
	links->files.count = 0;
	for (size_t i = 0; i < count; i++) {
		vec_for_each(tap, &groups[i].taps)
			sharing_entry(&links->files, tap->site->image);
	}
}

void links_look_ahead(struct links *links, const struct tap_group *groups, size_t count)
{
	list_files(links, groups, count);
	links->is_looking = count && !pthread_create(&links->looker, NULL, find_outsiders, links);
}

static bool finish_looking(struct links *links)
{
	bool was_looking = links->is_looking;

	if (was_looking)
		pthread_join(links->looker, NULL);
	links->is_looking = false;
	return was_looking;
}

int links_load(struct links *links, const struct tap_group *groups, size_t count, struct error *err)
{
	int result = 0;

	if (!finish_looking(links)) {
		list_files(links, groups, count);
		find_outsiders(links);
	}
	for (size_t i = 0; i < count && !result; i++)
		result = load_group(links, &groups[i], &links->files, err);
	return result;
}

/*
 * An older kernel locks a probe while a thread waits in it; a fork that inherits the probe then
 * blocks all attaching. Gates are hit so rarely that there they can be in every process.
 */
int links_load_gates(struct links *links, const struct tap_group *gates, struct error *err)
{
	struct shared_files none = { 0 };
	int result;

	if (kernel_has(links->events.kernel, FEATURE_SEPARATE_CONTEXTS))
		return links_load(links, gates, 1, err);
	result = load_group(links, gates, &none, err);
	vec_free(&none);
	return result;
}

static int widen(struct links *links, enum arming_state state, const char *reason,
		 struct error *err)
{
	const struct image *image = events_find_narrow(&links->events, state);
	int result = image ? events_widen(&links->events, state, err) : 0;

	if (image && !result)
		tell_wide(links, image, reason);
	return result;
}

/* Has the scope tell of what would make the kernel lose inherited events. */
static int watch_heirs(struct links *links, struct error *err)
{
	struct events *events = &links->events;
	int result = 0;

	if (!kernel_has(events->kernel, FEATURE_SEPARATE_CONTEXTS))
		events->scope->state->wants_second_generation = true;
	if (!links->watches_exec)
		result = loader_hook(events->loader, "scope_on_exec", "sched_process_exec", err);
	links->watches_exec = true;
	return result < 0 ? result : 0;
}

static int arm_events(struct links *links, struct error *err)
{
	bool has_narrow = events_find_narrow(&links->events, STATE_PENDING);
	int result = has_narrow ? watch_heirs(links, err) : 0;

	if (!result)
		result = events_arm(&links->events, err);
	if (result == -EMFILE && events_find_narrow(&links->events, STATE_PENDING))
		return widen(
			links, STATE_PENDING,
			"the target has too many threads for the limit on open files (ulimit -n)",
			err);
	return result ? result : links_update(links, err);
}

int links_attach(struct links *links, struct error *err)
{
	int result = 0;

	while (!result && links->attached_batches < links->batches.count) {
		const struct routed_batch *next = &links->batches.items[links->attached_batches++];

		if (next->route == ROUTE_MULTI || next->route == ROUTE_PMU)
			wide_add(&links->wide, &next->batch, next->route == ROUTE_MULTI);
		else
			result = events_define(&links->events, &next->batch,
					       next->route == ROUTE_NARROW_EVENTS, err);
	}
	if (!result)
		result = wide_arm(&links->wide, err);
	return result ? result : arm_events(links, err);
}

int links_withdraw(struct links *links, const struct image *image, struct error *err)
{
	struct descriptors fds = { 0 };

	wide_withdraw(&links->wide, image, &fds);
	close_in_parallel(&fds);
	return events_withdraw(&links->events, image, err);
}

int links_restore(struct links *links, const struct image *image, struct error *err)
{
	wide_restore(&links->wide, image);
	events_restore(&links->events, image);
	return links_attach(links, err);
}

/* In a kernel that swaps inherited events, grandchildren could lose their probes. */
int links_update(struct links *links, struct error *err)
{
	struct scope_state *state = links->events.scope->state;
	int result;

	if (!state->wants_second_generation || !state->has_second_generation)
		return 0;
	result = widen(links, STATE_ARMED, HEIRS_AT_RISK, err);
	state->wants_second_generation = false;
	if (__atomic_exchange_n(&state->second_generation_exits, 0, __ATOMIC_SEQ_CST))
		heirs_tell_early_exit();
	return result;
}

/* The kernel drops the perf events of a process that gains privileges by exec. */
int links_check_exec(struct links *links, pid_t pid, struct error *err)
{
	struct stat program;
	char path[32];
	int result;

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (!events_find_narrow(&links->events, STATE_ARMED) || stat(path, &program) ||
	    (!(program.st_mode & (S_ISUID | S_ISGID)) &&
	     getxattr(path, "security.capability", NULL, 0) <= 0))
		return 0;
	result = widen(links, STATE_ARMED,
		       "the kernel takes them from a process that gains privileges", err);
	notice("process %d ran a privileged program; its first hits may be missing", pid);
	return result;
}

static void release_events(void *events)
{
	events_release(events);
}

/*
 * Closing a link removes its probes at once, and then waits some 100 ms for grace periods that
 * concern only the kernel. Definitions in tracefs can be removed only after that.
 */
static void close_slowly_in_background(struct links *links, struct descriptors *slow)
{
	struct descriptors kept = { 0 };
	pid_t closer;

	/* The next run would have to wait for a tracepoint that has just lost its last hook. */
	vec_for_each(hook, &links->events.loader->hooks)
		vec_push(&kept, *hook);
	definitions_list_descriptors(&links->events.definitions, &kept);
	closer = close_in_background(slow, &kept, release_events, &links->events);
	vec_free(&kept);
	if (closer < 0)
		return;
	definitions_forget(&links->events.definitions);
	wide_await_removal(&links->wide, closer);
}

void links_abandon(struct links *links)
{
	links->is_abandoned = true;
}

void links_free(struct links *links)
{
	struct descriptors slow = { 0 };

	if (!links)
		return;
	finish_looking(links);
	events_disarm(&links->events, &slow);
	wide_withdraw(&links->wide, NULL, &slow);
	if (links->is_abandoned && slow.count)
		close_slowly_in_background(links, &slow);
	close_in_parallel(&slow);
	events_release(&links->events);
	vec_for_each(routed, &links->batches)
		vec_free(&routed->batch.taps);
	vec_free(&links->batches);
	vec_free(&links->wide);
	vec_free(&links->files);
	free(links);
}
