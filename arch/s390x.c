#include <elf.h>

#include "arch/scan.h"
#include "base/memory.h"

/* clang-format off */
#define R(n) { "r" #n, "r" #n, -1 }
static const struct arch_register registers[] = {
	R(0), R(1), R(2),  R(3),  R(4),  R(5),  R(6),  R(7),
	R(8), R(9), R(10), R(11), R(12), R(13), R(14), R(15),
};
/* clang-format on */

/* In an address, register 0 stands for the number 0. */
static bool scan_address_register(struct operand_parse *parse, int16_t *number)
{
	if (!scan_char(parse, '%') || !scan_register(parse, number))
		return false;
	if (*number == 0)
		*number = NO_REGISTER;
	return true;
}

/* %register | number | [number](%base) | [number]([%index],%base) */
static bool parse_operand(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	unsigned number;

	if (scan_char(parse, '%')) {
		if (scan_numbered(parse, "fv", &number))
			return scan_refuse(parse, NOT_SAVED_REGISTER);
		return scan_register(parse, &operand->base) && scan_finish(parse, OPERAND_VALUE);
	}
	if (scan_number(parse, &operand->offset) && scan_end(parse))
		return scan_finish(parse, OPERAND_VALUE);
	if (!scan_char(parse, '('))
		return false;
	if (*parse->at != ',' && !scan_address_register(parse, &operand->base))
		return false;
	if (scan_char(parse, ',')) {
		operand->index = operand->base;
		if (!scan_address_register(parse, &operand->base))
			return false;
	}
	return scan_char(parse, ')') && scan_finish(parse, OPERAND_MEMORY);
}

const struct arch arch_s390x = {
	.name = "s390x",
	.machine = EM_S390,
	.word_size = 8,
	.registers = registers,
	.register_count = ARRAY_SIZE(registers),
	.stack_pointer = 15,
	.pc_context_offset = -1,
	.parse_operand = parse_operand,
};
