/* 32-bit Arm. Its operands are listed, never traced. */
#include <elf.h>

#include "arch/scan.h"
#include "base/memory.h"

/* clang-format off */
#define R(name) { #name, #name, -1 }
static const struct arch_register registers[] = {
	R(r0), R(r1), R(r2),  R(r3), R(r4), R(r5), R(r6), R(r7),
	R(r8), R(r9), R(r10), R(fp), R(ip), R(sp), R(lr), R(pc),
};
/* clang-format on */

static bool scan_core_register(struct operand_parse *parse, int16_t *number)
{
	unsigned found = 10;

	if (scan_register(parse, number))
		return true;
	if (!scan_word(parse, "sl") && !scan_numbered(parse, "r", &found))
		return false;
	*number = (int16_t)found;
	return found < ARRAY_SIZE(registers);
}

/* #number | register [, lsl #shift] */
static bool scan_offset(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	int64_t shift = 0;

	if (scan_char(parse, '#'))
		return scan_number(parse, &operand->offset);
	if (!scan_core_register(parse, &operand->index))
		return false;
	if (scan_char(parse, ',') &&
	    !(scan_word(parse, "lsl") && scan_char(parse, '#') && scan_number(parse, &shift)))
		return false;
	operand->index_shift = (uint8_t)shift;
	return shift >= 0 && shift < 32;
}

static bool parse_operand(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	unsigned number;

	if (scan_char(parse, '['))
		return scan_core_register(parse, &operand->base) &&
		       (!scan_char(parse, ',') || scan_offset(parse)) && scan_char(parse, ']') &&
		       scan_finish(parse, OPERAND_MEMORY);
	if (scan_char(parse, '#'))
		return scan_sum(parse) && scan_finish(parse, OPERAND_VALUE);
	if (scan_numbered(parse, "sdq", &number))
		return scan_refuse(parse, NOT_SAVED_REGISTER);
	return scan_core_register(parse, &operand->base) && scan_finish(parse, OPERAND_VALUE);
}

const struct arch arch_arm = {
	.name = "arm",
	.machine = EM_ARM,
	.word_size = 4,
	.registers = registers,
	.register_count = ARRAY_SIZE(registers),
	.stack_pointer = 13,
	.pc_context_offset = -1,
	.parse_operand = parse_operand,
};
