/* What function probes learn of one file's code. Each index is built when it is first needed. */
#pragma once

#include <elfutils/libdw.h>

#include "arch/instruction.h"
#include "base/table.h"
#include "target/image.h"

struct range {
	uint64_t start, end;
};

static inline bool range_holds(struct range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

struct jump {
	uint64_t from, to;
	uint32_t next; /* an index, plus one */
};

struct file_code {
	struct image *image;
	struct arena arena;
	struct range text; /* from the first executable segment to the last */

	bool has_cfi, has_slots;
	Dwarf_CFI *cfi;
	struct table slots; /* a GOT slot's address to the name that fills it */

	/* What may be jumps, chained by the line of code that they lead to. */
	VEC(struct jump) jumps;
	uint32_t *first_jump;
	bool *chunk_is_scanned;

	bool knows_go, go_uses_registers;
	struct range go; /* the code that Go's compiler made */

	struct table call_summaries; /* function_hazards.c */
	struct prototypes *prototypes;
};

struct file_code *code_new(struct image *image);
/* The same, made once for each image and kept in a table. */
struct file_code *code_of(struct table *codes, struct image *image);
void code_free(struct file_code *code);

/* The bytes at an address, if they are all in an executable segment. */
const uint8_t *code_bytes(const struct file_code *code, uint64_t address, uint64_t size);
bool code_decode(const struct file_code *code, uint64_t address, struct instruction *instruction);

/* The function that holds the address, by its symbol or else its unwind entry. */
bool code_range_at(struct file_code *code, uint64_t address, struct range *range);

/* The canonical frame address there is base + offset. False if the file does not say. */
bool code_frame_at(struct file_code *code, uint64_t address, int16_t *base, int64_t *offset);

/*
 * The name behind a jump or call through the GOT or to the PLT; "" for an IFUNC of the file itself;
 * NULL for any other transfer.
 */
const char *code_import_of(struct file_code *code, const struct instruction *transfer);

/* A GOT slot that the loader fills with what the resolver at that address returns, or 0. */
uint64_t code_slot_of_ifunc(struct file_code *code, uint64_t resolver);

/*
 * Whether code nearby, other than the ranges in `own`, jumps into `targets`. Functions written in
 * assembly do: mempcpy is a few instructions and a jump into memmove.
 */
bool code_is_entered(struct file_code *code, struct range targets, const struct range *own,
		     size_t own_count);
