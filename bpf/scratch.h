/* The routines' way to the maps and constants of their plan. See hit.h. */
#pragma once

#include "bpf/hit.h"
#include "bpf/routine.h"

/* The plan gives these symbols their values, as a linker script would. */
extern char scratch_mask, state_mask, slot_count, slot_size, record_room;
#define CONSTANT(symbol) ((uint64_t)(&(symbol)))

extern char scratch[];
extern char zeroes[];
extern uint64_t state[];

/* The map goes on past the mask for as far as anything reads, so no other check is needed. */
static inline void *in_scratch(uint64_t offset)
{
	return scratch + (offset & CONSTANT(scratch_mask));
}

static inline void count_in_state(uint64_t word)
{
	__sync_fetch_and_add(&state[word & CONSTANT(state_mask)], 1);
}

static inline uint64_t at_most(uint64_t number, uint64_t limit)
{
	KEEP_CHECKS(number);
	if (number > limit)
		number = limit;
	KEEP_CHECKS(number);
	return number;
}

/* A helper's size argument, with bounds that the verifier can see. */
static inline uint64_t movable(uint64_t size)
{
	return at_most(size, MOST_BYTES_MOVED);
}
