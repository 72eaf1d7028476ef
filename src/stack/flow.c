/*
 * Functions start at symbols, at the targets of calls, and at addresses that the code computes.
 * From each start, every path is followed while counting how far sp is below the CFA and noting
 * where registers are saved. Compiled code agrees with itself: paths meet at one depth, and return
 * at the depth they started with. A function in which they do not gets no rules.
 *
 * What no path reaches is a case of a switch, or a function that only a table points to. Each
 * guess is tried, and kept only if it runs into a return or a known path that bears it out.
 */
#include "stack/flow.h"

#include <string.h>

#include "base/table.h"

#define DEPTH_UNKNOWN INT32_MIN
#define DEEPEST (1 << 28)
/* Failed guesses may redo a function's work this many times over. */
#define EFFORT 8

/* Distances below the CFA. */
struct frame_state {
	int32_t sp;
	int32_t fp;		       /* 0 unless it is the frame pointer */
	int32_t saved[FLOW_REGISTERS]; /* 0 while it is in its register */
};

struct node {
	struct flow_instruction instruction;
	struct frame_state state; /* before it runs */
	uint32_t position, attempt;
	bool is_start, is_reached;
};

struct edge {
	size_t to;
	struct frame_state state;
};

struct flow {
	const struct flow_code *code;
	struct frame_state entry;
	VEC(struct node) nodes;
	struct table never_return; /* addresses */

	size_t first, end; /* the nodes of the function at hand */
	VEC(struct edge) edges, after_calls;
	VEC(size_t) reached; /* by the attempt at hand */
	bool is_contradicted, is_confirmed, has_switch;
	struct frame_state at_switch;
	size_t effort_left;
	uint32_t attempt;
};

