/* Has the kernel verify routines for hooks in a thread, beside the programs of the probes. */
#pragma once

#include <pthread.h>

#include "backend/loader.h"

#define PRELOAD_COUNT 2

/* Zeroed is idle. It must stay in place until it is released. */
struct preload {
	const char *routines[PRELOAD_COUNT];
	struct loader side; /* knows the maps that there were at the start */
	pthread_t thread;
	bool is_running;
};

/* Set `routines` first. */
void preload_start(struct preload *preload, const struct loader *loader);

/* As loader_hook(), for the routine with that index. */
int preload_hook(struct preload *preload, size_t index, struct loader *loader,
		 const char *tracepoint, struct error *err);
void preload_release(struct preload *preload);
