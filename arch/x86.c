/* x86-64 and i386, in AT&T and in Intel syntax. */
#include <elf.h>
#include <string.h>

#include "arch/scan.h"
#include "base/memory.h"

#define LOWEST_ADDRESS 4096

static const struct arch_register registers_64[] = {
	{ "rax", "ax", 80 },  { "rdx", "dx", 96 },  { "rcx", "cx", 88 },  { "rbx", "bx", 40 },
	{ "rsi", "si", 104 }, { "rdi", "di", 112 }, { "rbp", "bp", 32 },  { "rsp", "sp", 152 },
	{ "r8", "r8", 72 },   { "r9", "r9", 64 },   { "r10", "r10", 56 }, { "r11", "r11", 48 },
	{ "r12", "r12", 24 }, { "r13", "r13", 16 }, { "r14", "r14", 8 },  { "r15", "r15", 0 },
	{ "rip", "ip", 128 },
};

static const struct arch_register registers_32[] = {
	{ "eax", "ax", 80 },  { "ecx", "cx", 88 },  { "edx", "dx", 96 },
	{ "ebx", "bx", 40 },  { "esp", "sp", 152 }, { "ebp", "bp", 32 },
	{ "esi", "si", 104 }, { "edi", "di", 112 }, { "eip", "ip", 128 },
};

/* The narrower names of each register, in the order of registers_64; the fourth is bits 8-15. */
#define HIGH_BYTE 3
static const char parts[][4][5] = {
	{ "eax", "ax", "al", "ah" }, { "edx", "dx", "dl", "dh" }, { "ecx", "cx", "cl", "ch" },
	{ "ebx", "bx", "bl", "bh" }, { "esi", "si", "sil" },	  { "edi", "di", "dil" },
	{ "ebp", "bp", "bpl" },	     { "esp", "sp", "spl" },	  { "r8d", "r8w", "r8b" },
	{ "r9d", "r9w", "r9b" },     { "r10d", "r10w", "r10b" },  { "r11d", "r11w", "r11b" },
	{ "r12d", "r12w", "r12b" },  { "r13d", "r13w", "r13b" },  { "r14d", "r14w", "r14b" },
	{ "r15d", "r15w", "r15b" },
};

static int16_t instruction_pointer(const struct arch *arch)
{
	return (int16_t)(arch->register_count - 1);
}

/* A general register of any width, as the operand's value. */
static bool scan_value_register(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	size_t length = scan_peek_name(parse);
	char name[sizeof(parts[0][0])] = "";

	if (scan_register(parse, &operand->base))
		return true;
	if (!length || length >= sizeof(name))
		return false;
	memcpy(name, parse->at, length);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		for (size_t part = 0; part <= HIGH_BYTE; part++) {
			if (memcmp(name, parts[i][part], sizeof(name)) != 0)
				continue;
			parse->at += length;
			operand->base = (int16_t)i;
			if (parse->arch == &arch_i386)
				operand->base = arch_register_number(parse->arch, parts[i][0],
								     strlen(parts[i][0]));
			operand->value_shift = part == HIGH_BYTE ? 8 : 0;
			return operand->base != NO_REGISTER;
		}
	}
	return false;
}

static bool scan_vector_register(struct operand_parse *parse)
{
	struct operand_parse ahead = *parse;
	unsigned number;

	if (scan_word(&ahead, "st"))
		return true;
	if (!scan_text(&ahead, "xm") && !scan_text(&ahead, "ym") && !scan_text(&ahead, "zm") &&
	    !scan_text(&ahead, "m"))
		return false;
	return scan_numbered(&ahead, "m", &number);
}

static bool parse_register(struct operand_parse *parse)
{
	if (scan_value_register(parse))
		return scan_finish(parse, OPERAND_VALUE);
	return scan_vector_register(parse) && scan_refuse(parse, NOT_SAVED_REGISTER);
}

static bool scan_scale(struct operand_parse *parse)
{
	int64_t scale;

	if (!scan_number(parse, &scale) || (scale != 1 && scale != 2 && scale != 4 && scale != 8))
		return false;
	parse->operand->index_shift = (uint8_t)__builtin_ctzll(scale);
	return true;
}

/* An optional segment. Any other than these fails later, as text that is left over. */
static void scan_segment(struct operand_parse *parse, bool intel)
{
	const char *thread = parse->arch == &arch_i386 ? "%gs:" : "%fs:";

	if (scan_text(parse, thread + intel))
		parse->operand->anchor = ANCHOR_THREAD;
	else
		scan_text(parse, intel ? "ds:" : "%ds:");
}

/* sym(%rip) is the symbol's own address: the assembler subtracts what the processor adds. */
static bool finish_memory(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;
	int16_t ip = instruction_pointer(parse->arch);

	if (operand->index == ip)
		return false;
	if (operand->base == ip) {
		if (!parse->symbol || operand->index != NO_REGISTER)
			return false;
		operand->base = NO_REGISTER;
	}
	return scan_finish(parse, OPERAND_MEMORY);
}

/* ( [%base] [, %index [, scale]] ), after the parenthesis */
static bool scan_att_registers(struct operand_parse *parse)
{
	struct operand *operand = parse->operand;

	if (scan_char(parse, '%') && !scan_register(parse, &operand->base))
		return false;
	if (scan_char(parse, ',')) {
		if (!scan_char(parse, '%') || !scan_register(parse, &operand->index))
			return false;
		if (scan_char(parse, ',') && !scan_scale(parse))
			return false;
	}
	return scan_char(parse, ')') &&
	       (operand->base != NO_REGISTER || operand->index != NO_REGISTER);
}

