#include "codegen/program.h"

#include <string.h>

static bool is_jump(const struct bpf_insn *instruction)
{
	int class = BPF_CLASS(instruction->code), operation = BPF_OP(instruction->code);

	return (class == BPF_JMP || class == BPF_JMP32) && operation != BPF_CALL &&
	       operation != BPF_EXIT;
}

static void shift(uint32_t *instruction, uint32_t after, uint32_t distance)
{
	if (*instruction > after)
		*instruction += distance;
}

void program_widen(struct program *program, uint32_t at, uint32_t count)
{
	uint32_t added = count - 1, following = program->instructions.count - at - 1;

	/* Only forward jumps can cross it, as the assembler makes no others. */
	for (uint32_t i = 0; i < at; i++) {
		struct bpf_insn *jump = &program->instructions.items[i];

		if (is_jump(jump) && (int64_t)i + 1 + jump->off > at)
			jump->off = (int16_t)(jump->off + added);
	}
	for (uint32_t i = 0; i < added; i++)
		vec_push(&program->instructions, { 0 });
	memmove(program->instructions.items + at + count, program->instructions.items + at + 1,
		following * sizeof(struct bpf_insn));
	vec_for_each(reference, &program->references)
		shift(&reference->instruction, at, added);
	vec_for_each(function, &program->functions)
		shift(&function->instruction, at, added);
	vec_for_each(comment, &program->comments)
		shift(&comment->instruction, at, added);
}

void program_free(struct program *program)
{
	vec_free(&program->instructions);
	vec_free(&program->references);
	vec_free(&program->functions);
	vec_free(&program->comments);
}
