/* 64-bit PowerPC, where a bare number is a register and a constant starts with i. */
#include <elf.h>

#include "arch/scan.h"
#include "base/memory.h"

/* clang-format off */
#define R(n) { "r" #n, "r" #n, -1 }
static const struct arch_register registers[] = {
	R(0),  R(1),  R(2),  R(3),  R(4),  R(5),  R(6),  R(7),  R(8),  R(9),  R(10),
	R(11), R(12), R(13), R(14), R(15), R(16), R(17), R(18), R(19), R(20), R(21),
	R(22), R(23), R(24), R(25), R(26), R(27), R(28), R(29), R(30), R(31),
};
/* clang-format on */

static bool scan_gpr(struct operand_parse *parse, int16_t *number)
{
	int64_t found;

	scan_char(parse, '%');
	if (scan_register(parse, number))
		return true;
	if (!scan_number(parse, &found) || (uint64_t)found >= ARRAY_SIZE(registers))
		return false;
	*number = (int16_t)found;
	return true;
}

/* As a base, register 0 stands for the number 0. */
static bool finish_memory(struct operand_parse *parse)
{
	if (parse->operand->base == 0)
		parse->operand->base = NO_REGISTER;
	return scan_finish(parse, OPERAND_MEMORY);
}

/* iNUMBER | number(register) | register,register | register */
static bool parse_operand(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	struct operand_parse ahead = *parse;
	int64_t displacement;

	if (scan_char(parse, 'i'))
		return scan_number(parse, &operand->offset) && scan_finish(parse, OPERAND_VALUE);
	if (scan_number(&ahead, &displacement) && scan_char(&ahead, '(')) {
		*parse = ahead;
		operand->offset = displacement;
		return scan_gpr(parse, &operand->base) && scan_char(parse, ')') &&
		       finish_memory(parse);
	}
	if (!scan_gpr(parse, &operand->base))
		return false;
	if (scan_char(parse, ','))
		return scan_gpr(parse, &operand->index) && finish_memory(parse);
	return scan_finish(parse, OPERAND_VALUE);
}

const struct arch arch_ppc64 = {
	.name = "ppc64",
	.machine = EM_PPC64,
	.word_size = 8,
	.registers = registers,
	.register_count = ARRAY_SIZE(registers),
	.stack_pointer = 1,
	.pc_context_offset = -1,
	.parse_operand = parse_operand,
};
