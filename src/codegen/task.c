/* Builtins that look into the kernel's tasks, at offsets from its BTF. */
#include "codegen/generator.h"

#define UPID_NAMESPACE 8 /* struct upid: the number, then the namespace */

static long field_offset(struct generator *g, const struct node *node, const char *type,
			 const char *field)
{
	const struct plan_options *options = &g->plan->options;
	long offset =
		options->kernel_offset ? options->kernel_offset(options->context, type, field) : 0;

	if (offset < 0)
		gen_refuse(g, node->span, "this needs the kernel's BTF (CONFIG_DEBUG_INFO_BTF)");
	return offset;
}

/* From the address of a kernel struct in R0 to the word at that offset in it. */
static void follow(struct generator *g, long offset)
{
	emit_move(&g->as, R1, R0);
	emit_alu_number(&g->as, BPF_ADD, R1, offset);
	emit_call(&g->as, "kernel_word");
}

static void follow_current(struct generator *g, const struct node *node, const char *field)
{
	emit_helper(&g->as, BPF_FUNC_get_current_task);
	follow(g, field_offset(g, node, "task_struct", field));
}

void gen_parent_pid(struct generator *g, const struct node *node)
{
	if (g->plan->options.in_pid_namespace) {
		emit_number(&g->as, R1, field_offset(g, node, "task_struct", "real_parent"));
		return emit_call(&g->as, "parent_pid_in_namespace");
	}
	follow_current(g, node, "real_parent");
	follow(g, field_offset(g, node, "task_struct", "tgid"));
}

/* The kernel's own way from a pid to its task is a kfunc that uprobes may not call. */
static void find_task(struct generator *g, const struct node *node, struct label *missing)
{
	uint32_t watch = gen_can_fail(g, node->children[0]) ? gen_watch_faults(g) : 0;
	uint32_t pid = frame_take(g, 8);

	gen_value(g, node->children[0], pid);
	gen_jump_if_doubted(g, watch, missing);
	if (g->plan->options.in_pid_namespace) {
		emit_call(&g->as, "own_pid_namespace");
	} else {
		follow_current(g, node, "thread_pid");
		follow(g, field_offset(g, node, "pid", "numbers") + UPID_NAMESPACE);
	}
	follow(g, field_offset(g, node, "pid_namespace", "idr.idr_rt.xa_head"));
	emit_move(&g->as, R1, R0);
	frame_load(g, R2, pid);
	emit_number(&g->as, R3, field_offset(g, node, "xa_node", "slots"));
	emit_call(&g->as, "xarray_find");
	follow(g, field_offset(g, node, "pid", "tasks"));
	emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, missing);
	emit_alu_number(&g->as, BPF_SUB, R0, field_offset(g, node, "task_struct", "pid_links"));
}

void gen_task_comm(struct generator *g, const struct node *node, uint32_t place)
{
	struct label missing = { 0 }, done = { 0 };

	if (node->builtin == BUILTIN_COMM_OF)
		find_task(g, node, &missing);
	else
		follow_current(g, node,
			       node->builtin == BUILTIN_PARENT_COMM ? "real_parent"
								    : "group_leader");
	emit_move(&g->as, R2, R0);
	emit_alu_number(&g->as, BPF_ADD, R2, field_offset(g, node, "task_struct", "comm"));
	frame_offset(g, R1, place);
	emit_call(&g->as, "read_task_comm");
	emit_jump(&g->as, &done);

	emit_label(&g->as, &missing);
	gen_note_fault(g, node);
	gen_set_unreadable(g, node->type, place);
	emit_label(&g->as, &done);
}
