/*
 * Appends instructions to a program. Jumps only go forward. Code that nothing can reach is left
 * out as it is written, since the verifier refuses a program that has any.
 */
#pragma once

#include "codegen/program.h"

enum reg {
	R0,
	R1,
	R2,
	R3,
	R4,
	R5,
	R6,
	R7,
	R8,
	R9,
	R10
};

struct pending_jump {
	uint32_t instruction, earlier;
};

struct assembler {
	struct program *program;
	bool is_reachable;
	bool has_long_jump; /* a jump did not fit its 16 bits: the program is of no use */
	VEC(struct pending_jump) jumps;
};

/* Zeroed before use. It chains the jumps that wait for it. */
struct label {
	uint32_t last_jump;
};

void emit_function(struct assembler *as, const char *name, int global_arguments);
void emit_comment(struct assembler *as, const char *text);

/* `operation` is BPF_ADD, BPF_MOV and so on; always 64 bits wide. */
void emit_alu(struct assembler *as, int operation, enum reg to, enum reg from);
/* Uses R5 for a number beyond 32 bits. */
void emit_alu_number(struct assembler *as, int operation, enum reg to, int64_t number);
void emit_move(struct assembler *as, enum reg to, enum reg from);
void emit_number(struct assembler *as, enum reg to, uint64_t number);
/* Keeps the low `size` bytes, and extends them. */
void emit_extend(struct assembler *as, enum reg reg, unsigned int size, bool is_signed);
void emit_byte_swap(struct assembler *as, enum reg reg, unsigned int size);

/* These use R5 for an offset beyond 16 bits. */
void emit_load(struct assembler *as, unsigned int size, enum reg to, enum reg base, int32_t offset);
void emit_store(struct assembler *as, unsigned int size, enum reg base, int32_t offset,
		enum reg from);
void emit_store_number(struct assembler *as, unsigned int size, enum reg base, int32_t offset,
		       int32_t number);
/* On 64 bits. With BPF_FETCH in `operation`, `value` receives the old value. */
void emit_atomic(struct assembler *as, int operation, enum reg base, int32_t offset,
		 enum reg value);

/* A map, a place in a direct map, or one of the plan's link-time constants. */
void emit_symbol(struct assembler *as, enum reg to, const char *name, uint32_t offset);
void emit_function_address(struct assembler *as, enum reg to, const char *name);
void emit_call(struct assembler *as, const char *name);
/* The linker puts the routine's code here, if it uses only R0 to R5. Else it is a call. */
void emit_inline(struct assembler *as, const char *name);
void emit_helper(struct assembler *as, enum bpf_func_id helper);
void emit_exit(struct assembler *as);

/* `condition` is BPF_JEQ and so on. */
void emit_jump(struct assembler *as, struct label *target);
void emit_jump_if(struct assembler *as, int condition, enum reg left, enum reg right,
		  struct label *target);
void emit_jump_if_number(struct assembler *as, int condition, enum reg left, int64_t right,
			 struct label *target);
void emit_label(struct assembler *as, struct label *label);
