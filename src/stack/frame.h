#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct frame {
	const char *function; /* demangled; NULL when unknown */
	const char *file;     /* the ELF file, or a Python frame's source; NULL when unknown */
	uint64_t offset;      /* in the file; the address itself where there is no file */
	uint64_t function_offset;
	uint64_t address;   /* at run time, in a stack taken with STACK_WITH_ADDRESSES; else 0 */
	const char *source; /* with --lines, or NULL */
	uint32_t line;	    /* with `source`, or of a Python frame */
	bool is_inlined, is_python;
	uint8_t build_id_size; /* 0 if the file has none, or is not at hand */
	const uint8_t *build_id;
};

#define STACK_END_COMPLETE "complete"
#define STACK_END_LIMIT "frame limit reached"

/* Interned: equal stacks are one object, which lives as long as whatever made it. */
struct stack {
	uint32_t index;		    /* dense from 0 */
	const struct frame *frames; /* innermost first */
	size_t frame_count;
	const char *end; /* "complete", or why the walk stopped */
};