static struct node *node_at(const struct flow *flow, uint64_t address)
{
	uint64_t position = address - flow->code->address;
	size_t low = 0, high = position < flow->code->size ? flow->nodes.count : 0;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (flow->nodes.items[middle].position == position)
			return &flow->nodes.items[middle];
		if (flow->nodes.items[middle].position < position)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

static void mark_start(struct flow *flow, uint64_t address)
{
	struct node *node = node_at(flow, address);

	if (node)
		node->is_start = true;
}

static void decode(struct flow *flow)
{
	const struct flow_code *code = flow->code;

	for (size_t at = 0; at < code->size; at += vec_last(&flow->nodes)->instruction.size)
		vec_push(&flow->nodes, { .position = at,
					 .instruction = code->machine == UNWIND_AARCH64
								? flow_decode_aarch64(code, at)
								: flow_decode_x86_64(code, at) });
	for (size_t i = 0; i < code->function_count; i++)
		mark_start(flow, code->functions[i]);
	mark_start(flow, code->entry);
	vec_for_each(node, &flow->nodes)
		if (node->instruction.kind == FLOW_CALL)
			mark_start(flow, node->instruction.target);
}

/* Only after a function's end: a computed address may also be a label within one. */
static void find_computed_starts(struct flow *flow)
{
	vec_for_each(node, &flow->nodes) {
		struct node *target =
			node->instruction.kind == FLOW_NEXT && node->instruction.target
				? node_at(flow, node->instruction.target)
				: NULL;
		const struct flow_instruction *first = target ? &target->instruction : NULL;

		/* A function that makes calls soon moves sp, and a label does not. */
		for (size_t i = 0; first && i < 8 && target + i <= vec_last(&flow->nodes); i++) {
			first = &target[i].instruction;
			if (first->sp_change < 0 && (first->effect == EFFECT_SAVE || i < 4))
				target->is_start = true;
			if (first->kind != FLOW_NEXT || first->sp_change)
				break;
		}
	}
}

/* A call that is the last instruction of a function shows that its target never returns. */
static void find_never_return(struct flow *flow)
{
	const struct flow_instruction *last = NULL;

	vec_for_each(node, &flow->nodes) {
		if (node->is_start && last && last->kind == FLOW_CALL && last->target)
			table_intern(&flow->never_return, &last->target, sizeof(last->target))
				->value = flow;
		if (node->instruction.kind != FLOW_PADDING)
			last = &node->instruction;
	}
}

static void move_registers(const struct flow_instruction *instruction, struct frame_state *state)
{
	for (int i = 0; i < 2; i++) {
		uint8_t number = instruction->registers[i];
		int64_t offset = instruction->offset + 8 * i;

		if (number == FLOW_OTHER)
			continue;
		if (instruction->effect == EFFECT_RESTORE && number == KEPT_FP && state->fp) {
			state->sp = (int32_t)(state->fp + offset);
			state->fp = 0;
		}
		if (state->sp == DEPTH_UNKNOWN)
			continue;
		if (instruction->effect == EFFECT_SAVE && !state->saved[number])
			state->saved[number] = (int32_t)(state->sp - offset);
		else if (instruction->effect == EFFECT_RESTORE &&
			 state->saved[number] == state->sp - offset)
			state->saved[number] = 0;
	}
}

static void set_depth(struct frame_state *state, int32_t base, int64_t offset)
{
	int64_t depth = base - offset;

	state->sp = base == DEPTH_UNKNOWN || depth < 0 || depth > DEEPEST ? DEPTH_UNKNOWN
									  : (int32_t)depth;
}

static void execute(const struct flow *flow, const struct flow_instruction *instruction,
		    struct frame_state *state)
{
	if (instruction->effect == EFFECT_RESTORE)
		move_registers(instruction, state);
	set_depth(state, state->sp, instruction->sp_change);
	if (instruction->effect == EFFECT_SAVE) {
		move_registers(instruction, state);
	} else if (instruction->effect == EFFECT_SP_FROM_FP) {
		set_depth(state, state->fp ?: DEPTH_UNKNOWN, instruction->offset);
	} else if (instruction->effect == EFFECT_SP_UNKNOWN) {
		state->sp = DEPTH_UNKNOWN;
	} else if (instruction->effect == EFFECT_FP_FROM_SP) {
		/* A frame pointer points at its own saved value, just below the return address. */
		int32_t returns = flow->entry.sp ?: state->saved[FLOW_LINK];
		int32_t record = state->saved[KEPT_FP];

		state->fp =
			record == (int64_t)state->sp - instruction->offset && record == returns + 8
				? record
				: 0;
	}
}

static bool is_known(const struct flow *flow, const struct frame_state *state)
{
	return state->fp || state->sp >= flow->entry.sp;
}

static bool agree(const struct frame_state *a, const struct frame_state *b)
{
	return a->fp == b->fp && (a->fp || a->sp == b->sp);
}

static bool ends_block(const struct flow *flow, const struct node *node)
{
	const struct flow_instruction *instruction = &node->instruction;

	if (instruction->kind == FLOW_CALL)
		return table_get(&flow->never_return, &instruction->target, sizeof(uint64_t));
	return instruction->kind >= FLOW_JUMP;
}

static void follow_target(struct flow *flow, uint64_t address, const struct frame_state *state)
{
	const struct node *target = node_at(flow, address);
	size_t index = target ? (size_t)(target - flow->nodes.items) : SIZE_MAX;

	if (index >= flow->first && index < flow->end)
		vec_push(&flow->edges, { index, *state });
	else if (target && target->is_start && agree(state, &flow->entry))
		flow->is_confirmed = true; /* a tail call */
}

static void visit(struct flow *flow, struct edge edge, bool is_certain)
{
	struct node *node = &flow->nodes.items[edge.to];
	const struct flow_instruction *instruction = &node->instruction;

	node->is_reached = true;
	node->state = edge.state;
	vec_push(&flow->reached, edge.to++);
	execute(flow, instruction, &edge.state);
	if (!is_known(flow, &edge.state) || instruction->kind == FLOW_STOP)
		return;
	if (instruction->kind == FLOW_RETURN) {
		flow->is_confirmed = true;
		flow->is_contradicted |= !agree(&edge.state, &flow->entry);
	} else if (instruction->kind == FLOW_CALL) {
		if (!ends_block(flow, node))
			vec_push(&flow->after_calls, edge);
	} else if (instruction->kind == FLOW_JUMP && !instruction->target) {
		/* With no frame, it is as likely a tail call. */
		if (!flow->has_switch || !agree(&edge.state, &flow->entry))
			flow->at_switch = edge.state;
		flow->has_switch = true;
	} else {
		if (instruction->kind == FLOW_JUMP || instruction->kind == FLOW_BRANCH)
			follow_target(flow, instruction->target, &edge.state);
		if (instruction->kind == FLOW_PADDING && !is_certain)
			vec_push(&flow->after_calls, edge);
		else if (instruction->kind != FLOW_JUMP)
			vec_push(&flow->edges, edge);
	}
}

/* Takes the next edge to follow. What is after a call comes last, as the call may not return. */
static bool next_edge(struct flow *flow, struct edge *edge, bool *is_certain)
{
	*is_certain = flow->edges.count;
	if (*is_certain)
		*edge = flow->edges.items[--flow->edges.count];
	else if (flow->after_calls.count)
		*edge = flow->after_calls.items[--flow->after_calls.count];
	else
		return false;
	return true;
}

/* Follows all paths from a node, and takes it back unless they bear the state out. */
static bool attempt(struct flow *flow, size_t from, struct frame_state state, bool needs_proof)
{
	struct frame_state at_switch = flow->at_switch;
	bool is_certain, had_switch = flow->has_switch;
	struct edge edge;

	flow->attempt++;
	flow->edges.count = flow->after_calls.count = flow->reached.count = 0;
	flow->is_contradicted = flow->is_confirmed = false;
	vec_push(&flow->edges, { from, state });
	while (!flow->is_contradicted && next_edge(flow, &edge, &is_certain)) {
		struct node *node = &flow->nodes.items[edge.to];

		if (edge.to == flow->end)
			continue;
		if (!node->is_reached) {
			node->attempt = flow->attempt;
			visit(flow, edge, is_certain);
		} else if (is_certain) {
			flow->is_contradicted = !agree(&node->state, &edge.state);
			flow->is_confirmed |= node->attempt != flow->attempt;
		}
	}
	if (!flow->is_contradicted && (flow->is_confirmed || !needs_proof))
		return true;
	vec_for_each(index, &flow->reached)
		flow->nodes.items[*index].is_reached = false;
	flow->effort_left -=
		flow->reached.count < flow->effort_left ? flow->reached.count : flow->effort_left;
	flow->at_switch = at_switch;
	flow->has_switch = had_switch;
	return false;
}

/* On x86-64 this sets up a frame pointer, whatever came before it. */
static bool is_prologue(const struct flow *flow, size_t index)
{
	const struct node *node = &flow->nodes.items[index];

	return flow->entry.sp && index + 1 < flow->end && node->instruction.effect == EFFECT_SAVE &&
	       node->instruction.sp_change && node->instruction.registers[0] == KEPT_FP &&
	       node[1].instruction.effect == EFFECT_FP_FROM_SP && !node[1].instruction.offset;
}

static void follow_function(struct flow *flow)
{
	bool is_block_start = true;

	flow->has_switch = false;
	flow->effort_left = EFFORT * (flow->end - flow->first);
	if (flow->nodes.items[flow->first].is_start &&
	    !attempt(flow, flow->first, flow->entry, false))
		return;
	for (size_t i = flow->first; i < flow->end && flow->effort_left; i++) {
		const struct node *node = &flow->nodes.items[i];

		if (node->instruction.kind == FLOW_PADDING)
			continue;
		if (is_block_start && !node->is_reached &&
		    !(flow->has_switch && attempt(flow, i, flow->at_switch, true)))
			attempt(flow, i, flow->entry, true);
		if (!node->is_reached && is_prologue(flow, i))
			attempt(flow, i, flow->entry, false);
		is_block_start = ends_block(flow, node);
	}
}

static struct unwind_rule rule_of(const struct flow *flow, const struct frame_state *state)
{
	int32_t returns = flow->entry.sp ?: state->saved[FLOW_LINK];
	struct unwind_rule rule = {
		.kind = state->fp ? RULE_FROM_KEPT : RULE_FROM_SP,
		.cfa_offset = state->fp ?: state->sp,
		.return_kind = returns ? SAVED_AT_CFA : SAVED_IN_REGISTER,
		.return_offset = returns ? -returns : AARCH64_LINK_REGISTER,
	};

