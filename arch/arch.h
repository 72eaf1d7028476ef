/* One table entry for each ELF machine, all present in every build. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/operand.h"

struct arch_register {
	const char *name;
	const char *fetch_name; /* in uprobe_events, or NULL */
	int16_t context_offset; /* in the pt_regs of the 64-bit kernel that runs it, or -1 */
};

/* How an operand uses the symbol that it names. */
enum symbol_use {
	USE_ADDRESS,	   /* its address */
	USE_LOW_12,	   /* the low 12 bits of its address; a register holds the rest */
	USE_GOT_SLOT,	   /* the slot that holds its address */
	USE_GOT_OFFSET,	   /* its distance from the GOT */
	USE_THREAD_OFFSET, /* its distance from the thread pointer */
	USE_THREAD_LOW_12, /* the low 12 bits of that */
	USE_BLOCK_OFFSET,  /* its offset in the file's thread-local block */
};

/* x86 notes do not say which syntax they use, and a bare number or name depends on it. */
enum syntax {
	SYNTAX_UNKNOWN = 0,
	SYNTAX_ATT = 1,
	SYNTAX_INTEL = 2,
	SYNTAX_MIXED = SYNTAX_ATT | SYNTAX_INTEL,
};

/* One operand on its way through a parser, which advances `at` and fills in the rest. */
struct operand_parse {
	const struct arch *arch;
	const char *at; /* after the size prefix */
	enum syntax note_syntax, file_syntax;
	struct operand *operand; /* size, sign and float are already set */
	const char *symbol;	 /* a view into the text, or NULL */
	size_t symbol_length;
	enum symbol_use use;
};

struct arch {
	const char *name; /* x86_64, i386, aarch64, arm, riscv64, ppc64, s390x */
	uint16_t machine;
	uint8_t word_size;
	const struct arch_register *registers; /* by DWARF number */
	size_t register_count;
	int16_t stack_pointer;
	int16_t pc_context_offset;
	const char *pc_fetch_name; /* only for machines that we attach on */

	/* False if not understood; it may then have set a more exact operand->unavailable. */
	bool (*parse_operand)(struct operand_parse *parse);
	/* What the operands of one note show of their syntax. NULL where there is only one. */
	enum syntax (*syntax_of)(const struct arch *arch, const char *operands);

	uint32_t got_relocation;  /* the type that fills a GOT slot with a symbol's address */
	uint8_t nop[4], nop_size; /* what a USDT site holds; only for machines that we attach on */
};

extern const struct arch arch_x86_64, arch_i386, arch_aarch64, arch_arm, arch_riscv64, arch_ppc64,
	arch_s390x;

/* Stands in for every other machine: it has no registers and understands no operand. */
extern const struct arch arch_unknown;

/* NULL for a machine that has no entry. */
const struct arch *arch_find(uint16_t machine, uint8_t word_size);

/* The machine that this build runs on. */
const struct arch *arch_native(void);

/* Whether this machine's kernel runs, and can probe, code of that architecture. */
bool arch_is_attachable(const struct arch *arch);

/* The DWARF number of the register with that name, or NO_REGISTER. */
int16_t arch_register_number(const struct arch *arch, const char *name, size_t length);
