#include "stack/flow_graph.h"

#include <sys/param.h>

#include "base/bisect.h"

/* How many instructions into a function its frame is looked for. */
#define PROLOGUE_REACH 12
#define MOST_PADDING 64 /* instructions inside a function */
/* Through how many wrappers a function that never returns is seen. */
#define DEAD_END_DEPTH 3
/* Constants among the code seldom pass for more instructions in a row than this. */
#define CONSTANTS_REACH 16

struct flow_node *flow_node_at(const struct flow_graph *graph, uint64_t address)
{
	uint64_t position = address - graph->code->address;
	size_t index = position < graph->code->size
			       ? vec_bisect(node, &graph->nodes, node->position < position)
			       : graph->nodes.count;

	if (index == graph->nodes.count || graph->nodes.items[index].position != position)
		return NULL;
	return &graph->nodes.items[index];
}

struct flow_node *flow_node_after(const struct flow_graph *graph, struct flow_node *node)
{
	for (int count = 0; count < MOST_PADDING && node++ != vec_last(&graph->nodes); count++)
		if (!node->instruction.is_padding || node->start)
			return node;
	return NULL;
}

static void mark_start(struct flow_node *node, enum flow_start start)
{
	if (node && node->start < start)
		node->start = start;
}

/* A function that makes calls soon moves sp, and a label whose address is taken does not. */
static bool soon_moves_sp(const struct flow_graph *graph, const struct flow_node *node)
{
	for (size_t i = 0; i < PROLOGUE_REACH && node + i <= vec_last(&graph->nodes); i++)
		if (node[i].instruction.transfer || node[i].instruction.sp_change)
			return node[i].instruction.sp_change < 0;
	return false;
}

static bool sets_up_frame_pointer(const struct flow_graph *graph, const struct flow_node *node)
{
	return node != vec_last(&graph->nodes) && node->instruction.effect == EFFECT_SAVE &&
	       node->instruction.sp_change && node->instruction.registers[0] == KEPT_FP &&
	       node[1].instruction.effect == EFFECT_FP_FROM_SP && !node[1].instruction.offset;
}

static void find_constants(struct flow_graph *graph)
{
	size_t count = graph->nodes.count, marked = 0;

	for (size_t i = 0; i < count; i++) {
		if (!graph->nodes.items[i].instruction.is_invalid)
			continue;
		for (marked = MAX(marked + CONSTANTS_REACH, i) - CONSTANTS_REACH;
		     marked < MIN(i + CONSTANTS_REACH, count); marked++)
			graph->nodes.items[marked].is_near_constants = true;
	}
}

/* Then no function starts there. */
static bool is_run_into(const struct flow_graph *graph, const struct flow_node *node)
{
	return node != graph->nodes.items && !flow_ends_block(node - 1) &&
	       !node[-1].instruction.is_padding;
}

static void find_starts(struct flow_graph *graph)
{
	const struct flow_code *code = graph->code;

	for (size_t i = 0; i < code->function_count; i++)
		mark_start(flow_node_at(graph, code->functions[i]), START_SURE);
	mark_start(flow_node_at(graph, code->entry), START_SURE);
	vec_for_each(node, &graph->nodes) {
		struct flow_node *target = flow_node_at(graph, node->instruction.target);

		if (!target || node->is_near_constants || is_run_into(graph, target))
			continue;
		if (node->instruction.transfer == TRANSFER_CALL)
			mark_start(target, START_SURE);
		else if (!node->instruction.transfer && soon_moves_sp(graph, target))
			mark_start(target, START_LIKELY);
	}
}

static void find_jumps(struct flow_graph *graph)
{
	uint32_t function = 0;

	vec_for_each(node, &graph->nodes) {
		node->is_foreign = node->start;
		node->function = function += node->is_foreign;
	}
	vec_for_each(node, &graph->nodes) {
		uint8_t transfer = node->instruction.transfer;
		struct flow_node *target = transfer == TRANSFER_BRANCH || transfer == TRANSFER_JUMP
						   ? flow_node_at(graph, node->instruction.target)
						   : NULL;

		if (!target)
			continue;
		target->is_jumped_to = true;
		/* A cold part also jumps back, into the middle of its function. */
		target->is_foreign |= target->function < node->function && !node->is_near_constants;
	}
}

static void note_dead_end(struct flow_graph *graph, uint64_t address)
{
	table_intern(&graph->dead_ends, &address, sizeof(address))->value = graph;
}

static void find_ends(struct flow_graph *graph)
{
	vec_for_each(node, &graph->nodes) {
		const struct flow_instruction *instruction = &node->instruction;
		struct flow_node *next = flow_ends_block(node) && !instruction->is_padding
						 ? flow_node_after(graph, node)
						 : NULL;

		if (next && sets_up_frame_pointer(graph, next)) {
			mark_start(next, START_LIKELY);
			next->is_foreign = true;
		}
		if (instruction->transfer == TRANSFER_CALL && instruction->target &&
		    (!next || next->is_foreign || next->instruction.transfer == TRANSFER_STOP))
			note_dead_end(graph, instruction->target);
	}
}

/* Reads on for as long as a branch or a call that returns leads further. */
static bool has_way_back(const struct flow_graph *graph, const struct flow_node *start)
{
	const struct flow_node *furthest = start;

	for (const struct flow_node *node = start;
	     node <= vec_last(&graph->nodes) && node->function == start->function; node++) {
		uint8_t transfer = node->instruction.transfer;

		if (transfer == TRANSFER_RETURN)
			return true;
		if (transfer == TRANSFER_BRANCH || transfer == TRANSFER_JUMP) {
			const struct flow_node *target =
				flow_node_at(graph, node->instruction.target);

			if (!target || target->function != start->function)
				return true;
			furthest = MAX(furthest, target);
		}
		if (node >= furthest && flow_ends_block(node) &&
		    (transfer != TRANSFER_CALL || flow_may_not_return(graph, node)))
			break;
	}
	return false;
}

static void find_dead_ends(struct flow_graph *graph)
{
	for (int depth = 0; depth < DEAD_END_DEPTH; depth++)
		vec_for_each(node, &graph->nodes)
			if (node->start == START_SURE && !has_way_back(graph, node))
				note_dead_end(graph, graph->code->address + node->position);
}

bool flow_may_not_return(const struct flow_graph *graph, const struct flow_node *call)
{
	return table_get(&graph->dead_ends, &call->instruction.target, sizeof(uint64_t));
}

void flow_graph_build(const struct flow_code *code, struct flow_graph *graph)
{
	*graph = (struct flow_graph){ .code = code };
	for (size_t at = 0; at < code->size; at += vec_last(&graph->nodes)->instruction.size)
		vec_push(&graph->nodes, { .position = at, .instruction = flow_decode(code, at) });
	find_constants(graph);
	find_starts(graph);
	find_jumps(graph);
	find_ends(graph);
	find_dead_ends(graph);
}

void flow_graph_free(struct flow_graph *graph)
{
	vec_free(&graph->nodes);
	table_free(&graph->dead_ends);
}
