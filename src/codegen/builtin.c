/* NODE_CALL: the built-in values and functions that run in the kernel. */
#include <string.h>

#include "bpf/stack.h"
#include "codegen/generator.h"

/* A string that is cut is read twice. */
#define RARELY_CUT_BYTES 1024

enum half {
	WHOLE,
	LOW_HALF,
	HIGH_HALF
};

/* Those that are one helper's result. */
static const struct helper_value {
	enum bpf_func_id helper;
	enum half half;
	bool is_namespaced;
} helper_values[] = {
	[BUILTIN_PID] = { BPF_FUNC_get_current_pid_tgid, HIGH_HALF, true },
	[BUILTIN_TID] = { BPF_FUNC_get_current_pid_tgid, LOW_HALF, true },
	[BUILTIN_INIT_PID] = { BPF_FUNC_get_current_pid_tgid, HIGH_HALF, false },
	[BUILTIN_INIT_TID] = { BPF_FUNC_get_current_pid_tgid, LOW_HALF, false },
	[BUILTIN_UID] = { BPF_FUNC_get_current_uid_gid, LOW_HALF, false },
	[BUILTIN_GID] = { BPF_FUNC_get_current_uid_gid, HIGH_HALF, false },
	[BUILTIN_CPU] = { BPF_FUNC_get_smp_processor_id, LOW_HALF, false },
	[BUILTIN_NUMA] = { BPF_FUNC_get_numa_node_id, LOW_HALF, false },
	[BUILTIN_CGROUP] = { BPF_FUNC_get_current_cgroup_id, WHOLE, false },
	[BUILTIN_RAND] = { BPF_FUNC_get_prandom_u32, LOW_HALF, false },
	[BUILTIN_JIFFIES] = { BPF_FUNC_jiffies64, WHOLE, false },
	[BUILTIN_MONOTONIC_NS] = { BPF_FUNC_ktime_get_ns, WHOLE, false },
	[BUILTIN_BOOT_NS] = { BPF_FUNC_ktime_get_boot_ns, WHOLE, false },
	[BUILTIN_TAI_NS] = { BPF_FUNC_ktime_get_tai_ns, WHOLE, false },
};

static void gen_helper_value(struct generator *g, const struct helper_value *value)
{
	bool is_kept = value->is_namespaced && gen_takes_shortcut(g);
	struct label known = { 0 };

	if (is_kept) {
		frame_load(g, R0, HIT(pid_tgid));
		emit_jump_if_number(&g->as, BPF_JNE, R0, 0, &known);
	}
	if (value->is_namespaced && g->plan->options.in_pid_namespace)
		emit_call(&g->as, "current_pid_tgid");
	else
		emit_helper(&g->as, value->helper);
	if (is_kept)
		frame_store(g, HIT(pid_tgid), R0);
	emit_label(&g->as, &known);
	if (value->half == HIGH_HALF)
		emit_alu_number(&g->as, BPF_RSH, R0, 32);
	else if (value->half == LOW_HALF)
		emit_extend(&g->as, R0, 4, false);
}

static void gen_elapsed(struct generator *g)
{
	emit_helper(&g->as, BPF_FUNC_ktime_get_ns);
	emit_symbol(&g->as, R1, "control", 0);
	emit_load(&g->as, 8, R1, R1, offsetof(struct control, start_ns));
	emit_alu(&g->as, BPF_SUB, R0, R1);
}

/* Texts as blobs of one size, in a map of their own. */
struct text_table {
	const char *map;
	uint32_t stride, count;
};

static struct text_table *add_text_table(struct plan *plan, const char *const *texts, size_t count)
{
	struct arena *arena = &plan->layout->arena;
	struct text_table *table = arena_new(arena, struct text_table);
	size_t stride = 0;
	char *blobs;

	for (size_t i = 0; i < count; i++)
		if (strlen(texts[i]) > stride)
			stride = strlen(texts[i]);
	stride = sizeof(struct blob) + ROUND_UP(stride, 8);
	blobs = arena_alloc(arena, count, stride);
	for (size_t i = 0; i < count; i++) {
		struct blob *blob = (struct blob *)(blobs + i * stride);

		blob->length = strlen(texts[i]);
		memcpy(blob->bytes, texts[i], blob->length);
	}
	*table = (struct text_table){ arena_printf(arena, "texts_%zu", plan->maps.count), stride,
				      count };
	vec_push(&plan->maps, { .name = table->map,
				.type = BPF_MAP_TYPE_ARRAY,
				.key_size = 4,
				.value_size = count * stride,
				.max_entries = 1,
				.is_direct = true,
				.initial = blobs });
	return table;
}

