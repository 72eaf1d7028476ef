/*
 * Python frames, as the kernel and user space both know them.
 *
 * After the native walk, the kernel follows the thread's chain of CPython frames. Each call of the
 * interpreter's loop runs one group of them, and keeps a structure on the C stack. Its address is
 * the group's place: the group goes just inside the native frame that holds that address.
 *
 * A Python frame is one word: a code id and an instruction. An id stands for the contents of a code
 * object (name, file and line table), which are sent to user space once, whatever process has them.
 */
#pragma once

#include "bpf/stack_maps.h"

/* Offsets in CPython's structures. Those that a version lacks are 0. */
struct python_layout {
	uint16_t runtime_interpreters, interpreter_next, interpreter_threads;
	uint8_t minor;
	uint8_t thread_next, thread_frame, thread_cframe, thread_tracing;
	uint8_t thread_id; /* the last that is read of a thread */
	uint8_t cframe_frame, cframe_previous;
	uint8_t frame_previous, frame_code, frame_function, frame_instruction, frame_depth;
	uint8_t frame_owner; /* f_state in 3.10 */
	uint8_t frame_size;
	uint8_t code_name, code_file, code_lines, code_first_line, code_first_traceable;
	uint8_t code_size; /* where the instructions start, from 3.11 */
	/* A number that is never given out twice, and a pointer. In 3.11 only functions have one.
	 */
	uint8_t stamp_version, stamp_pointer, stamp_size;
	uint8_t ascii_data, compact_data;
};

/* What is the same in every version. */
enum {
	PYTHON_THREAD_PREVIOUS = 0,
	PYTHON_THREAD_INTERPRETER = 16,
	PYTHON_OBJECT_LENGTH = 16,
	PYTHON_BYTES_DATA = 32,
	PYTHON_STRING_STATE = 32,
	PYTHON_STRING_KIND_SHIFT = 2,
	PYTHON_STRING_IS_COMPACT = 1 << 5,
	PYTHON_STRING_IS_ASCII = 1 << 6,
	PYTHON_OWNED_BY_GENERATOR = 1,
	PYTHON_OWNED_BY_LOOP = 3, /* this and above, from 3.12 */
	PYTHON_FRAME_EXECUTING = 0,
	PYTHON_REFERENCE_TAGS = 3,
};

struct python_interpreter {
	uint64_t loop_offset;	    /* of _PyEval_EvalFrameDefault in the file */
	uint64_t runtime_from_loop; /* the distance to _PyRuntime in memory */
	struct python_layout layout;
};

#define PYTHON_INTERPRETER_COUNT 256
#define PYTHON_CODE_COUNT (1 << 17)
#define PYTHON_THREAD_CACHE_BITS 10
#define PYTHON_STAMP_CACHE_BITS 14

/* "python_shared", which user space maps into its memory. */
struct python_shared {
	uint64_t interpreter_count, last_code_id;
	uint8_t interpreter_of[FRAME_ID_COUNT]; /* by a file's id; 0 for none */
	struct python_interpreter interpreters[PYTHON_INTERPRETER_COUNT];
	/* Entries are single words, which cannot tear. */
	uint64_t thread_cache[1 << PYTHON_THREAD_CACHE_BITS];
	uint64_t stamp_cache[1 << PYTHON_STAMP_CACHE_BITS];
};

/* A word has the code's id, which is 0 if it is unknown, and the instruction's index plus one. */
#define PYTHON_FIELD_BITS 24
#define PYTHON_FIELD_MASK ((1U << PYTHON_FIELD_BITS) - 1)
#define PYTHON_IN_GENERATOR (1ULL << 63)

enum python_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_PART_COUNT,
};

#define PYTHON_NAME_BYTES 4096
#define PYTHON_LINES_BYTES 65536
#define PYTHON_PART_SLACK 512 /* for an object's header, and for padding */
#define PYTHON_LAST_PART (2 * (PYTHON_NAME_BYTES + PYTHON_PART_SLACK))

/* Sent through "stack_ring" before its id is first used. */
struct python_code_record {
	uint64_t type;
	uint32_t id, minor;
	int32_t first_line, first_traceable;
	struct python_text {
		uint32_t start, size; /* in `bytes` */
		uint32_t width;	      /* of a character */
	} parts[PYTHON_PART_COUNT];
	uint32_t size;
	uint8_t bytes[PYTHON_LAST_PART + PYTHON_LINES_BYTES + PYTHON_PART_SLACK];
};

