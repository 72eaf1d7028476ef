/* A Python code object, from the record that the kernel sent of it. Any contents are safe. */
#pragma once

#include "base/memory.h"
#include "bpf/python.h"

struct python_code {
	const char *name, *file; /* in UTF-8 */
	const uint8_t *line_table;
	size_t line_table_size;
	int32_t first_line, first_traceable;
	uint32_t minor;
};

/* NULL if those bytes are no such record. */
struct python_code *python_code_new(const struct python_code_record *record, size_t size,
				    struct arena *arena);

/* The line of the instruction with that index, or 0 if it has none. */
uint32_t python_code_line(const struct python_code *code, int64_t instruction);
