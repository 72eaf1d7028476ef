/*
 * fanotify holds a thread that opens one of the files, and one of the target gets an escort.
 *
 * A process of its own does this, so that nobody waits for an sdtrace that is stopped or stalled.
 * It shares sdtrace's descriptors. If sdtrace is killed the probes therefore stay in until each
 * load that has begun is finished, which is when the kernel can take their counts back.
 */
#include "backend/tracefs/doorman.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/semaphores.h"
#include "backend/tracefs/escort.h"
#include "base/clock.h"

#define MOST_GENERATIONS 1024
#define FINISHING_NS (2 * SECOND_NS)

/* Bits, each sent once. */
enum order {
	ORDER_QUIT = 1,
	ORDER_SERVE_ALL = 2,
};

struct post {
	const struct doorman *doorman;
	struct escorts escorts;
	pid_t root;	       /* of the target's tree, or 0 */
	struct pids guardians; /* its ancestors, one of which gets its orphans */
	uint64_t start_ns;
};

static bool is_in_target(const struct post *post, pid_t tid)
{
	char path[64];

	for (int i = 0; post->root && i < MOST_GENERATIONS; i++) {
		pid_t parent = process_parent(tid);

		snprintf(path, sizeof(path), "/proc/%d/task/%d", post->root, tid);
		if (parent == post->root || !access(path, F_OK))
			return true;
		if (!parent || pids_contain(&post->guardians, parent))
			return parent && process_start_ns(tid) >= post->start_ns;
		tid = parent;
	}
	return !post->root;
}

static void admit(struct post *post, const struct fanotify_event_metadata *event)
{
	struct fanotify_response answer = { .fd = event->fd, .response = FAN_ALLOW };
	struct stat file;

	if (event->pid > 0 && !fstat(event->fd, &file) && is_in_target(post, event->pid)) {
		vec_for_each(sample, &post->doorman->samples)
			if ((*sample)->image->inode == file.st_ino)
				escorts_add(&post->escorts, event->pid, *sample,
					    event->mask & FAN_OPEN_EXEC_PERM);
	}
	if (write(post->doorman->notices, &answer, sizeof(answer)) < 0 && errno != ENOENT)
		notice("cannot let process %d open a probed file: %s", event->pid, strerror(errno));
	close(event->fd);
}

static void admit_waiting(struct post *post)
{
	struct fanotify_event_metadata event;

	if (read(post->doorman->notices, &event, sizeof(event)) == sizeof(event) && event.fd >= 0)
		admit(post, &event);
}

static __attribute__((noreturn)) void serve(struct post *post)
{
	const struct doorman *doorman = post->doorman;
	struct pollfd fds[] = {
		{ .fd = doorman->notices, .events = POLLIN },
		{ .fd = doorman->orders, .events = POLLIN },
		{ .fd = doorman->parent, .events = POLLIN },
	};
	uint64_t deadline, orders = 0;

	while (!(orders & ORDER_QUIT) && !fds[2].revents) {
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
			eventfd_read(doorman->orders, &orders);
		if (orders & ORDER_SERVE_ALL)
			post->root = 0;
		admit_waiting(post);
	}
	deadline = clock_now() + FINISHING_NS;
	while (escorts_are_busy(&post->escorts) && clock_now() < deadline)
		if (poll(fds, 1, 1) > 0)
			admit_waiting(post);
	if (fds[2].revents) {
		close_range(doorman->notices + 1, ~0U, 0);
		close_range(0, doorman->notices - 1, 0);
	}
	_exit(0);
}

/* glibc's start files leave this note, and other C libraries do not protect a static program. */
static bool stays_shadowed(const struct site *site)
{
	const struct dynamic_info *dynamic = image_dynamic(site->image);
	GElf_Shdr header;

	return site->semaphore_is_shadowed && dynamic->is_program && !dynamic->interpreter &&
	       !section_find(site->image->elf, ".note.ABI-tag", &header);
}