/* Each group is a FRAME_ID_PYTHON_PLACE word and at least one frame. A power of two. */
#define PYTHON_WORDS (4 * MAX_STACK_FRAMES)

/* Walks that user space finishes are shared by threads, so their places count from their start. */
static inline uint64_t relative_place(uint64_t address, uint64_t first_sp)
{
	return (address - first_sp + FRAME_OFFSET_MASK / 2) & FRAME_OFFSET_MASK;
}

/* Puts Python's groups among native frames. */
struct python_merge {
	uint32_t native, native_count, python, python_count, count;
	uint32_t frames_left;
	uint32_t stride;       /* words for each native frame */
	uint32_t keeps_places; /* of groups that are beyond these native frames */
	uint64_t last_sp;
	uint64_t groups[PYTHON_WORDS];
	uint64_t words[PYTHON_WORDS]; /* the result */
};

/*
 * Takes one word. natives[i] is in the frame that starts at sps[i], and the last sp is there twice.
 * `end` is that of the native walk. Returns WALK_GOES_ON or the end of the merged stack.
 */
static inline __attribute__((always_inline)) enum walk_end
python_merge_word(struct python_merge *merge, const uint64_t *natives, const uint64_t *sps,
		  enum walk_end end)
{
	uint64_t word = merge->groups[merge->python % PYTHON_WORDS], native = merge->native;
	bool has_python = merge->python < merge->python_count;

	__asm__ volatile("" : "+r"(native)); /* keeps the bounds check for the verifier */
	if (has_python && frame_id(word) != FRAME_ID_PYTHON_PLACE) {
		merge->python++;
	} else if (native < MAX_STACK_WORDS && native < merge->native_count) {
		uint64_t place = word & FRAME_OFFSET_MASK;

		if (has_python && sps[native] <= place && place < sps[native + merge->stride % 4]) {
			merge->python++;
			return WALK_GOES_ON;
		}
		word = natives[native];
		merge->native++;
	} else if (!has_python) {
		return end;
	} else if (end == WALK_COMPLETE) {
		return WALK_WITHOUT_PYTHON;
	} else {
		merge->python++;
		if (!merge->keeps_places)
			return WALK_GOES_ON;
		word = frame_make(FRAME_ID_PYTHON_PLACE, relative_place(word, merge->last_sp));
	}
	if (frame_id(word) != FRAME_ID_ADDRESS) {
		if (!merge->frames_left)
			return WALK_AT_LIMIT;
		merge->frames_left--;
	}
	merge->words[merge->count++ % PYTHON_WORDS] = word;
	return WALK_GOES_ON;
}

#define PYTHON_OBJECT_BYTES (256 + 8) /* any offset of a layout, and a word there */
#define PYTHON_WINDOW_BYTES 4096

/* The values of "python_walkers": the private memory of a hit, by its slot. */
struct python_walker {
	struct python_layout layout;
	uint64_t process; /* a hash that no other process image has */
	uint64_t runtime, interpreter, thread, thread_pointer;
	uint64_t link; /* the pointer that leads to the thread last tried */
	uint64_t last_thread, last_interpreter, list_changed, searches_left;
	uint64_t frame, last_code, last_id;
	/* Up to 3.11: this group's cframe, the next two, and the next group's first frame. */
	uint64_t cframe, outer_cframe, next_cframe, outer_frame;
	uint64_t is_tracing, is_alone;
	uint64_t group; /* the index of its place */
	uint64_t frames_wanted;
	uint64_t hash, hashed, hash_end;
	uint64_t window_start, window_reach;
	uint64_t last_page, held_page;
	uint8_t page[PYTHON_WINDOW_BYTES + PYTHON_OBJECT_BYTES];
	uint8_t lone_frame[PYTHON_OBJECT_BYTES];
	uint8_t object[PYTHON_OBJECT_BYTES];
	uint8_t window[PYTHON_WINDOW_BYTES + PYTHON_OBJECT_BYTES];
	struct python_merge merge;
	struct python_code_record code;
};
