#include "codegen/program_text.h"

#include <inttypes.h>

#include "base/escape.h"

#define HELPER_NAME(name) [BPF_FUNC_##name] = #name

static const char *const helpers[] = { __BPF_FUNC_MAPPER(HELPER_NAME) };
/* By the upper half of the opcode. */
static const char *const operations[16] = { "+=",  "-=",  "*=", "/=", "|=", "&=",   "<<=",
					    ">>=", "= -", "%=", "^=", "=",  "s>>=", "= swap" };
static const char *const comparisons[16] = { NULL,  "==", ">",	">=", "&",  "!=", "s>",
					     "s>=", NULL, NULL, "<",  "<=", "s<", "s<=" };

static const char *function_at(const struct program *program, int64_t index)
{
	vec_for_each(function, &program->functions)
		if (function->instruction == index)
			return function->name;
	return NULL;
}

static void add_source(const struct bpf_insn *insn, char bank, struct buffer *out)
{
	if (BPF_SRC(insn->code) == BPF_X)
		buffer_printf(out, "%c%d", bank, insn->src_reg);
	else
		buffer_printf(out, "%d", insn->imm);
}

static void add_arithmetic(const struct bpf_insn *insn, char bank, struct buffer *out)
{
	buffer_printf(out, "%c%d %s", bank, insn->dst_reg, operations[insn->code >> 4] ?: "?");
	if (BPF_OP(insn->code) == BPF_END) {
		buffer_printf(out, "%d %c%d", insn->imm, bank, insn->dst_reg);
	} else if (BPF_OP(insn->code) == BPF_NEG) {
		buffer_printf(out, "%c%d", bank, insn->dst_reg);
	} else {
		buffer_add_byte(out, ' ');
		add_source(insn, bank, out);
	}
}

static void add_jump(const struct program *program, int64_t index, char bank, struct buffer *out)
{
	const struct bpf_insn *insn = &program->instructions.items[index];
	const char *comparison = comparisons[insn->code >> 4];

	if (BPF_OP(insn->code) == BPF_EXIT)
		return buffer_add_text(out, "exit");
	if (BPF_OP(insn->code) == BPF_CALL && insn->src_reg == BPF_PSEUDO_CALL)
		return buffer_printf(out, "call %s",
				     function_at(program, index + 1 + insn->imm) ?: "?");
	if (BPF_OP(insn->code) == BPF_CALL)
		return buffer_printf(out, "call bpf_%s",
				     (uint32_t)insn->imm < ARRAY_SIZE(helpers) ? helpers[insn->imm]
									       : "?");
	if (comparison) {
		buffer_printf(out, "if %c%d %s ", bank, insn->dst_reg, comparison);
		add_source(insn, bank, out);
		buffer_add_byte(out, ' ');
	}
	buffer_printf(out, "goto %" PRId64, index + 1 + insn->off);
}

static void add_wide_load(const struct program *program, int64_t index, struct buffer *out)
{
	const struct bpf_insn *insn = &program->instructions.items[index];

	buffer_printf(out, "r%d = ", insn->dst_reg);
	vec_for_each(reference, &program->references)
		if (reference->instruction == index)
			return buffer_printf(out, insn[1].imm ? "map %s + %d" : "map %s",
					     reference->name, insn[1].imm);
	if (insn->src_reg == BPF_PSEUDO_FUNC)
		buffer_printf(out, "function %s",
			      function_at(program, index + 1 + insn->imm) ?: "?");
	else
		buffer_printf(out, "0x%" PRIx64,
			      (uint64_t)(uint32_t)insn[1].imm << 32 | (uint32_t)insn->imm);
}

static void add_place(const struct bpf_insn *insn, int base, struct buffer *out)
{
	static const int bits[] = { 32, 16, 8, 64 };

	buffer_printf(out, "*(u%d *)(r%d %+d)", bits[BPF_SIZE(insn->code) >> 3], base, insn->off);
}

static void add_store(const struct bpf_insn *insn, struct buffer *out)
{
	bool is_atomic = BPF_MODE(insn->code) == BPF_ATOMIC;
	const char *operation = !is_atomic		   ? "="
				: insn->imm == BPF_XCHG	   ? "exchange"
				: insn->imm == BPF_CMPXCHG ? "compare r0 and exchange"
							   : operations[insn->imm >> 4 & 15];

	if (is_atomic)
		buffer_add_text(out, insn->imm & BPF_FETCH ? "atomic fetch " : "atomic ");
	add_place(insn, insn->dst_reg, out);
	if (BPF_CLASS(insn->code) == BPF_ST)
		buffer_printf(out, " = %d", insn->imm);
	else
		buffer_printf(out, " %s r%d", operation, insn->src_reg);
}

/* Returns how many slots it takes. */
static size_t add_instruction(const struct program *program, int64_t index, struct buffer *out)
{
	const struct bpf_insn *insn = &program->instructions.items[index];
	int class = BPF_CLASS(insn->code);

	if (class == BPF_ALU || class == BPF_ALU64) {
		add_arithmetic(insn, class == BPF_ALU ? 'w' : 'r', out);
	} else if (class == BPF_JMP || class == BPF_JMP32) {
		add_jump(program, index, class == BPF_JMP32 ? 'w' : 'r', out);
	} else if (class == BPF_LD) {
		add_wide_load(program, index, out);
	} else if (class == BPF_LDX) {
		buffer_printf(out, "r%d = ", insn->dst_reg);
		add_place(insn, insn->src_reg, out);
	} else {
		add_store(insn, out);
	}
	return class == BPF_LD ? 2 : 1;
}

void program_add_text(const struct program *program, struct buffer *out)
{
	size_t next_comment = 0;

	for (size_t index = 0; index < program->instructions.count;) {
		const char *function = function_at(program, (int64_t)index);

		if (function)
			buffer_printf(out, "  %s:\n", function);
		for (; next_comment < program->comments.count &&
		       program->comments.items[next_comment].instruction <= index;
		     next_comment++) {
			const char *text = program->comments.items[next_comment].text;

			buffer_add_text(out, "         ; ");
			escape_line(out, text);
			buffer_add_byte(out, '\n');
		}
		buffer_printf(out, "  %5zu: ", index);
		index += add_instruction(program, (int64_t)index, out);
		buffer_add_byte(out, '\n');
	}
}
