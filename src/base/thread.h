#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Whether it started. The thread gets no signals, which the main one may be waiting for. */
static inline bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
	sigset_t all, before;
	bool started;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	started = !pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return started;
}
