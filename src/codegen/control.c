/*
 * Blocks, conditionals and loops.
 *
 * A loop's body is a callback of bpf_loop() or bpf_for_each_map_elem(). A long block is cut into
 * parts that are global functions: the verifier takes each alone, which keeps its time linear and
 * its list of open branches, like our jumps, within their limits.
 */
#include "codegen/generator.h"

/* Of the kernel's 8 frames, the deepest routine needs the rest. */
#define DEEPEST_LOOP 4

/* A loop's words in the frame. */
#define LOOP_HAS_ENDED 0
#define LOOP_NEXT 8 /* the next value of a range; the count for len() */
#define LOOP_END 16 /* the end of a range; the epoch of a map */
#define LOOP_SIZE 24

enum part_ending {
	PART_DONE,
	PART_RETURNS,
	PART_BREAKS,
	PART_CONTINUES
};

static const char *add_outline(struct generator *g, struct outline outline)
{
	outline.name = arena_printf(&g->plan->layout->arena, "outlined_%zu", g->outlines.count);
	outline.scope = g->scope;
	outline.scope.depth++;
	if (g->as.is_reachable)
		vec_push(&g->outlines, outline);
	return outline.name;
}

void gen_call_part(struct generator *g, struct outline outline)
{
	emit_move(&g->as, R1, FRAME_OFFSET);
	emit_call(&g->as, add_outline(g, outline));
}

void gen_begin_part(struct generator *g, const struct outline *part)
{
	emit_function(&g->as, part->name, 1);
	emit_move(&g->as, FRAME_OFFSET, R1);
	frame_enter(g);
	g->scope.in_part = true;
}

static void exit_with(struct generator *g, struct label *label, int result)
{
	emit_label(&g->as, label);
	emit_number(&g->as, R0, result);
	emit_exit(&g->as);
}

static void write_statements(struct generator *g, const struct outline *part)
{
	struct label done = { 0 };

	gen_begin_part(g, part);
	for (size_t i = part->first; i < part->end; i++)
		gen_discard(g, part->node->children[i]);
	exit_with(g, &done, PART_DONE);
	exit_with(g, g->scope.on_return, PART_RETURNS);
	exit_with(g, g->scope.on_break, PART_BREAKS);
	exit_with(g, g->scope.on_continue, PART_CONTINUES);
}

static void call_part(struct generator *g, const struct node *block, size_t first, size_t end,
		      const struct survey *survey)
{
	struct assembler *as = &g->as;

	gen_call_part(
		g, (struct outline){
			   .write = write_statements, .node = block, .first = first, .end = end });
	if (survey->returns || survey->jumps)
		emit_jump_if_number(as, BPF_JEQ, R0, PART_RETURNS, g->scope.on_return);
	if (survey->leaves_loop) {
		emit_jump_if_number(as, BPF_JEQ, R0, PART_BREAKS, g->scope.on_break);
		emit_jump_if_number(as, BPF_JEQ, R0, PART_CONTINUES, g->scope.on_continue);
	}
}

/* How far the statements from `first` can go in one part. A global function has no context. */
static size_t part_end(const struct node *block, size_t first, size_t count, struct survey *survey)
{
	size_t end = first;

	for (; end < count; end++) {
		struct survey longer = *survey;

		survey_add(&longer, block->children[end]);
		if (longer.nodes > NODES_IN_A_PART || longer.needs_context)
			break;
		*survey = longer;
	}
	return end;
}

static void gen_block(struct generator *g, const struct node *block, uint32_t place)
{
	bool has_value = block->type->kind != TYPE_VOID;
	size_t count = block->child_count - has_value;
	struct survey whole = { 0 };

	if (!g->scope.in_part && count > 1)
		survey_add(&whole, block);
	for (size_t next = 0; next < count;) {
		struct survey survey = { 0 };
		size_t end =
			whole.nodes > NODES_IN_A_PART ? part_end(block, next, count, &survey) : 0;

		if (survey.nodes > NODES_IN_A_PART / 8) {
			call_part(g, block, next, end, &survey);
			next = end;
		} else {
			gen_discard(g, block->children[next++]);
		}
	}
	if (has_value)
		gen_node(g, block->children[count], place);
}

static void gen_branch(struct generator *g, const struct node *choice, size_t index, uint32_t place)
{
	if (choice->type->kind != TYPE_VOID)
		gen_node(g, choice->children[index], place);
	else if (index < choice->child_count)
		gen_discard(g, choice->children[index]);
}

