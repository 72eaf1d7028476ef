/* Calling conventions: where a function finds each argument, and leaves its result. */
#pragma once

#include "arch/arch.h"

struct convention {
	const struct arch *arch;
	const int16_t *integers; /* the registers for integer arguments, in order */
	uint8_t integer_count, float_count;
	int16_t result;	       /* NO_REGISTER: on the stack */
	int16_t task_register; /* Go's g, or 0 */
	uint8_t stack_start;   /* from sp at entry to the first argument on the stack */
	bool is_go;
};

/* What a convention needs to know of a type. */
struct value_shape {
	uint32_t size, alignment;
	/* The registers that it takes. With neither kind, it goes on the stack. */
	uint8_t integers, floats;
	bool is_signed, is_float, is_aggregate;
};

/* How much the arguments so far have taken. Start it with only the convention set. */
struct placer {
	const struct convention *convention;
	uint8_t integers, floats;
	uint64_t stack;
};

/* NULL for a machine whose functions cannot be probed. */
const struct convention *convention_of_c(const struct arch *arch);
/* Go passes everything on the stack in assembly functions, on i386, and before 1.17. */
const struct convention *convention_of_go(const struct arch *arch, bool uses_registers);

struct value_shape shape_of_integer(const struct arch *arch, uint32_t size, bool is_signed);
struct value_shape shape_of_float(const struct arch *arch, uint32_t size);

/* Where the next argument is at the function's first instruction. */
struct operand placer_next(struct placer *placer, const struct value_shape *shape);

/* Where the result is when the function returns. */
struct operand convention_result(const struct convention *convention,
				 const struct value_shape *shape);

struct operand operand_in_register(int16_t number, const struct value_shape *shape);
struct operand operand_unavailable(const char *why, const struct value_shape *shape);