/* The text that R1 numbers, or else the last. */
static void gen_text(struct generator *g, const struct text_table *table, const struct type *type,
		     uint32_t place)
{
	uint32_t copy = frame_take(g, table->stride);
	struct assembler *as = &g->as;
	struct label is_within = { 0 };

	emit_jump_if_number(as, BPF_JLT, R1, table->count, &is_within);
	emit_number(as, R1, table->count - 1);
	emit_label(as, &is_within);
	emit_alu_number(as, BPF_MUL, R1, table->stride);
	emit_symbol(as, R0, table->map, 0);
	emit_alu(as, BPF_ADD, R0, R1);
	gen_copy(g, FRAME, copy, R0, 0, table->stride);
	frame_copy(g, place, copy, type);
}

/* The table has the text of every site that was bound with this one, by binding. */
static void gen_site_text(struct generator *g, const struct node *node, uint32_t place)
{
	struct table_entry *entry =
		table_intern(&g->area->text_tables, &node->site_text, sizeof(node->site_text));
	struct plan *plan = g->plan;
	size_t first = g->area->first_binding, count = plan->bindings.count - first;

	if (!entry->value) {
		struct arena *arena = &plan->layout->arena;
		const char **texts = arena_alloc(arena, count, sizeof(*texts));

		for (size_t i = 0; i < count; i++)
			texts[i] = node->site_text(plan->bindings.items[first + i].site, arena);
		entry->value = add_text_table(plan, texts, count);
	}
	frame_load(g, R1, HIT(first_binding));
	emit_alu_number(&g->as, BPF_ADD, R1, (int64_t)g->scope.body->position - (int64_t)first);
	gen_text(g, entry->value, node->type, place);
}

static void gen_name(struct generator *g, const struct node *node, uint32_t place)
{
	struct table_entry *entry;

	gen_scalar(g, node->children[0]);
	emit_move(&g->as, R1, R0);
	entry = table_intern(&g->area->text_tables, (const void *)&node->bytes,
			     sizeof(node->bytes));
	if (!entry->value)
		entry->value =
			add_text_table(g->plan, (const char *const *)node->bytes, node->length);
	gen_text(g, entry->value, node->type, place);
}

void gen_call_reader(struct generator *g, const char *routine)
{
	if (g->scope.in_map_loop || g->scope.body->handler->timed)
		routine = arena_printf(&g->plan->layout->arena, "%s_awake", routine);
	emit_call(&g->as, routine);
}

bool builtin_can_write_field(const struct node *node)
{
	return node->kind == NODE_CALL &&
	       (node->builtin == BUILTIN_STRING || node->builtin == BUILTIN_BYTES ||
		node->builtin == BUILTIN_COMM);
}

void gen_pass_place(struct generator *g, enum reg to, uint32_t place)
{
	if (place == PLACE_OF_FIELD)
		frame_load(g, to, HIT(field_end));
	else
		frame_offset(g, to, place);
}

static void gen_comm(struct generator *g, uint32_t place)
{
	bool has_btf = g->plan->options.has_kernel_btf;

	if (!has_btf || !gen_takes_shortcut(g)) {
		gen_pass_place(g, R1, place);
		return emit_call(&g->as, has_btf ? "load_comm" : "read_comm");
	}
	emit_helper(&g->as, BPF_FUNC_get_current_task_btf);
	emit_move(&g->as, R2, R0);
	gen_pass_place(g, R1, place);
	emit_inline(&g->as, "load_task_comm");
}

static void point_at_place(struct generator *g, enum reg to, uint32_t place)
{
	gen_pass_place(g, to, place);
	gen_scratch_pointer(g, to);
}

/* A string at R0 that is in memory and fits needs only the helper. Else R0 and R2 are kept. */
static void try_plain_string(struct generator *g, uint32_t capacity, uint32_t place,
			     struct label *done)
{
	struct assembler *as = &g->as;
	struct label failed = { 0 };

	emit_move(as, HELD, R0);
	emit_jump_if_number(as, BPF_JEQ, R0, 0, &failed);
	point_at_place(g, R1, place);
	emit_alu_number(as, BPF_ADD, R1, sizeof(struct blob));
	emit_number(as, R2, capacity);
	emit_move(as, R3, HELD);
	emit_helper(as, BPF_FUNC_probe_read_user_str);
	emit_alu_number(as, BPF_SUB, R0, 1);
	emit_jump_if_number(as, BPF_JGE, R0, capacity - 1, &failed);
	point_at_place(g, R1, place);
	emit_store(as, 8, R1, 0, R0); /* the length, and no flags */
	emit_jump(as, done);
	emit_label(as, &failed);
	emit_move(as, R0, HELD);
	emit_number(as, R2, UINT64_MAX);
}

