/*
 * An x86 instruction, taken apart. Capstone takes longer over one libc than a whole start may, and
 * its older releases do not know AVX-512; only lengths and few opcodes matter to us.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define X86_NO_BASE UINT8_MAX
#define X86_OTHER_MAP 0x200

/* Registers have the numbers of the encoding, not those of DWARF. */
struct x86_parts {
	uint16_t opcode; /* 0x1NN after 0f; X86_OTHER_MAP with a VEX or EVEX prefix */
	uint8_t vector_map, vector_opcode;
	uint8_t rex, reg, base;
	uint8_t segment; /* the last such prefix, or 0 */
	bool is_16_bit, has_f3, has_lock, has_short_address, has_flat_segment;
	bool has_modrm, is_direct, is_rip_relative, has_index;
	int64_t displacement, immediate;
};

/* The size of the instruction at the start of the bytes, or 0 if they hold none. */
size_t x86_read_parts(const uint8_t *code, size_t size, bool is_32_bit, struct x86_parts *parts);
