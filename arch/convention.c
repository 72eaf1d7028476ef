#include "arch/convention.h"

#include "arch/scan.h"
#include "base/memory.h"

#define NOT_ONE_VALUE "it is passed by value and is wider than a register"

/* By DWARF number: rdi rsi rdx rcx r8 r9; rax rbx rcx rdi rsi r8 r9 r10 r11; x0 and up. */
static const int16_t system_v[] = { 5, 4, 1, 2, 8, 9 };
static const int16_t go_x86_64[] = { 0, 3, 2, 5, 4, 8, 9, 10, 11 };
static const int16_t in_order[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

static const struct convention conventions[] = {
	{ &arch_x86_64, system_v, ARRAY_SIZE(system_v), 8, 0, 0, 8, false },
	{ &arch_i386, NULL, 0, 0, 0, 0, 4, false },
	{ &arch_aarch64, in_order, 8, 8, 0, 0, 0, false },
	{ &arch_x86_64, go_x86_64, ARRAY_SIZE(go_x86_64), 15, 0, 14, 8, true },
	{ &arch_aarch64, in_order, 16, 16, 0, 28, 8, true },
	{ &arch_x86_64, NULL, 0, 0, NO_REGISTER, 0, 8, true },
	{ &arch_i386, NULL, 0, 0, NO_REGISTER, 0, 4, true },
	{ &arch_aarch64, NULL, 0, 0, NO_REGISTER, 28, 8, true },
};

static const struct convention *find(const struct arch *arch, bool is_go, bool on_stack_only)
{
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
		if (conventions[i].arch == arch && conventions[i].is_go == is_go &&
		    (!on_stack_only || !conventions[i].integer_count))
			return &conventions[i];
	return NULL;
}

const struct convention *convention_of_c(const struct arch *arch)
{
	return find(arch, false, false);
}

const struct convention *convention_of_go(const struct arch *arch, bool uses_registers)
{
	return find(arch, true, !uses_registers);
}

static uint32_t alignment_of(const struct arch *arch, uint32_t size)
{
	return arch->word_size == 4 && size > 4 && size != 16 ? 4 : size;
}

struct value_shape shape_of_integer(const struct arch *arch, uint32_t size, bool is_signed)
{
	return (struct value_shape){ .size = size,
				     .alignment = alignment_of(arch, size),
				     .integers = size > arch->word_size ? 2 : 1,
				     .is_signed = is_signed };
}

struct value_shape shape_of_float(const struct arch *arch, uint32_t size)
{
	/* x87 numbers are passed in memory. */
	return (struct value_shape){ .size = size,
				     .alignment = alignment_of(arch, size),
				     .floats = size <= 8 || arch == &arch_aarch64,
				     .is_float = true };
}

static struct operand operand_of(enum operand_kind kind, int16_t base,
				 const struct value_shape *shape)
{
	uint8_t size = 1;

	while (size < 8 && size < shape->size)
		size *= 2;
	return (struct operand){ .kind = kind,
				 .base = base,
				 .index = NO_REGISTER,
				 .size = size,
				 .is_signed = shape->is_signed,
				 .is_float = shape->is_float };
}

struct operand operand_unavailable(const char *why, const struct value_shape *shape)
{
	struct operand operand = operand_of(OPERAND_UNAVAILABLE, NO_REGISTER, shape);

	operand.unavailable = why;
	return operand;
}

static bool fits_an_operand(const struct value_shape *shape)
{
	return shape->size == 1 || shape->size == 2 || shape->size == 4 || shape->size == 8;
}

struct operand operand_in_register(int16_t number, const struct value_shape *shape)
{
	if (!fits_an_operand(shape))
		return operand_unavailable(NOT_ONE_VALUE, shape);
	return operand_of(OPERAND_VALUE, number, shape);
}

static struct operand place_on_stack(struct placer *placer, const struct value_shape *shape)
{
	const struct convention *convention = placer->convention;
	uint64_t unit = convention->is_go ? 1 : convention->arch->word_size;
	uint64_t alignment = shape->alignment > unit ? shape->alignment : unit;
	struct operand operand = operand_of(OPERAND_MEMORY, convention->arch->stack_pointer, shape);

	placer->stack = ROUND_UP(placer->stack, alignment);
	operand.offset = (int64_t)(convention->stack_start + placer->stack);
	placer->stack += ROUND_UP(shape->size, unit);
	return fits_an_operand(shape) ? operand : operand_unavailable(NOT_ONE_VALUE, shape);
}

struct operand placer_next(struct placer *placer, const struct value_shape *shape)
{
	const struct convention *convention = placer->convention;
	bool is_aapcs = convention->arch == &arch_aarch64 && !convention->is_go;
	uint8_t first;

	if (is_aapcs && shape->integers == 2 && shape->alignment == 16)
		placer->integers += placer->integers % 2;
	first = placer->integers;
	if ((!shape->integers && !shape->floats) ||
	    first + shape->integers > convention->integer_count ||
	    placer->floats + shape->floats > convention->float_count) {
		/* On aarch64 no later argument goes back to the registers that were too few. */
		if (is_aapcs && shape->integers)
			placer->integers = convention->integer_count;
		if (is_aapcs && shape->floats)
			placer->floats = convention->float_count;
		return place_on_stack(placer, shape);
	}
	placer->integers += shape->integers;
	placer->floats += shape->floats;
	if (!shape->integers)
		return operand_unavailable(NOT_SAVED_REGISTER, shape);
	return operand_in_register(convention->integers[first], shape);
}

struct operand convention_result(const struct convention *convention,
				 const struct value_shape *shape)
{
	struct operand operand;

	if (convention->result == NO_REGISTER)
		return operand_unavailable("this Go function leaves its results on the stack",
					   shape);
	if (shape->is_float || (shape->floats && !shape->integers))
		return operand_unavailable(NOT_SAVED_REGISTER, shape);
	if (!shape->integers || (shape->is_aggregate && convention->arch == &arch_i386))
		return operand_unavailable("it is returned in memory", shape);
	operand = operand_in_register(convention->result, shape);
	if (operand.kind == OPERAND_VALUE && shape->size > convention->arch->word_size)
		return operand_unavailable("it is returned in two registers", shape);
	return operand;
}
