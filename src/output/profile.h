/* Aggregates as weighted call paths, for folded stacks and flame graphs. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "output/event.h"

/* Escaped names cannot hold it, and it sorts before all that they can. */
#define PATH_SEPARATOR '\n'

/* The outermost frame of a stack that ends early, so that it is not taken for a whole one. */
#define INCOMPLETE_FRAME "[incomplete stack]"

struct call_path {
	const char *names; /* the keys, then the frames from the outermost on */
	uint64_t weight;
};

/* Sorted by names, which are distinct. Zeroed is empty. */
struct profile {
	VEC(struct call_path) paths;
	uint64_t total;
	struct arena arena;
};

/* A row weighs its --sum, its time with --latency, and else its count. */
void profile_build(struct profile *profile, const struct aggregate *aggregate);
void profile_free(struct profile *profile);
