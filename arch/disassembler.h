/* Instructions as text. The only user of Capstone, which is loaded when this is first needed. */
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"
#include "base/error.h"

struct disassembler;

/* -ENOTSUP for a machine that Capstone does not know, -ENOPKG without the library. */
int disassembler_new(const struct arch *arch, bool big_endian, struct disassembler **disassembler,
		     struct error *err);
void disassembler_free(struct disassembler *disassembler);

/* The size of the first instruction, or 0 if it is unknown. Appends it to `text`, if given. */
size_t disassemble(struct disassembler *disassembler, const uint8_t *code, size_t size,
		   uint64_t address, struct buffer *text);
