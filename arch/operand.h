/* Where a value is at a site. Parsers and calling conventions make these; all else reads them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NO_REGISTER (-1)

enum operand_kind {
	OPERAND_UNAVAILABLE,
	OPERAND_VALUE,	/* the sum below is the value: a constant, a register, an address */
	OPERAND_MEMORY, /* the value is in memory at the sum */
};

enum operand_anchor {
	ANCHOR_NONE,
	ANCHOR_FILE,   /* offset is a link-time address: add the file's load bias */
	ANCHOR_THREAD, /* add the thread pointer */
};

enum operand_extend {
	EXTEND_NONE,
	EXTEND_U32,
	EXTEND_S32,
};

/*
 * sum = anchor + base + (extend(index) << index_shift) + offset, in the file's word size.
 * The value is then shifted right by value_shift, cut to size, and extended by its sign.
 * A plain constant keeps all 64 bits of offset, in a 32-bit file too.
 */
struct operand {
	enum operand_kind kind;
	enum operand_anchor anchor;
	enum operand_extend extend;
	int16_t base, index; /* into the architecture's registers, or NO_REGISTER */
	uint8_t index_shift;
	uint8_t value_shift; /* 8 for %ah */
	uint8_t size;	     /* 1, 2, 4 or 8 unless unavailable */
	bool is_signed, is_float;
	int64_t offset;
	const char *text;	 /* as the note spells it */
	const char *unavailable; /* why the value cannot be read, or NULL */
};
