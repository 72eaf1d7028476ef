/* Closes descriptors that each wait for a grace period of the kernel, many at a time. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct descriptors {
	int *items;
	size_t count, capacity;
};

void closing_tell_progress(size_t closed, size_t count);

/* Shows progress when it is slow. Leaves the list empty. */
void close_in_parallel(struct descriptors *fds);

/*
 * Leaves the closing to a short-lived child, which holds copies of `kept` and then calls `finish`.
 * Returns its pid, or -1 with the list as it was.
 */
pid_t close_in_background(struct descriptors *fds, const struct descriptors *kept,
			  void (*finish)(void *context), void *context);

/* Closes descriptors in a thread, while the run goes on. It must stay in place until it is done. */
struct closer {
	struct descriptors fds;
	pthread_t thread;
	bool is_running;
};

void closer_start(struct closer *closer);
bool closer_is_done(struct closer *closer);
void closer_finish(struct closer *closer);
