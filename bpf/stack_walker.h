/* What the stack routines share among themselves. */
#pragma once

#include "bpf/routine.h"

#define kernel_walker walker
#include "bpf/stack_maps.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

extern const volatile struct stack_config stack_config;
extern struct stack_shared stack_shared;
extern struct bpf_map stack_walkers, stack_files, stack_tables, stack_tokens, stack_ring;

/* A plain load: the verifier checks the offset, which it knows, against the kernel's types. */
#define KERNEL_FIELD(type, object, field) \
	(*(type *)((char *)(object) + stack_config.offsets[field]))

/* The same from an address of which the verifier knows nothing; 0 if it cannot be read. */
ALWAYS_INLINE uint64_t kernel_word(uint64_t object, enum kernel_field field)
{
	uint64_t word;

	bpf_probe_read_kernel(&word, sizeof(word), (char *)object + stack_config.offsets[field]);
	return word;
}

/*
 * What cannot be read is zero. The helper that can fault a page in is the second choice: a hardened
 * kernel checks its destination under a lock, which costs more than the copy.
 */
ALWAYS_INLINE bool read_user(void *to, uint64_t size, uint64_t address)
{
	return !bpf_probe_read_user(to, size, (void *)address) ||
	       !bpf_copy_from_user(to, size, (void *)address);
}

/* x86-64 code may keep saved registers this far below the stack pointer. */
#define RED_ZONE 128

/* How often one hit waits for another thread to finish changing the mappings. */
#define BUSY_RETRIES 256

/* These return an enum walk_end. */
long stack_fill_window(uint64_t slot, uint64_t address);
/* Takes frames for as long as there is nothing special about them. */
long stack_quick_frames(uint64_t slot);
/* Describes the mapping at an address in walker->code. WALK_NOT_CODE if there is none. */
long stack_find_mapping(uint64_t slot, uint64_t address);
/* Sets walker->here. WALK_NOT_CODE leaves any other mapping at the address in walker->code. */
long stack_find_region(uint64_t slot, uint64_t address);
/* Fills walker->sample, but for its tail, from walker->state. */
long stack_take_sample(uint64_t slot, uint64_t is_raw);
long stack_send_sample(uint64_t slot);

/* Whether a Python interpreter is among walker->regions. */
long python_find_interpreter(uint64_t slot);
/* After that, puts the thread's Python frames among walker->words. */
long python_add_frames(uint64_t slot, uint64_t frames);

/* Completes walker->sample and returns its size. */
long stack_close_sample(uint64_t slot);

ALWAYS_INLINE struct walker *walker_of(uint64_t slot)
{
	uint32_t key = slot;

	return bpf_map_lookup_elem(&stack_walkers, &key);
}

ALWAYS_INLINE bool is_here(const struct walker *walker, uint64_t address)
{
	return address >= walker->here.start && address < walker->here.end;
}

/* False if the word is not in the window. */
ALWAYS_INLINE bool window_peek(const struct walker *walker, uint64_t address, uint64_t *value)
{
	uint64_t offset = address - walker->window_start;
	const uint8_t *word = &walker->window[offset % STACK_WINDOW_BYTES];

	if (RARELY(offset >= walker->window_reach))
		return false;
	/* Or clang, seeing that it may be unaligned, loads each byte by itself. */
	KEEP_CHECKS(word);
	*value = *(const uint64_t *)word & walker->word_mask;
	return true;
}

ALWAYS_INLINE enum walk_end window_read(struct walker *walker, uint64_t address, uint64_t *value)
{
	if (address - walker->window_start >= walker->window_reach)
		stack_fill_window(walker->slot, address);
	return window_peek(walker, address, value) ? WALK_GOES_ON : WALK_UNREADABLE;
}

/* For a bpf_loop() callback, which is to try the same again after WALK_BUSY. */
ALWAYS_INLINE long walker_stops(struct walker *walker, uint32_t end)
{
	if (end == WALK_GOES_ON || (end == WALK_BUSY && walker->retries++ < BUSY_RETRIES))
		return 0;
	walker->end = end;
	return 1;
}
