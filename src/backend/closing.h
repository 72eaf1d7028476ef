/* Closes descriptors that each wait for a grace period of the kernel, many at a time. */
#pragma once

#include <stddef.h>

struct descriptors {
	int *items;
	size_t count, capacity;
};

/* Shows progress when it is slow. Leaves the list empty. */
void close_in_parallel(struct descriptors *fds);
