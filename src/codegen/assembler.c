#include "codegen/assembler.h"

static uint32_t position(const struct assembler *as)
{
	return as->program->instructions.count;
}

static void emit(struct assembler *as, int code, enum reg to, enum reg from, int32_t offset,
		 int32_t number)
{
	if (as->is_reachable)
		vec_push(&as->program->instructions, { .code = code,
						       .dst_reg = to,
						       .src_reg = from,
						       .off = (int16_t)offset,
						       .imm = number });
}

static bool fits_32_bits(int64_t number)
{
	return number == (int32_t)number;
}

void emit_function(struct assembler *as, const char *name, int global_arguments)
{
	vec_push(&as->program->functions, { position(as), name, global_arguments, false });
	as->is_reachable = true;
}

void emit_comment(struct assembler *as, const char *text)
{
	if (as->is_reachable)
		vec_push(&as->program->comments, { position(as), text });
}

void emit_alu(struct assembler *as, int operation, enum reg to, enum reg from)
{
	emit(as, BPF_ALU64 | operation | BPF_X, to, from, 0, 0);
}

void emit_alu_number(struct assembler *as, int operation, enum reg to, int64_t number)
{
	if (!fits_32_bits(number)) {
		emit_number(as, R5, number);
		emit_alu(as, operation, to, R5);
	} else if (number || operation != BPF_ADD) {
		emit(as, BPF_ALU64 | operation | BPF_K, to, R0, 0, (int32_t)number);
	}
}

void emit_move(struct assembler *as, enum reg to, enum reg from)
{
	if (to != from)
		emit_alu(as, BPF_MOV, to, from);
}

static void emit_wide(struct assembler *as, enum reg to, int source, uint64_t number)
{
	emit(as, LOAD_WIDE, to, source, 0, (int32_t)number);
	emit(as, 0, R0, R0, 0, (int32_t)(number >> 32));
}

void emit_number(struct assembler *as, enum reg to, uint64_t number)
{
	if (fits_32_bits((int64_t)number))
		emit(as, BPF_ALU64 | BPF_MOV | BPF_K, to, R0, 0, (int32_t)number);
	else
		emit_wide(as, to, 0, number);
}

void emit_extend(struct assembler *as, enum reg reg, unsigned int size, bool is_signed)
{
	if (size >= 8)
		return;
	if (size == 4 && !is_signed)
		return emit(as, BPF_ALU | BPF_MOV | BPF_X, reg, reg, 0, 0);
	emit_alu_number(as, BPF_LSH, reg, 64 - size * 8);
	emit_alu_number(as, is_signed ? BPF_ARSH : BPF_RSH, reg, 64 - size * 8);
}

void emit_byte_swap(struct assembler *as, enum reg reg, unsigned int size)
{
	if (size > 1)
		emit(as, BPF_ALU | BPF_END | BPF_TO_BE, reg, R0, 0, (int32_t)size * 8);
}

static int size_code(unsigned int size)
{
	return size == 1 ? BPF_B : size == 2 ? BPF_H : size == 4 ? BPF_W : BPF_DW;
}

static void bring_in_reach(struct assembler *as, enum reg *base, int32_t *offset)
{
	if (*offset == (int16_t)*offset)
		return;
	emit_move(as, R5, *base);
	emit_alu_number(as, BPF_ADD, R5, *offset);
	*base = R5;
	*offset = 0;
}

void emit_load(struct assembler *as, unsigned int size, enum reg to, enum reg base, int32_t offset)
{
	bring_in_reach(as, &base, &offset);
	emit(as, BPF_LDX | BPF_MEM | size_code(size), to, base, offset, 0);
}

void emit_store(struct assembler *as, unsigned int size, enum reg base, int32_t offset,
		enum reg from)
{
	bring_in_reach(as, &base, &offset);
	emit(as, BPF_STX | BPF_MEM | size_code(size), base, from, offset, 0);
}

