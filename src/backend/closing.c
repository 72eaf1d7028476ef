#include "backend/closing.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "backend/shield.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/thread.h"

#define MAX_THREADS 32

struct closing {
	const struct descriptors *fds;
	size_t next, closed;
};

static void *close_some(void *context)
{
	struct closing *closing = context;
	size_t i;

	while ((i = __atomic_fetch_add(&closing->next, 1, __ATOMIC_RELAXED)) <
	       closing->fds->count) {
		shielded_close(closing->fds->items[i]);
		__atomic_fetch_add(&closing->closed, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static size_t start_threads(struct closing *closing, pthread_t *threads)
{
	size_t count = 0;

	while (count < MAX_THREADS && count < closing->fds->count &&
	       thread_start(&threads[count], close_some, closing))
		count++;
	return count;
}

void closing_tell_progress(size_t closed, size_t count)
{
	notice("detaching: %zu of %zu links are closed", closed, count);
}

void close_in_parallel(struct descriptors *fds)
{
	struct closing closing = { .fds = fds };
	pthread_t threads[MAX_THREADS];
	size_t count = start_threads(&closing, threads);
	struct timespec report = clock_span(clock_read(CLOCK_REALTIME) + SECOND_NS);

	if (!count)
		close_some(&closing);
	for (size_t i = 0; i < count; i++) {
		while (pthread_timedjoin_np(threads[i], NULL, &report) == ETIMEDOUT) {
			closing_tell_progress(__atomic_load_n(&closing.closed, __ATOMIC_RELAXED),
					      fds->count);
			report.tv_sec += 2;
		}
	}
	vec_free(fds);
}

static void *close_all(void *fds)
{
	close_in_parallel(fds);
	return NULL;
}

void closer_start(struct closer *closer)
{
	closer->is_running = thread_start(&closer->thread, close_all, &closer->fds);
	if (!closer->is_running)
		close_in_parallel(&closer->fds);
}

bool closer_is_done(struct closer *closer)
{
	closer->is_running = closer->is_running && pthread_tryjoin_np(closer->thread, NULL);
	return !closer->is_running;
}

void closer_finish(struct closer *closer)
{
	if (closer->is_running)
		pthread_join(closer->thread, NULL);
	closer->is_running = false;
}

static int compare_descriptors(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

static void close_all_but(const struct descriptors *some, const struct descriptors *more)
{
	struct descriptors spared = { 0 };
	unsigned int first = 0;

	vec_for_each(fd, some)
		vec_push(&spared, *fd);
	vec_for_each(fd, more)
		vec_push(&spared, *fd);
	vec_sort(&spared, compare_descriptors);
	vec_for_each(fd, &spared) {
		if (first < (unsigned int)*fd)
			close_range(first, *fd - 1, 0);
		first = *fd + 1;
	}
	close_range(first, ~0U, 0);
	vec_free(&spared);
}

/* It has nothing else open, so that no reader of sdtrace's output waits for it. */
static void run_closer(struct descriptors *fds, const struct descriptors *kept, const int turn[2])
{
	char byte;

	close(turn[1]);
	while (read(turn[0], &byte, 1) < 0 && errno == EINTR)
		continue;
	close_all_but(fds, kept);
	close_in_parallel(fds);
}

/* Only the last close is slow, so the child waits until ours are done. */
pid_t close_in_background(struct descriptors *fds, const struct descriptors *kept,
			  void (*finish)(void *context), void *context)
{
	int turn[2];
	pid_t child;

	if (pipe2(turn, O_CLOEXEC))
		return -1;
	child = fork();
	if (!child) {
		run_closer(fds, kept, turn);
		finish(context);
		_exit(0);
	}
	while (child > 0 && fds->count)
		close(fds->items[--fds->count]);
	close(turn[0]);
	close(turn[1]);
	return child;
}
