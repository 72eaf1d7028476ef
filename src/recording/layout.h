/*
 * The numbers of the recording format, which sdtrace-recording(5) describes.
 *
 * Each record carries its own check, so a file that is cut anywhere still gives every whole event,
 * and gives it verified. Nothing refers forwards, so both ends stream.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define RECORDING_MAGIC "\x89SDTRACE"
#define RECORDING_MAGIC_SIZE 8
#define RECORDING_MAJOR 1
/* A reader of version 1 would skip the edits, and show no stacks. */
#define RECORDING_MAJOR_WITH_EDITS 2
#define RECORDING_MINOR 1
#define RECORDING_HEADER_SIZE (RECORDING_MAGIC_SIZE + 2)

/* Ends a complete file, so that a damaged length is not taken for a cut. */
#define RECORDING_TRAILER "\x89SDT-END"

#define MAX_RECORD_SIZE (4 << 20)

enum record_kind {
	RECORD_EVENT = 1,
	RECORD_TEXT = 2,
	RECORD_PROBE = 3,
	RECORD_START = 4,
	RECORD_STACK = 5,
	RECORD_FILE = 6,
	RECORD_END = 7,
	RECORD_FUNCTION = 8,
};

enum record_flag {
	START_HAS_STACKS = 1,
	START_HAS_LINES = 2,
	START_HAS_SAMPLES = 4,

	EVENT_HAS_THREAD = 1,
	EVENT_HAS_STACK = 2,
	EVENT_HAS_SAMPLE = 4,
	EVENT_HAS_TASK = 8,
	EVENT_HAS_FRAME = 16,
	EVENT_HAS_EDITS = 32,

	VALUE_KIND_MASK = 0x3f,
	VALUE_IS_TRUNCATED = 0x80,

	ARGUMENT_IS_SIGNED = 1,
	ARGUMENT_IS_FLOAT = 2,

	FRAME_IS_INLINED = 1,
	FRAME_IS_PYTHON = 2,
};

/* With the record's position in it, a record that is missing or out of place is noticed. */
static inline uint32_t record_check(const void *body, size_t size, uint64_t position)
{
	return (uint32_t)(XXH3_64bits(body, size) + position);
}

static inline uint64_t zigzag_encode(uint64_t number)
{
	return number << 1 ^ -(number >> 63);
}

static inline uint64_t zigzag_decode(uint64_t code)
{
	return code >> 1 ^ -(code & 1);
}