/* $sum | %register | [%segment:] [sum] [(registers)] */
static bool parse_att(struct operand_parse *parse)
{
	if (scan_char(parse, '$'))
		return scan_sum(parse) && scan_finish(parse, OPERAND_VALUE);
	if (!strchr(parse->at, ':') && scan_char(parse, '%'))
		return parse_register(parse);
	scan_segment(parse, false);
	if (*parse->at != '(' && !scan_sum(parse))
		return false;
	if (scan_char(parse, '(') && !scan_att_registers(parse))
		return false;
	return finish_memory(parse);
}

/* register | register*scale | scale*register | number | [offset] symbol */
static bool scan_intel_term(struct operand_parse *parse, bool negated)
{
	struct operand *operand = parse->operand;
	bool has_index = operand->index != NO_REGISTER;
	struct operand_parse ahead = *parse;
	int64_t scale;
	int16_t number;

	if (scan_number(&ahead, &scale) && scan_char(&ahead, '*'))
		return !negated && !has_index && scan_scale(parse) && scan_char(parse, '*') &&
		       scan_register(parse, &operand->index);
	if (!scan_register(parse, &number)) {
		scan_text(parse, "offset ");
		return scan_term(parse, negated);
	}
	if (scan_char(parse, '*')) {
		operand->index = number;
		return !negated && !has_index && scan_scale(parse);
	}
	if (operand->base == NO_REGISTER) {
		operand->base = number;
		return !negated;
	}
	operand->index = number;
	return !negated && !has_index;
}

static bool scan_intel_sum(struct operand_parse *parse)
{
	bool negated = false;

	do {
		if (!scan_intel_term(parse, negated))
			return false;
		negated = scan_char(parse, '-');
	} while (negated || scan_char(parse, '+'));
	return true;
}

/* register | OFFSET [FLAT:] sum | [WIDTH PTR] [segment:] [sum] ['[' sum ']'] */
static bool parse_intel(struct operand_parse *parse)
{
	const char *after_width = strcasestr(parse->at, " ptr ");

	if (scan_text(parse, "offset ")) {
		scan_text(parse, "flat:");
		return scan_sum(parse) && scan_finish(parse, OPERAND_VALUE);
	}
	if (after_width)
		parse->at = after_width + strlen(" ptr ");
	else if (!strpbrk(parse->at, "[:"))
		return parse_register(parse);
	scan_segment(parse, true);
	if (*parse->at != '[' && !scan_sum(parse))
		return false;
	if (scan_char(parse, '[') && !(scan_intel_sum(parse) && scan_char(parse, ']')))
		return false;
	return finish_memory(parse);
}

/* Memory in AT&T syntax, a constant in Intel's. No program reads the first page, or below it. */
static bool finish_bare_number(struct operand_parse *parse, int64_t number)
{
	enum syntax syntax = parse->note_syntax;

	if (syntax == SYNTAX_UNKNOWN)
		syntax = number < LOWEST_ADDRESS ? SYNTAX_INTEL : parse->file_syntax;
	if (syntax != SYNTAX_ATT && syntax != SYNTAX_INTEL)
		return scan_refuse(parse, "it is an address in AT&T syntax but a constant in Intel "
					  "syntax, and the file does not show which it uses");
	parse->operand->offset = number;
	return scan_finish(parse, syntax == SYNTAX_ATT ? OPERAND_MEMORY : OPERAND_VALUE);
}

static bool parse_operand(struct operand_parse *parse)
{
	struct operand_parse ahead = *parse;
	int64_t number;

	if (scan_number(&ahead, &number) && scan_end(&ahead)) {
		*parse = ahead;
		return finish_bare_number(parse, number);
	}
	if (parse->note_syntax == SYNTAX_INTEL || strchr(parse->at, '['))
		return parse_intel(parse);
	return parse_att(parse);
}

static enum syntax syntax_of(const struct arch *arch, const char *operands)
{
	if (strchr(operands, '%') || strstr(operands, "@$") || operands[0] == '$')
		return SYNTAX_ATT;
	if (strchr(operands, '[') || strcasestr(operands, " ptr ") ||
	    strcasestr(operands, "@offset "))
		return SYNTAX_INTEL;
	for (const char *at = operands; *at; at += *at != '\0') {
		struct operand operand;
		struct operand_parse parse = { .arch = arch, .at = at, .operand = &operand };

		if (scan_vector_register(&parse) || scan_value_register(&parse))
			return SYNTAX_INTEL;
		at += strcspn(at, "@ ");
	}
	return SYNTAX_UNKNOWN;
}

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.machine = EM_X86_64,
	.word_size = 8,
	.registers = registers_64,
	.register_count = ARRAY_SIZE(registers_64),
	.stack_pointer = 7,
	.pc_context_offset = 128,
	.pc_fetch_name = "ip",
	.parse_operand = parse_operand,
	.syntax_of = syntax_of,
	.got_relocation = R_X86_64_GLOB_DAT,
	.nop = { 0x90 },
	.nop_size = 1,
};

const struct arch arch_i386 = {
	.name = "i386",
	.machine = EM_386,
	.word_size = 4,
	.registers = registers_32,
	.register_count = ARRAY_SIZE(registers_32),
	.stack_pointer = 4,
	.pc_context_offset = 128,
	.pc_fetch_name = "ip",
	.parse_operand = parse_operand,
	.syntax_of = syntax_of,
	.got_relocation = R_386_GLOB_DAT,
	.nop = { 0x90 },
	.nop_size = 1,
};
