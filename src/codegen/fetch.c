/* An operand as straight-line code. */
#include <errno.h>

#include "codegen/route.h"

static void load_register(struct generator *g, enum reg to, const struct arch *arch, int number)
{
	emit_load(&g->as, 8, to, CONTEXT, arch->registers[number].context_offset);
}

static void load_thread_pointer(struct generator *g, const struct arch *arch)
{
	const struct plan_options *options = &g->plan->options;
	bool is_32_bit = arch->word_size == 4;
	long offset = 0;

	if (options->kernel_offset)
		offset = options->kernel_offset(options->context, "task_struct",
						is_32_bit ? "thread.tls_array" : "thread.fsbase");
	if (offset < 0 && !g->status)
		g->status =
			error_set(g->err, ENOTSUP,
				  "a thread-local argument needs the kernel's BTF "
				  "(CONFIG_DEBUG_INFO_BTF); use --backend tracefs for the others");
	emit_number(&g->as, R1, offset);
	emit_call(&g->as, is_32_bit ? "thread_pointer_32" : "task_word");
}

static void gen_sum(struct generator *g, const struct arch *arch, const struct operand *operand)
{
	struct assembler *as = &g->as;

	if (operand->anchor == ANCHOR_THREAD)
		load_thread_pointer(g, arch);
	else if (operand->anchor == ANCHOR_FILE)
		emit_load(as, 8, R0, CONTEXT, arch->pc_context_offset);
	else if (operand->base != NO_REGISTER)
		load_register(g, R0, arch, operand->base);
	else
		emit_number(as, R0, 0);
	if (operand->anchor != ANCHOR_NONE && operand->base != NO_REGISTER) {
		load_register(g, R1, arch, operand->base);
		emit_alu(as, BPF_ADD, R0, R1);
	}
	if (operand->index != NO_REGISTER) {
		load_register(g, R1, arch, operand->index);
		if (operand->extend != EXTEND_NONE)
			emit_extend(as, R1, 4, operand->extend == EXTEND_S32);
		emit_alu_number(as, BPF_LSH, R1, operand->index_shift & 63);
		emit_alu(as, BPF_ADD, R0, R1);
	}
	emit_alu_number(as, BPF_ADD, R0, operand->offset);
}

static bool is_constant(const struct operand *operand)
{
	return operand->kind == OPERAND_VALUE && operand->anchor == ANCHOR_NONE &&
	       operand->base == NO_REGISTER && operand->index == NO_REGISTER;
}

void gen_fetch(struct generator *g, const struct site *site, unsigned int fetch, uint32_t place)
{
	struct operand operand = site_operand(site, fetch);
	const struct arch *arch = site->image->arch;
	struct assembler *as = &g->as;

	if (operand.text)
		emit_comment(as, operand.text);
	if (operand.kind != OPERAND_MEMORY)
		frame_store_number(g, place + offsetof(struct fetched, has_failed),
				   operand.kind == OPERAND_UNAVAILABLE);
	if (operand.kind == OPERAND_UNAVAILABLE)
		return frame_store_number(g, place, 0);
	gen_sum(g, arch, &operand);
	if (!is_constant(&operand))
		emit_extend(as, R0, arch->word_size, false);
	if (operand.kind == OPERAND_MEMORY) {
		frame_offset(g, R1, place);
		emit_move(as, R2, R0);
		emit_number(as, R3, operand.size);
		emit_call(as, "fetch_operand");
	}
	if (operand.value_shift)
		emit_alu_number(as, BPF_RSH, R0, operand.value_shift & 63);
	emit_extend(as, R0, operand.size, operand.is_signed && !operand.is_float);
	frame_store(g, place, R0);
}