	for (int kept = 0; kept < KEPT_COUNT; kept++) {
		rule.kept_kind[kept] = state->saved[kept] ? SAVED_AT_CFA : SAVED_UNCHANGED;
		rule.kept_offset[kept] = -state->saved[kept];
	}
	return rule;
}

/* One rule for each run of instructions with the same state. */
static void give_rules(const struct flow *flow, const struct rule_sink *sink)
{
	const struct node *nodes = flow->nodes.items;
	uint64_t base = flow->code->address;

	for (size_t i = flow->first, next; i < flow->end; i = next) {
		struct unwind_rule rule;

		for (next = i + 1;
		     next < flow->end && nodes[next].is_reached == nodes[i].is_reached &&
		     !memcmp(&nodes[next].state, &nodes[i].state, sizeof(nodes[i].state));)
			next++;
		if (!nodes[i].is_reached)
			continue;
		rule = rule_of(flow, &nodes[i].state);
		sink->add(sink->context, base + nodes[i].position,
			  base + nodes[next - 1].position + nodes[next - 1].instruction.size,
			  &rule);
	}
}

/* A program's entry point is the end of every stack, up to its first jump. */
static void give_entry_rule(struct flow *flow, const struct rule_sink *sink)
{
	const struct unwind_rule rule = { .kind = RULE_END, .extra = WALK_COMPLETE };
	const struct node *node = &flow->nodes.items[flow->first];

	while (flow->first + 1 < flow->end && node->instruction.kind <= FLOW_CALL)
		node = &flow->nodes.items[++flow->first];
	sink->add(sink->context, flow->code->entry,
		  flow->code->address + node->position + node->instruction.size, &rule);
	flow->first++;
}

void flow_infer(const struct flow_code *code, const struct rule_sink *sink)
{
	struct flow flow = { .code = code, .entry.sp = code->machine == UNWIND_AARCH64 ? 0 : 8 };

	decode(&flow);
	find_computed_starts(&flow);
	find_never_return(&flow);
	for (; flow.first < flow.nodes.count; flow.first = flow.end) {
		do
			flow.end++;
		while (flow.end < flow.nodes.count && !flow.nodes.items[flow.end].is_start);
		if (code->address + flow.nodes.items[flow.first].position == code->entry)
			give_entry_rule(&flow, sink);
		if (flow.first < flow.end)
			follow_function(&flow);
		give_rules(&flow, sink);
	}
	vec_free(&flow.nodes);
	vec_free(&flow.edges);
	vec_free(&flow.after_calls);
	vec_free(&flow.reached);
	table_free(&flow.never_return);
}