/* A pointer that could not be read must not pass for NULL, nor such a length for 0. */
static void gen_read_blob(struct generator *g, const struct node *node, uint32_t place)
{
	bool can_fail = gen_can_fail(g, node->children[0]) ||
			gen_can_fail(g, node->children[node->child_count - 1]);
	struct label is_unknown = { 0 }, done = { 0 };
	uint32_t watch = can_fail ? gen_watch_faults(g) : 0;
	struct assembler *as = &g->as;

	if (node->child_count > 1) {
		gen_operands(g, node);
	} else {
		gen_scalar(g, node->children[0]);
		emit_number(as, R2, UINT64_MAX);
	}
	gen_jump_if_doubted(g, watch, &is_unknown);
	gen_own_read(g, node, place, &done);
	if (node->child_count == 1 && node->type->size >= RARELY_CUT_BYTES && gen_takes_shortcut(g))
		try_plain_string(g, node->type->size, place, &done);
	emit_move(as, R4, R2);
	gen_pass_place(g, R2, place);
	emit_move(as, R1, FRAME_OFFSET);
	emit_move(as, R3, R0);
	emit_number(as, R5,
		    WITH_FAILURE(node->type->size, gen_failure_word(g, node, FAILURE_READ)));
	gen_call_reader(g, node->builtin == BUILTIN_STRING ? "read_string" : "read_bytes");
	emit_jump(as, &done);

	emit_label(as, &is_unknown);
	point_at_place(g, R2, place);
	emit_number(as, R1, (uint64_t)BLOB_UNREADABLE << 32);
	emit_store(as, 8, R2, 0, R1);
	emit_number(as, R0, 0);
	emit_label(as, &done);
}

/* Calls a routine on two blobs, and a number if there is one. */
static void gen_on_two_blobs(struct generator *g, const struct node *node, const char *routine)
{
	uint32_t left = gen_place(g, node->children[0]), right = gen_place(g, node->children[1]);

	if (node->child_count > 2) {
		gen_scalar(g, node->children[2]);
		emit_move(&g->as, R3, R0);
	}
	frame_offset(g, R1, left);
	frame_offset(g, R2, right);
	emit_call(&g->as, routine);
}

static void gen_strcat(struct generator *g, const struct node *node, uint32_t place)
{
	uint32_t tail;

	frame_copy(g, place, gen_place(g, node->children[0]), node->type);
	tail = gen_place(g, node->children[1]);
	frame_offset(g, R1, place);
	frame_offset(g, R2, tail);
	emit_number(&g->as, R3, node->type->size);
	emit_call(&g->as, "blob_append");
}

static void gen_prefix(struct generator *g, const struct node *node, uint32_t place)
{
	uint32_t whole = gen_place(g, node->children[0]);

	gen_scalar(g, node->children[1]);
	emit_move(&g->as, R3, R0);
	frame_offset(g, R1, place);
	frame_offset(g, R2, whole);
	emit_call(&g->as, "blob_prefix");
}

static void gen_stack(struct generator *g, const struct node *node, uint32_t place)
{
	for (const struct early_stack *early = g->scope.early_stacks; early; early = early->next)
		if (early->node == node)
			return frame_copy(g, place, early->place, node->type);
	emit_load(&g->as, 8, R1, R10, SAVED_CONTEXT);
	frame_address(g, R2, place);
	emit_number(&g->as, R3, node->type->stack_frames);
	emit_number(&g->as, R4, node->type->stack_mode | g->scope.body->stack_flags);
	frame_load(g, R5, HIT(slot));
	if ((node->type->stack_mode & STACK_MODE_MASK) == STACK_MODE_RAW)
		emit_call(&g->as, "stack_capture_raw");
	else if (g->plan->options.may_meet_python)
		emit_call(&g->as, "stack_capture_with_python");
	else
		emit_call(&g->as, "stack_capture");
}

static void gen_stack_depth(struct generator *g, const struct node *node)
{
	uint32_t place = gen_place(g, node->children[0]);

	gen_note_unfinished_stacks(g, node, node->children[0]->type, place);
	frame_address(g, R1, place);
	emit_call(&g->as, "stack_depth");
}

void gen_early_stacks(struct generator *g, const struct node *node)
{
	struct early_stack *early;

	for (size_t i = 0; i < node->child_count; i++)
		gen_early_stacks(g, node->children[i]);
	if (node->kind != NODE_CALL || node->builtin != BUILTIN_STACK)
		return;
	early = arena_new(&g->plan->layout->arena, struct early_stack);
	*early = (struct early_stack){ node, gen_place(g, node), g->scope.early_stacks };
	g->scope.early_stacks = early;
}