void emit_store_number(struct assembler *as, unsigned int size, enum reg base, int32_t offset,
		       int32_t number)
{
	bring_in_reach(as, &base, &offset);
	emit(as, BPF_ST | BPF_MEM | size_code(size), base, R0, offset, number);
}

void emit_atomic(struct assembler *as, int operation, enum reg base, int32_t offset, enum reg value)
{
	bring_in_reach(as, &base, &offset);
	emit(as, BPF_STX | BPF_ATOMIC | BPF_DW, base, value, offset, operation);
}

static void refer_to(struct assembler *as, const char *name)
{
	if (as->is_reachable)
		vec_push(&as->program->references, { position(as), name });
}

void emit_symbol(struct assembler *as, enum reg to, const char *name, uint32_t offset)
{
	refer_to(as, name);
	emit_wide(as, to, 0, (uint64_t)offset << 32);
}

void emit_function_address(struct assembler *as, enum reg to, const char *name)
{
	refer_to(as, name);
	emit_wide(as, to, BPF_PSEUDO_FUNC, 0);
}

void emit_call(struct assembler *as, const char *name)
{
	refer_to(as, name);
	emit(as, BPF_JMP | BPF_CALL, R0, BPF_PSEUDO_CALL, 0, 0);
}

void emit_inline(struct assembler *as, const char *name)
{
	refer_to(as, name);
	emit(as, BPF_JMP | BPF_CALL, R0, BPF_PSEUDO_CALL, CALL_TO_INLINE, 0);
}

void emit_helper(struct assembler *as, enum bpf_func_id helper)
{
	emit(as, BPF_JMP | BPF_CALL, R0, R0, 0, helper);
}

void emit_exit(struct assembler *as)
{
	emit(as, BPF_JMP | BPF_EXIT, R0, R0, 0, 0);
	as->is_reachable = false;
}

static void emit_branch(struct assembler *as, int code, enum reg left, enum reg right,
			int32_t number, struct label *target)
{
	if (!as->is_reachable)
		return;
	vec_push(&as->jumps, { position(as), target->last_jump });
	target->last_jump = as->jumps.count;
	emit(as, BPF_JMP | code, left, right, 0, number);
}

void emit_jump(struct assembler *as, struct label *target)
{
	emit_branch(as, BPF_JA, R0, R0, 0, target);
	as->is_reachable = false;
}

void emit_jump_if(struct assembler *as, int condition, enum reg left, enum reg right,
		  struct label *target)
{
	emit_branch(as, condition | BPF_X, left, right, 0, target);
}

void emit_jump_if_number(struct assembler *as, int condition, enum reg left, int64_t right,
			 struct label *target)
{
	if (fits_32_bits(right)) {
		emit_branch(as, condition | BPF_K, left, R0, (int32_t)right, target);
		return;
	}
	emit_number(as, R5, right);
	emit_jump_if(as, condition, left, R5, target);
}

/* The kernel removes a jump to the next instruction at a cost that grows with the program. */
static void drop_empty_jump(struct assembler *as, struct label *label)
{
	struct program *program = as->program;
	const struct pending_jump *jump = &as->jumps.items[label->last_jump - 1];

	if (as->is_reachable || jump->instruction + 1 != position(as) ||
	    vec_last(&program->instructions)->code != (BPF_JMP | BPF_JA))
		return;
	program->instructions.count--;
	label->last_jump = jump->earlier;
}

void emit_label(struct assembler *as, struct label *label)
{
	if (!label->last_jump)
		return;
	drop_empty_jump(as, label);
	while (label->last_jump) {
		const struct pending_jump *jump = &as->jumps.items[label->last_jump - 1];
		uint32_t distance = position(as) - jump->instruction - 1;

		/* The kernel lengthens some instructions, and its jumps are no wider. */
		as->has_long_jump |= distance > INT16_MAX * 3 / 4;
		as->program->instructions.items[jump->instruction].off = (int16_t)distance;
		label->last_jump = jump->earlier;
	}
	as->is_reachable = true;
}
