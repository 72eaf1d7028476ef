/* Takes a thread through the loading of a file, and then raises the file's semaphores. */
#pragma once

#include <pthread.h>

#include "target/site.h"

struct escort;

/* Set the first two. */
struct escorts {
	const struct sites *sites;
	pthread_mutex_t lock;
	VEC(struct escort *) all;
};

/*
 * For a thread that is held in opening the file of `sample`, a site whose semaphore is miscounted.
 * On return the thread may go on: it will stop before it runs the file.
 */
void escorts_add(struct escorts *escorts, pid_t tid, const struct site *sample, bool is_exec);

/* Whether any thread is still on its way. */
bool escorts_are_busy(struct escorts *escorts);
