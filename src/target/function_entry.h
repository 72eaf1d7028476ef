/* Where an entry probe goes, and where the arguments are by then. */
#pragma once

#include "target/function_body.h"

#define MAX_REGISTERS 32

struct entry {
	uint64_t address;
	const char *why;
	int64_t sp_change;
	/* Of each register: whose value at the entry it holds, plus what, and how many bytes. */
	struct held {
		int16_t origin;
		uint8_t size;
		int64_t addend;
	} held[MAX_REGISTERS];
};

struct entry_needs {
	const struct operand *const *operands; /* those that must still be readable */
	size_t operand_count;
	bool is_go;
	bool is_exact;	    /* move only if the first instruction cannot be probed at all */
	bool is_trampoline; /* the kernel must find the return address where it was */
};

/* False, with the reason in entry->why, if no instruction will do. */
bool entry_place(const struct body *body, const struct entry_needs *needs, struct entry *entry);

/* Rewrites an operand that holds at the function's first instruction. False if it is lost. */
bool entry_recover(const struct entry *entry, const struct arch *arch, struct operand *operand);