/* Processes that have the files loaded already need no doorman. */
static int go_without(const struct doorman *doorman, int code, struct error *err)
{
	vec_for_each(sample, &doorman->samples) {
		if (!(*sample)->semaphore_is_shadowed)
			continue;
		error_set(
			err, code,
			"the guarded probes of %s cannot fire in a process that loads it from now "
			"on: lld linked it, and sdtrace cannot use fanotify to raise its "
			"semaphores (%s); run sdtrace as root, or use --backend bpf",
			(*sample)->image->path, strerror(code));
		if (doorman->scope->target->command)
			return -code;
		notice("%s", err->message);
	}
	return 0;
}

static void choose_sample(struct doorman *doorman, struct site *site)
{
	vec_for_each(sample, &doorman->samples) {
		if ((*sample)->image != site->image)
			continue;
		if (site->semaphore_is_shadowed)
			*sample = site;
		return;
	}
	vec_push(&doorman->samples, site);
}

int doorman_prepare(struct doorman *doorman, struct error *err)
{
	vec_for_each(site, doorman->sites) {
		if (stays_shadowed(*site))
			return error_set(
				err, ENOTSUP,
				"the kernel cannot raise the semaphore of %s, as lld linked "
				"%s statically and without glibc; link it with -z norelro",
				(*site)->label, (*site)->image->path);
		if (semaphore_is_miscounted(*site))
			choose_sample(doorman, *site);
	}
	if (!doorman->samples.count)
		return 0;
	doorman->notices = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK |
						 FAN_REPORT_TID | FAN_UNLIMITED_QUEUE,
					 O_RDONLY | O_CLOEXEC);
	if (doorman->notices < 0)
		return go_without(doorman, errno, err);
	doorman->is_open = true;
	doorman->orders = eventfd(0, EFD_CLOEXEC);
	doorman->parent = (int)syscall(SYS_pidfd_open, getpid(), 0);
	if (doorman->orders < 0 || doorman->parent < 0)
		return error_from_kernel(err, errno, "cannot watch the probed files");
	return 0;
}

/* It sends no SIGCHLD, so it is not taken for a part of the COMMAND. */
static int start_process(struct doorman *doorman)
{
	struct post post = {
		.doorman = doorman,
		.escorts = { .sites = doorman->sites, .lock = PTHREAD_MUTEX_INITIALIZER },
		.root = doorman->scope->target->command ? getpid() : doorman->scope->pid,
		.start_ns = process_start_ns(getpid()),
	};
	long child = syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
	sigset_t all;

	if (child) {
		doorman->pid = child < 0 ? 0 : (pid_t)child;
		return child < 0 ? errno : 0;
	}
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	setpgid(0, 0);
	if (!doorman->scope->target->command)
		for (pid_t pid = post.root; pid && (pid = process_parent(pid));)
			vec_push(&post.guardians, pid);
	pids_sort(&post.guardians);
	serve(&post);
}

int doorman_start(struct doorman *doorman, struct error *err)
{
	int code = doorman->is_open ? start_process(doorman) : 0;

	vec_for_each(sample, &doorman->samples)
		if (doorman->pid && !code &&
		    fanotify_mark(doorman->notices, FAN_MARK_ADD,
				  FAN_OPEN_PERM | FAN_OPEN_EXEC_PERM, (*sample)->image->fd, NULL))
			code = errno;
	return code ? go_without(doorman, code, err) : 0;
}

int doorman_update(struct doorman *doorman, bool probes_are_everywhere, struct error *err)
{
	if (doorman->pid && probes_are_everywhere && !doorman->serves_all)
		doorman->serves_all = !eventfd_write(doorman->orders, ORDER_SERVE_ALL);
	if (!doorman->pid || waitpid(doorman->pid, NULL, WNOHANG | __WCLONE) <= 0)
		return 0;
	doorman->pid = 0;
	doorman_release(doorman);
	return error_set(err, ECHILD, "sdtrace's process that raises semaphores was killed");
}

void doorman_stop(struct doorman *doorman)
{
	if (!doorman->pid)
		return;
	eventfd_write(doorman->orders, ORDER_QUIT);
	while (waitpid(doorman->pid, NULL, __WCLONE) < 0 && errno == EINTR)
		continue;
	doorman->pid = 0;
}

void doorman_release(struct doorman *doorman)
{
	if (doorman->is_open) {
		close(doorman->notices);
		close(doorman->orders);
		close(doorman->parent);
	}
	doorman->is_open = false;
	vec_free(&doorman->samples);
}
