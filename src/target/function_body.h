/* All the instructions of one function, and how each of its jumps is to be understood. */
#pragma once

#include "target/code.h"

#define MAX_PARTS 8

struct body {
	struct file_code *code;
	uint64_t entry;
	struct range parts[MAX_PARTS]; /* the first starts at the entry; the others are cold */
	size_t part_count;
	VEC(struct instruction) instructions; /* part by part */

	/* Every byte is an instruction, and every jump inside leads to the start of one. */
	bool is_sound;
	bool falls_through; /* into whatever follows it */
};

enum jump_kind {
	JUMP_INSIDE,
	JUMP_TAIL_CALL,
	JUMP_UNCERTAIN,
};

/* `size` may be 0 for unknown. A body may be read into again; it starts zeroed. */
void body_read(struct body *body, struct file_code *code, uint64_t entry, uint64_t size);
void body_free(struct body *body);

bool body_holds(const struct body *body, uint64_t address);

/* The instruction that starts at the address, or NULL. */
const struct instruction *body_at(const struct body *body, uint64_t address);

/* Whether one of its direct jumps leads into the range. */
bool body_jumps_to(const struct body *body, struct range targets);

/* For one of its own jumps or branches. */
enum jump_kind body_classify(const struct body *body, const struct instruction *jump);

/* Whether a probe can go on one of its instructions. */
bool body_can_trap(const struct body *body, const struct instruction *at);
