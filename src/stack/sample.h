/* Walks a struct stack_sample in user space, whatever machine it is from. */
#pragma once

#include "bpf/stack_maps.h"
#include "stack/catalog.h"

/* A stack as a blob has it: how it ended, then its frames. */
struct stack_words {
	uint64_t words[MAX_STACK_WORDS];
	size_t count;
};

/* False if the bytes are no sample. They may have any alignment. */
bool sample_walk(struct catalog *catalog, const void *bytes, size_t size, struct stack_words *out);