/* A signal that could not be read is not sent, and such a status is 1. */
static void gen_on_scalar(struct generator *g, const struct node *node, const char *routine,
			  enum bpf_func_id helper)
{
	uint32_t watch = gen_can_doubt(g, node) ? gen_watch_faults(g) : 0;
	struct label is_doubted = { 0 };

	gen_scalar(g, node->children[0]);
	emit_number(&g->as, R1, 1);
	gen_jump_if_doubted(g, watch, &is_doubted);
	emit_move(&g->as, R1, R0);
	if (!routine)
		emit_helper(&g->as, helper);
	emit_label(&g->as, &is_doubted);
	if (routine)
		emit_call(&g->as, routine);
	else
		emit_number(&g->as, R0, 0);
}

/* Nothing is written where the address or the bytes could not be read. */
static void gen_write(struct generator *g, const struct node *node)
{
	uint32_t watch = gen_watch_faults(g), address = gen_place(g, node->children[0]);
	uint32_t bytes = gen_place(g, node->children[1]);
	struct label done = { 0 };

	emit_number(&g->as, R0, 0);
	gen_jump_if_doubted(g, watch, &done);
	frame_load(g, R1, address);
	frame_offset(g, R2, bytes);
	emit_call(&g->as, "write_target");
	emit_label(&g->as, &done);
}

static void gen_read_failed(struct generator *g)
{
	frame_load(g, R1, HIT(faults));
	frame_load(g, R0, HIT(faults_asked));
	frame_store(g, HIT(faults_asked), R1);
	emit_alu(&g->as, BPF_SUB, R0, R1);
	emit_alu_number(&g->as, BPF_RSH, R0, 63);
}

static void gen_call(struct generator *g, const struct node *node, uint32_t place)
{
	struct assembler *as = &g->as;

	switch (node->builtin) {
	case BUILTIN_NCPUS:
		return emit_number(as, R0, g->plan->options.cpu_count);
	case BUILTIN_ELAPSED:
		return gen_elapsed(g);
	case BUILTIN_COMM:
		return gen_comm(g, place);
	case BUILTIN_LEADER_COMM:
	case BUILTIN_PARENT_COMM:
	case BUILTIN_COMM_OF:
		return gen_task_comm(g, node, place);
	case BUILTIN_NAME_OF:
		return gen_name(g, node, place);
	case BUILTIN_WRITE:
		return gen_write(g, node);
	case BUILTIN_PARENT_PID:
		return gen_parent_pid(g, node);
	case BUILTIN_LOAD_BIAS:
		return frame_load(g, R0, g->scope.body->fetched[FETCH_LOAD_BIAS]);
	case BUILTIN_SITE_TEXT:
		return gen_site_text(g, node, place);
	case BUILTIN_STRING:
	case BUILTIN_BYTES:
		return gen_read_blob(g, node, place);
	case BUILTIN_LENGTH:
		return emit_load(as, 4, R0, FRAME, (int32_t)gen_place(g, node->children[0]));
	case BUILTIN_PREFIX:
		return gen_prefix(g, node, place);
	case BUILTIN_STRNCMP:
		return gen_on_two_blobs(g, node, "blobs_differ");
	case BUILTIN_STRSTR:
		return gen_on_two_blobs(g, node, "blob_find");
	case BUILTIN_STRCAT:
		return gen_strcat(g, node, place);
	case BUILTIN_BSWAP:
		gen_scalar(g, node->children[0]);
		return emit_byte_swap(as, R0, node->type->size);
	case BUILTIN_STACK:
		return gen_stack(g, node, place);
	case BUILTIN_STACK_DEPTH:
		return gen_stack_depth(g, node);
	case BUILTIN_SIGNAL:
		return gen_on_scalar(g, node, NULL, BPF_FUNC_send_signal);
	case BUILTIN_SIGNAL_THREAD:
		return gen_on_scalar(g, node, NULL, BPF_FUNC_send_signal_thread);
	case BUILTIN_EXIT:
		return gen_on_scalar(g, node, "request_exit", BPF_FUNC_unspec);
	case BUILTIN_READ_FAILED:
		return gen_read_failed(g);
	default:
		return;
	}
}

void gen_builtin(struct generator *g, const struct node *node, uint32_t place)
{
	if (node->builtin < ARRAY_SIZE(helper_values) && helper_values[node->builtin].helper)
		return gen_helper_value(g, &helper_values[node->builtin]);
	gen_call(g, node, place);
	gen_extend(g, R0, node->type);
}
