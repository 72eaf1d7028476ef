#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "arch/scan.h"
#include "base/memory.h"

#define FRAME_POINTER 29
#define LINK_REGISTER 30
#define STACK_POINTER 31

/* clang-format off */
#define X(n) { "x" #n, "x" #n, (n) * 8 }
static const struct arch_register registers[] = {
	X(0),  X(1),  X(2),  X(3),  X(4),  X(5),  X(6),  X(7),  X(8),  X(9),  X(10),
	X(11), X(12), X(13), X(14), X(15), X(16), X(17), X(18), X(19), X(20), X(21),
	X(22), X(23), X(24), X(25), X(26), X(27), X(28), X(29), X(30), { "sp", "sp", 248 },
};
/* clang-format on */

static bool scan_x(struct operand_parse *parse, int16_t *number)
{
	if (scan_word(parse, "fp"))
		*number = FRAME_POINTER;
	else if (scan_word(parse, "lr"))
		*number = LINK_REGISTER;
	else
		return scan_register(parse, number);
	return true;
}

static bool scan_w(struct operand_parse *parse, int16_t *number)
{
	struct operand_parse ahead = *parse;
	unsigned found;

	if (!scan_numbered(&ahead, "w", &found) || found > LINK_REGISTER)
		return false;
	*number = (int16_t)found;
	*parse = ahead;
	return true;
}

/* [[#]amount], after lsl or an extension */
static bool scan_shift(struct operand_parse *parse)
{
	int64_t amount = 0;

	scan_char(parse, '#');
	scan_number(parse, &amount);
	parse->operand->index_shift = (uint8_t)amount;
	return amount >= 0 && amount <= 4;
}

/* xN [, lsl shift] | wN, sxtw|uxtw [shift] | [#] [:relocation:] sum */
static bool scan_offset(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;

	if (scan_x(parse, &operand->index))
		return !scan_char(parse, ',') ||
		       ((scan_word(parse, "lsl") || scan_word(parse, "sxtx")) && scan_shift(parse));
	if (scan_w(parse, &operand->index)) {
		if (!scan_char(parse, ','))
			return false;
		operand->extend = scan_word(parse, "sxtw") ? EXTEND_S32 : EXTEND_U32;
		return (operand->extend == EXTEND_S32 || scan_word(parse, "uxtw")) &&
		       scan_shift(parse);
	}
	scan_char(parse, '#');
	if (scan_text(parse, ":lo12:"))
		parse->use = USE_LOW_12;
	else if (scan_text(parse, ":got_lo12:"))
		parse->use = USE_GOT_SLOT;
	else if (scan_text(parse, ":tprel_lo12_nc:") || scan_text(parse, ":tprel_lo12:"))
		parse->use = USE_THREAD_LOW_12;
	return scan_sum(parse) && (parse->symbol != NULL) == (parse->use != USE_ADDRESS);
}

/* A literal such as 1.5e+0 becomes the bits of a float or a double. */
static bool scan_float(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	size_t digits = strspn(parse->at, "-0123456789");
	uint32_t narrow_bits;
	double wide;
	float narrow;
	char *end;

	if (!digits || parse->at[digits] != '.' || operand->size < sizeof(narrow))
		return false;
	wide = strtod(parse->at, &end);
	narrow = strtof(parse->at, &end);
	parse->at = end;
	memcpy(&narrow_bits, &narrow, sizeof(narrow));
	memcpy(&operand->offset, &wide, sizeof(wide));
	if (operand->size == sizeof(narrow))
		operand->offset = narrow_bits;
	return true;
}

static bool parse_operand(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	unsigned number;

	if (scan_char(parse, '['))
		return scan_x(parse, &operand->base) &&
		       (!scan_char(parse, ',') || scan_offset(parse)) && scan_char(parse, ']') &&
		       scan_finish(parse, OPERAND_MEMORY);
	if (scan_x(parse, &operand->base) || scan_w(parse, &operand->base) ||
	    scan_word(parse, "xzr") || scan_word(parse, "wzr"))
		return scan_finish(parse, OPERAND_VALUE);
	if (scan_numbered(parse, "vqdshbz", &number))
		return scan_refuse(parse, NOT_SAVED_REGISTER);
	if (scan_numbered(parse, "xw", &number))
		return false;
	scan_char(parse, '#');
	return (scan_float(parse) || scan_sum(parse)) && scan_finish(parse, OPERAND_VALUE);
}

const struct arch arch_aarch64 = {
	.name = "aarch64",
	.machine = EM_AARCH64,
	.word_size = 8,
	.registers = registers,
	.register_count = ARRAY_SIZE(registers),
	.stack_pointer = STACK_POINTER,
	.pc_context_offset = 256,
	.pc_fetch_name = "pc",
	.parse_operand = parse_operand,
	.got_relocation = R_AARCH64_GLOB_DAT,
	.nop = { 0x1f, 0x20, 0x03, 0xd5 },
	.nop_size = 4,
};
