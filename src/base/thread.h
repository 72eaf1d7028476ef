#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A thread with a small stack, which leaves all signals to the others. */
bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