static void gen_if(struct generator *g, const struct node *node, uint32_t place)
{
	struct label otherwise = { 0 }, is_doubted = { 0 }, done = { 0 };
	uint32_t watch = gen_watch_test(g, node);

	gen_test(g, node->children[0], watch, &otherwise, &is_doubted);
	gen_branch(g, node, 1, place);
	if (node->child_count > 2 || watch)
		emit_jump(&g->as, &done);
	if (watch) {
		emit_label(&g->as, &is_doubted);
		gen_pass_over(g, node);
		if (type_is_scalar(node->type))
			emit_number(&g->as, R0, 0);
		else if (node->type->kind != TYPE_VOID)
			gen_set_unreadable(g, node->type, place);
		emit_jump(&g->as, &done);
	}
	emit_label(&g->as, &otherwise);
	gen_branch(g, node, 2, place);
	emit_label(&g->as, &done);
}

static bool is_over_map(const struct node *loop)
{
	return loop->kind == NODE_FOR_MAP || loop->kind == NODE_MAP_LENGTH;
}

static void step_while(struct generator *g, const struct node *loop)
{
	struct label is_doubted = { 0 }, holds = { 0 };
	uint32_t watch = gen_watch_test(g, loop);

	gen_test(g, loop->children[0], watch, g->scope.on_break, &is_doubted);
	if (!watch)
		return;
	emit_jump(&g->as, &holds);
	emit_label(&g->as, &is_doubted);
	gen_pass_over(g, loop);
	emit_jump(&g->as, g->scope.on_break);
	emit_label(&g->as, &holds);
}

static void step_range(struct generator *g, const struct outline *loop)
{
	const struct variable *counter = loop->node->variable;

	frame_load(g, R0, loop->place + LOOP_NEXT);
	frame_load(g, R1, loop->place + LOOP_END);
	emit_jump_if(&g->as, counter->type->is_signed ? BPF_JSGE : BPF_JGE, R0, R1,
		     g->scope.on_break);
	frame_store(g, g->scope.body->variables[counter->index], R0);
	frame_add(g, loop->place + LOOP_NEXT, 1);
}

/* The callback has the key in R2 and the value in R3. */
static void step_map(struct generator *g, const struct outline *loop)
{
	const struct map *map = loop->node->map;
	const struct map_layout *layout = gen_map_layout(g, map);
	const struct variable *pair = loop->node->variable;
	struct assembler *as = &g->as;
	uint32_t place;

	g->scope.in_map_loop = true;
	emit_move(as, HELD, R3);
	if (map->is_reset) {
		emit_load(as, 8, R0, R2, 0);
		frame_load(g, R1, loop->place + LOOP_END);
		emit_jump_if(as, BPF_JNE, R0, R1, g->scope.on_continue);
	}
	if (layout->has_digest) {
		emit_load(as, 8, R0, HELD, (int32_t)layout->present_offset);
		emit_jump_if_number(as, BPF_JEQ, R0, 0, g->scope.on_continue);
	}
	if (loop->node->kind == NODE_MAP_LENGTH)
		return frame_add(g, loop->place + LOOP_NEXT, 1);

	place = g->scope.body->variables[pair->index];
	emit_move(as, R0, layout->has_digest ? HELD : R2);
	gen_copy(g, FRAME, place + pair->type->members[0].offset, R0,
		 layout->has_digest ? layout->key_offset : 8 * map->is_reset,
		 type_storage(map->key));
	gen_map_value(g, map, HELD, place + pair->type->members[1].offset);
	if (type_is_scalar(pair->type->members[1].type))
		frame_store(g, place + pair->type->members[1].offset, R0);
}

static void write_callback(struct generator *g, const struct outline *loop)
{
	const struct node *node = loop->node;
	enum reg link = is_over_map(node) ? R4 : R2;
	struct assembler *as = &g->as;
	struct label done = { 0 };

	emit_function(as, loop->name, -1);
	emit_load(as, 8, FRAME_OFFSET, link, LINK_SIZE + SAVED_FRAME);
	if (loop->has_context) {
		emit_load(as, 8, R0, link, LINK_SIZE + SAVED_CONTEXT);
		emit_store(as, 8, R10, SAVED_CONTEXT, R0);
	}
	frame_enter(g);
	if (node->variable && g->scope.body->doubts[node->variable->index])
		frame_store_number(g, g->scope.body->doubts[node->variable->index], 0);
	if (node->kind == NODE_WHILE)
		step_while(g, node);
	else if (node->kind == NODE_FOR_RANGE)
		step_range(g, loop);
	else
		step_map(g, loop);
	if (node->child_count)
		gen_discard(g, node->children[node->child_count - 1]);
	exit_with(g, g->scope.on_continue, 0);

	emit_label(as, g->scope.on_return);
	frame_store_number(g, HIT(has_returned), 1);
	emit_label(as, g->scope.on_break);
	frame_store_number(g, loop->place + LOOP_HAS_ENDED, 1);
	exit_with(g, &done, 1);
}

