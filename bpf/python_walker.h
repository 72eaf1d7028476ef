/* What the Python routines share among themselves. */
#pragma once

#include "bpf/stack_walker.h"

#include "bpf/python.h"

extern struct python_shared python_shared;
extern struct bpf_map python_walkers, python_codes;

/* Sets python->frame, and reads its cframe. False if the thread runs no Python code. */
long python_find_thread(uint64_t slot);
/* The id of the code object at that address, or 0. */
long python_code_id(uint64_t slot, uint64_t address);

/* Old verifiers check a global function even if nothing calls it. This makes them stop early. */
ALWAYS_INLINE struct python_walker *python_of(uint64_t slot)
{
	uint32_t key = slot;

	return stack_config.with_python ? bpf_map_lookup_elem(&python_walkers, &key) : NULL;
}

/* Or clang, seeing that it may be unaligned, loads each byte by itself. */
#define FIELD_AT(type, bytes, offset)                  \
	({                                             \
		const uint8_t *at_ = &(bytes)[offset]; \
		KEEP_CHECKS(at_);                      \
		*(const type *)at_;                    \
	})

#define OBJECT_FIELD(type, python, field) FIELD_AT(type, (python)->object, (python)->layout.field)

ALWAYS_INLINE bool read_object(struct python_walker *python, uint64_t address, uint8_t size)
{
	return read_user(python->object, size, address);
}

ALWAYS_INLINE uint64_t read_pointer(struct python_walker *python, uint64_t address)
{
	read_object(python, address, sizeof(uint64_t));
	return *(uint64_t *)python->object;
}

ALWAYS_INLINE void read_cframe(struct python_walker *python, uint64_t address)
{
	read_object(python, address, python->layout.cframe_previous + sizeof(uint64_t));
	python->outer_cframe = address;
	python->next_cframe = OBJECT_FIELD(uint64_t, python, cframe_previous);
	python->outer_frame = OBJECT_FIELD(uint64_t, python, cframe_frame);
}

ALWAYS_INLINE uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}
