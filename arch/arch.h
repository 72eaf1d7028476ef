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

struct arch {
	const char *name; /* x86_64, i386, aarch64, arm, riscv64, ppc64, s390x */
	uint16_t machine;
	uint8_t word_size;
	const struct arch_register *registers; /* by DWARF number */
	size_t register_count;
	int16_t stack_pointer;
	int16_t pc_context_offset;
};

/* NULL for a machine that has no entry. */
const struct arch *arch_find(uint16_t machine, uint8_t word_size);

/* The machine that this build runs on. */
const struct arch *arch_native(void);
