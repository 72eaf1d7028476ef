#include <elf.h>

#include "arch/scan.h"
#include "base/memory.h"

#define ZERO 0
#define FRAME_POINTER 8

/* clang-format off */
#define R(name) { #name, #name, -1 }
static const struct arch_register registers[] = {
	{ "zero", NULL, -1 }, R(ra), R(sp), R(gp), R(tp), R(t0), R(t1), R(t2),
	R(s0), R(s1), R(a0),  R(a1),  R(a2), R(a3), R(a4), R(a5),
	R(a6), R(a7), R(s2),  R(s3),  R(s4), R(s5), R(s6), R(s7),
	R(s8), R(s9), R(s10), R(s11), R(t3), R(t4), R(t5), R(t6),
};
/* clang-format on */

static bool scan_base(struct operand_parse *parse)
{
	int16_t *base = &parse->operand->base;
	unsigned number = FRAME_POINTER;

	if (scan_word(parse, "fp") || scan_numbered(parse, "x", &number))
		*base = (int16_t)number;
	else if (!scan_register(parse, base))
		return false;
	if (*base == ZERO)
		*base = NO_REGISTER;
	return number < ARRAY_SIZE(registers);
}

/* register | number | [number](register) | %lo(sum)(register) */
static bool parse_operand(struct operand_parse *parse)
{
	bool is_low_part = scan_text(parse, "%lo(");

	if (is_low_part) {
		if (!scan_sum(parse) || !scan_char(parse, ')') || !parse->symbol)
			return false;
	} else if (scan_peek_name(parse)) {
		if (scan_base(parse))
			return scan_finish(parse, OPERAND_VALUE);
		return *parse->at == 'f' && scan_refuse(parse, NOT_SAVED_REGISTER);
	} else if (scan_number(parse, &parse->operand->offset) && scan_end(parse)) {
		return scan_finish(parse, OPERAND_VALUE);
	}
	if (!scan_char(parse, '(') || !scan_base(parse) || !scan_char(parse, ')'))
		return false;
	/* The linker may have deleted the instruction that put the high part in the register. */
	if (is_low_part)
		parse->operand->base = NO_REGISTER;
	return scan_finish(parse, OPERAND_MEMORY);
}

const struct arch arch_riscv64 = {
	.name = "riscv64",
	.machine = EM_RISCV,
	.word_size = 8,
	.registers = registers,
	.register_count = ARRAY_SIZE(registers),
	.stack_pointer = 2,
	.pc_context_offset = -1,
	.parse_operand = parse_operand,
};
