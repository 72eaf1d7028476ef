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
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "backend/events.h"
#include "backend/sharing.h"
#include "backend/shield.h"
#include "base/clock.h"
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
	struct events events; /* its descriptors hold the other routes' links too */
	VEC(struct routed_batch) pending;
	VEC(const struct site *) last_sites; /* of each link: the last probe that it removes */
	struct shared_files files;	     /* of the groups being loaded */
	pthread_t looker;
	bool is_narrow, watches_exec;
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

static int load_batch(struct links *links, const struct program *program, struct batch *batch,
		      bool is_narrow, struct error *err)
{
	enum route route = is_narrow ? ROUTE_NARROW_EVENTS : wide_route(links, batch->taps.count);
	int result;

	if (route == ROUTE_WIDE_EVENTS || route == ROUTE_NARROW_EVENTS) {
		result = events_load(&links->events, program, batch, err);
	} else {
		result = loader_load(
			links->events.loader, program,
			route == ROUTE_MULTI ? PROGRAM_MULTI_UPROBE : PROGRAM_PERF_UPROBE, err);
		batch->program = result;
	}
	vec_push(&links->pending, (struct routed_batch){ route, *batch });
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

struct image_path {
	char text[32];
};

static struct image_path path_of(const struct image *image)
{
	struct image_path path;

	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", image->fd);
	return path;
}

/* Taps of one image. Returns the link's descriptor, or -errno. */
static int link_taps(int program, const struct tap *taps, size_t count)
{
	struct image_path path = path_of(taps->site->image);
	uint64_t *numbers = xcalloc(3 * count, sizeof(*numbers));
	struct multi_link link = {
		.path = path.text,
		.offsets = numbers,
		.semaphores = numbers + count,
		.cookies = numbers + 2 * count,
		.count = count,
		.is_return = taps->site->uses_trampoline,
	};
	int fd;

	for (size_t i = 0; i < count; i++) {
		numbers[i] = taps[i].site->offset;
		numbers[count + i] = taps[i].site->semaphore_offset;
		numbers[2 * count + i] = taps[i].cookie;
	}
	fd = kernel_link_multi(program, &link);
	free(numbers);
	return fd;
}

/* The kernel does not say which of a link's probes it refused. */
static const struct site *find_refused(int program, const struct tap *taps, size_t count)
{
	while (count > 1) {
		size_t half = count / 2;
		int fd = link_taps(program, taps, half);

		if (fd >= 0) {
			shielded_close(fd);
			taps += half;
		}
		count = fd >= 0 ? count - half : half;
	}
	return taps->site;
}

static int compare_taps(const void *left, const void *right)
{
	const struct site *a = ((const struct tap *)left)->site;
	const struct site *b = ((const struct tap *)right)->site;

	if (a->image != b->image)
		return a->image->fd - b->image->fd;
	return COMPARE(a->offset, b->offset);
}

static int attach_multi(struct links *links, struct batch *batch, struct error *err)
{
	const struct tap *taps = batch->taps.items, *end = taps + batch->taps.count;

	vec_sort(&batch->taps, compare_taps);
	for (size_t count; taps < end; taps += count) {
		int fd;

		count = 1;
		while (taps + count < end && taps[count].site->image == taps->site->image)
			count++;
		fd = link_taps(batch->program, taps, count);
		if (fd < 0)
			return error_from_attach(err, -fd,
						 find_refused(batch->program, taps, count));
		vec_push(&links->events.fds, fd);
		vec_push(&links->last_sites, taps[count - 1].site);
	}
	return 0;
}

static int attach_pmu(struct links *links, const struct batch *batch, struct error *err)
{
	vec_for_each(tap, &batch->taps) {
		const struct site *site = tap->site;
		struct image_path path = path_of(site->image);
		int fd = kernel_open_uprobe(path.text, site->offset, site->semaphore_offset,
					    site->uses_trampoline);

		if (fd >= 0)
			fd = link_perf_event(fd, batch->program, tap->cookie);
		if (fd < 0)
			return error_from_attach(err, -fd, site);
		vec_push(&links->events.fds, fd);
		vec_push(&links->last_sites, site);
	}
	return 0;
}

static int open_wide(struct events *events, size_t first, struct error *err)
{
	int result = 0;

	for (size_t i = first; i < events->all.count && !result; i++)
		result = events_open_wide(events, &events->all.items[i], err);
	return result;
}

static int attach_wide(struct links *links, struct routed_batch *routed, struct error *err)
{
	size_t first = links->events.all.count;
	int result;

	if (routed->route == ROUTE_MULTI)
		return attach_multi(links, &routed->batch, err);
	if (routed->route == ROUTE_PMU)
		return attach_pmu(links, &routed->batch, err);
	result = events_define(&links->events, &routed->batch, err);
	return result ? result : open_wide(&links->events, first, err);
}

static int open_narrow(struct links *links, size_t first, struct error *err)
{
	struct events *events = &links->events;
	size_t kept = events->fds.count;
	int result;

	if (first == events->all.count)
		return 0;
	if (!kernel_has(events->kernel, FEATURE_SEPARATE_CONTEXTS))
		events->scope->state->wants_second_generation = true;
	if (!links->watches_exec) {
		result = loader_hook(events->loader, "scope_on_exec", "sched_process_exec", err);
		if (result < 0)
			return result;
	}
	links->watches_exec = links->is_narrow = true;
	result = events_open_narrow(events, first, err);
	if (result != -EMFILE)
		return result ? result : links_update(links, err);
	while (events->fds.count > kept)
		shielded_close(events->fds.items[--events->fds.count]);
	for (size_t i = first; i < events->all.count; i++)
		events->all.items[i].is_linked = events->all.items[i].is_narrow = false;
	tell_wide(links, events->all.items[first].site->image,
		  "the target has too many threads for the limit on open files (ulimit -n)");
	return open_wide(events, first, err);
}

int links_attach(struct links *links, struct error *err)
{
	size_t first_narrow;
	int result = 0;

	vec_for_each(routed, &links->pending) {
		if (!result && routed->route != ROUTE_NARROW_EVENTS)
			result = attach_wide(links, routed, err);
	}
	first_narrow = links->events.all.count;
	vec_for_each(routed, &links->pending) {
		if (!result && routed->route == ROUTE_NARROW_EVENTS)
			result = events_define(&links->events, &routed->batch, err);
		vec_free(&routed->batch.taps);
	}
	links->pending.count = 0;
	return result ? result : open_narrow(links, first_narrow, err);
}

static int widen(struct links *links, const char *reason, struct error *err)
{
	int result = 0;

	vec_for_each(event, &links->events.all) {
		if (result || !event->is_narrow)
			continue;
		result = events_open_wide(&links->events, event, err);
		tell_wide(links, event->site->image, reason);
	}
	links->is_narrow = false;
	return result;
}

/* In a kernel that swaps inherited events, grandchildren could lose their probes. */
int links_update(struct links *links, struct error *err)
{
	struct scope_state *state = links->events.scope->state;
	int result;

	if (!state->wants_second_generation || !state->has_second_generation)
		return 0;
	result = widen(links, "this kernel could lose them in the target's grandchildren", err);
	state->wants_second_generation = false;
	if (__atomic_exchange_n(&state->second_generation_exits, 0, __ATOMIC_SEQ_CST))
		notice("a process ended before that change was made, so some hits may be missing");
	return result;
}

/* The kernel drops the perf events of a process that gains privileges by exec. */
int links_check_exec(struct links *links, pid_t pid, struct error *err)
{
	struct stat program;
	char path[32];
	int result;

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (!links->is_narrow || stat(path, &program) ||
	    (!(program.st_mode & (S_ISUID | S_ISGID)) &&
	     getxattr(path, "security.capability", NULL, 0) <= 0))
		return 0;
	result = widen(links, "the kernel takes them from a process that gains privileges", err);
	notice("process %d ran a privileged program; its first hits may be missing", pid);
	return result;
}

/* The kernel plants a probe in any private mapping of its file, so we can watch it go. */
static bool is_planted(const struct site *site)
{
	size_t skipped = site->offset % getpagesize(), size = site->image->arch->nop_size;
	const uint8_t *original = image_bytes(site->image, site->address, size);
	uint8_t *page = mmap(NULL, skipped + size, PROT_READ, MAP_PRIVATE, site->image->fd,
			     (off_t)(site->offset - skipped));
	uint8_t present[8];
	struct iovec to = { present, size }, from = { page + skipped, size };
	bool is_original;

	if (page == MAP_FAILED)
		return true;
	/* Not memcpy(): the file may have been cut. */
	is_original = original && process_vm_readv(getpid(), &to, 1, &from, 1, 0) > 0 &&
		      !memcmp(present, original, size);
	munmap(page, skipped + size);
	return !is_original;
}

/*
 * Closing a link removes its probes at once, and then waits some 100 ms for a grace period that
 * concerns only the kernel. Definitions in tracefs can be removed only after that.
 */
void links_abandon(struct links *links)
{
	pid_t closer;

	if (!links->last_sites.count || links->events.all.count)
		return;
	/* The next run would have to wait for a tracepoint that has just lost its last hook. */
	closer = close_in_background(&links->events.fds, &links->events.loader->hooks);
	while (closer > 0 && links->last_sites.count && !waitpid(closer, NULL, WNOHANG)) {
		if (is_planted(*vec_last(&links->last_sites)))
			clock_sleep(MILLISECOND_NS / 10);
		else
			links->last_sites.count--;
	}
}

void links_free(struct links *links)
{
	if (!links)
		return;
	finish_looking(links);
	vec_free(&links->files);
	close_in_parallel(&links->events.fds);
	events_release(&links->events);
	vec_for_each(routed, &links->pending)
		vec_free(&routed->batch.taps);
	vec_free(&links->pending);
	vec_free(&links->last_sites);
	free(links);
}
