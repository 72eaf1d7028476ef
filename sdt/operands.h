/* A note's operand text to operands. One that cannot be read is marked, and costs only itself. */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"

struct operand_symbol {
	uint64_t address; /* for STT_TLS, the offset in the thread-local block */
	uint8_t type;
	bool is_global;
};

/* What operands need to know of their file. The functions are called only for symbolic ones. */
struct operand_file {
	const struct arch *arch;
	enum syntax syntax;
	bool is_fixed;	 /* loaded at its link-time addresses */
	bool is_program; /* not a shared library */
	uint64_t tls_address, tls_size, tls_alignment;

	void *context;
	/* 0, -ENOENT or -ENOTUNIQ */
	int (*find_symbol)(void *context, const char *name, struct operand_symbol *symbol);
	/* The slot that the loader fills with that symbol's address; the GOT itself. 0 if none. */
	uint64_t (*find_got_slot)(void *context, const char *name);
	uint64_t (*find_got)(void *context);
};

/* Fills in at most `capacity` operands and returns how many the text has. */
size_t operands_parse(const struct operand_file *file, const char *text, struct operand *operands,
		      size_t capacity, struct arena *arena);

/* `value` cut to the operand's size, and extended by its sign. */
int64_t operand_narrow(const struct operand *operand, int64_t value);
