/* Walks a struct stack_sample in user space, whatever machine it is from. */
#pragma once

#include "bpf/stack_maps.h"
#include "stack/catalog.h"

/* A stack as a blob has it: how it ended, then its frames. */
struct stack_words {
	uint64_t words[MAX_STACK_WORDS];
	size_t count;
	uint64_t sps[MAX_STACK_WORDS +
		     2]; /* from sample_walk(): in each word's frame, then the last */
};

/* The frames that a token stands for. */
struct finished_walk {
	size_t count;
	uint32_t frames_left, stride; /* at its start; words for each frame */
	uint64_t *sps;		      /* each a relative_place() */
	uint64_t words[];
};

/* False if the bytes are no sample. They may have any alignment. */
bool sample_walk(struct catalog *catalog, const void *bytes, size_t size, struct stack_words *out);

#define MOST_REMEMBERED_READS 256

/* All that the last walk of a raw sample depended on. Zeroed is ready for use. */
struct walk_memo {
	bool is_whole, used_fp, used_registers;
	struct stack_sample sample;
	struct code_region regions[MAX_CODE_REGIONS];
	struct sampled_word reads[MOST_REMEMBERED_READS];
	size_t read_count;
};

/* As sample_walk(), but leaves `out` as it is if the walk would be the last one again. */
bool sample_walk_again(struct catalog *catalog, const void *bytes, size_t size,
		       struct walk_memo *memo, struct stack_words *out);

/* The id of the code with a perf map among a raw sample's regions, or 0. */
uint32_t sample_generated_id(const struct catalog *catalog, const void *bytes, size_t size);