/* Leaves the callback in R2, what it is given in R3, and no flags in R4. */
static void prepare_callback(struct generator *g, const struct node *loop, uint32_t words,
			     const struct survey *survey)
{
	struct assembler *as = &g->as;
	struct outline outline = { .write = write_callback,
				   .node = loop,
				   .place = words,
				   .has_context = survey->needs_context };

	if (g->scope.depth >= DEEPEST_LOOP)
		gen_refuse(g, loop->span, "loops are nested too deeply for the kernel; use unroll");
	emit_store(as, 8, R10, SAVED_FRAME, FRAME_OFFSET);
	emit_function_address(as, R2, add_outline(g, outline));
	emit_move(as, R3, R10);
	emit_alu_number(as, BPF_ADD, R3, -LINK_SIZE);
	emit_number(as, R4, 0);
}

static void compute_range(struct generator *g, const struct node *loop, uint32_t words,
			  struct label *is_skipped)
{
	uint32_t watch = gen_watch_test(g, loop);
	struct label is_known = { 0 };

	gen_value(g, loop->children[0], words + LOOP_NEXT);
	gen_value(g, loop->children[1], words + LOOP_END);
	if (!watch)
		return;
	gen_new_faults(g, watch);
	emit_jump_if_number(&g->as, BPF_JEQ, R4, 0, &is_known);
	gen_pass_over(g, loop);
	emit_jump(&g->as, is_skipped);
	emit_label(&g->as, &is_known);
}

static void run_counted_loop(struct generator *g, const struct node *loop, uint32_t words,
			     const struct survey *survey)
{
	struct label has_ended = { 0 };

	if (loop->kind == NODE_FOR_RANGE)
		compute_range(g, loop, words, &has_ended);
	frame_store_number(g, words + LOOP_HAS_ENDED, 0);
	prepare_callback(g, loop, words, survey);
	emit_number(&g->as, R1, MOST_ITERATIONS);
	emit_helper(&g->as, BPF_FUNC_loop);
	frame_load(g, R0, words + LOOP_HAS_ENDED);
	emit_jump_if_number(&g->as, BPF_JNE, R0, 0, &has_ended);
	gen_count_failure(g, loop, FAILURE_LOOP_LIMIT);
	emit_label(&g->as, &has_ended);
}

static void run_map_loop(struct generator *g, const struct node *loop, uint32_t words,
			 const struct survey *survey)
{
	const struct map_layout *layout = gen_map_layout(g, loop->map);

	if (!loop->map->key)
		return gen_refuse(g, loop->span, "this map has no keys to go through");
	if (loop->map->is_reset) {
		gen_state_address(g, R0, layout->state_word);
		gen_copy(g, FRAME, words + LOOP_END, R0, 0, 8);
	}
	frame_store_number(g, words + LOOP_NEXT, 0);
	prepare_callback(g, loop, words, survey);
	emit_symbol(&g->as, R1, layout->name, 0);
	emit_helper(&g->as, BPF_FUNC_for_each_map_elem);
	frame_load(g, R0, words + LOOP_NEXT);
}

static void gen_loop(struct generator *g, const struct node *loop)
{
	uint32_t words = frame_take(g, LOOP_SIZE);
	const struct early_stack *outer_stacks = g->scope.early_stacks;
	struct survey survey = { 0 };
	bool may_return;

	survey_add(&survey, loop);
	may_return = survey.returns || (survey.jumps && gen_can_doubt(g, loop));
	if (survey.needs_context && !g->scope.depth)
		gen_early_stacks(g, loop);
	if (may_return)
		frame_store_number(g, HIT(has_returned), 0);
	if (is_over_map(loop))
		run_map_loop(g, loop, words, &survey);
	else
		run_counted_loop(g, loop, words, &survey);
	g->scope.early_stacks = outer_stacks;
	if (may_return) {
		frame_load(g, R0, HIT(has_returned));
		emit_jump_if_number(&g->as, BPF_JNE, R0, 0, g->scope.on_return);
	}
}

void gen_control(struct generator *g, const struct node *node, uint32_t place)
{
	switch (node->kind) {
	case NODE_BLOCK:
		return gen_block(g, node, place);
	case NODE_IF:
		return gen_if(g, node, place);
	case NODE_BREAK:
		return emit_jump(&g->as, g->scope.on_break);
	case NODE_CONTINUE:
		return emit_jump(&g->as, g->scope.on_continue);
	case NODE_RETURN:
		return emit_jump(&g->as, g->scope.on_return);
	default:
		return gen_loop(g, node);
	}
}

void gen_outlines(struct generator *g)
{
	for (size_t i = 0; i < g->outlines.count; i++) {
		struct label on_break = { 0 }, on_continue = { 0 }, on_return = { 0 };
		struct outline outline = g->outlines.items[i];

		g->scope = outline.scope;
		g->scope.on_break = &on_break;
		g->scope.on_continue = &on_continue;
		g->scope.on_return = &on_return;
		outline.write(g, &outline);
	}
	g->scope = (struct scope){ 0 };
}
