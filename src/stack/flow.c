/*
 * From each function's start, every path is followed while counting how far sp is below the CFA and
 * noting where registers are saved. That is exact up to a call. A call may never return, and then
 * the code after it belongs to another path or another function.
 *
 * So code is taken in stretches, each from a start or a call up to the next calls. Compiled code
 * agrees with itself: paths meet in one state, and return in the state they started with. A stretch
 * that does not is dropped. One that runs into a return or a settled path is proved, and so are
 * those that led to it. Where anything hints that a call does not return, only proof will do.
 *
 * What no path reaches is a case of a switch, a handler of exceptions, or a function that only a
 * table points to. Each guess at its state is tried, and kept only with proof.
 */
#include <string.h>

#include "stack/flow_graph.h"

/* Failed guesses may redo the work this many times over. */
#define EFFORT 16
#define GUESSING_ROUNDS 2

/* A node's `stretch` is one of these, or a place among those of the attempt at hand. */
enum {
	UNREACHED,
	SETTLED,
	FIRST_STRETCH
};

struct edge {
	struct flow_node *to;
	struct flow_state state;
};

struct stretch {
	struct edge first;
	uint32_t parent; /* the one with the call, or UNREACHED */
	bool is_guess, needs_proof;
	bool is_trusted; /* neither it nor any that led to it needed proof */
	/* A compiler bends the calling convention only for a callee that it knows. */
	bool keeps_convention;
	bool is_suspect; /* it leads to a contradiction that no call explains */
	bool is_proved, is_contradicted, is_kept;
};

struct flow {
	struct flow_graph graph;
	uint8_t machine;
	struct flow_state entry;
	size_t wasted; /* visits that settled nothing */
	bool has_disputes;

	/* Of the attempt at hand. */
	VEC(struct stretch) stretches;
	VEC(uint32_t) waiting[2]; /* the second for those that a jump may reach first */
	VEC(struct edge) edges;
	VEC(struct flow_node *) reached;
	uint32_t current;
};

static struct stretch *stretch_of(const struct flow *flow, uint32_t number)
{
	return &flow->stretches.items[number - FIRST_STRETCH];
}

static void add_stretch(struct flow *flow, struct stretch stretch, bool is_late)
{
	stretch.is_trusted = !stretch.needs_proof &&
			     (!stretch.parent || stretch_of(flow, stretch.parent)->is_trusted);
	vec_push(&flow->waiting[is_late], FIRST_STRETCH + flow->stretches.count);
	vec_push(&flow->stretches, stretch);
}

static void cross_call(struct flow *flow, struct flow_node *call, const struct flow_state *state)
{
	struct flow_node *next = flow_node_after(&flow->graph, call);
	struct stretch after = { .first = { call + 1, *state }, .parent = flow->current };
	bool may_not_return = flow_may_not_return(&flow->graph, call);

	if (!next || next->is_foreign || call[1].is_disputed)
		return;
	if (may_not_return)
		after.first.state.saved[KEPT_BX] = FLOW_UNKNOWN;
	after.keeps_convention = flow_may_call(flow->machine, state);
	/* An i386 function may take its arguments off the stack. */
	after.needs_proof = may_not_return || next != call + 1 || next->is_jumped_to ||
			    (flow->machine == UNWIND_I386 && !state->fp);
	/* What lies past such a call may bear out a wrong guess. */
	if (!after.needs_proof || !stretch_of(flow, FIRST_STRETCH)->is_guess)
		add_stretch(flow, after, next->is_jumped_to);
}

/* By a return or a tail call. */
static void leave_function(struct flow *flow, const struct flow_state *state)
{
	struct stretch *stretch = stretch_of(flow, flow->current);

	if (flow_states_agree(state, &flow->entry))
		stretch->is_proved = true;
	else
		stretch->is_contradicted = true;
}

static void go_to(struct flow *flow, struct flow_node *node, const struct flow_state *state)
{
	if (node && node->start == START_SURE)
		leave_function(flow, state);
	else if (node && node->is_disputed)
		stretch_of(flow, flow->current)->is_suspect = true;
	else if (node)
		vec_push(&flow->edges, { node, *state });
}

static void visit(struct flow *flow, struct flow_node *node, struct flow_state state)
{
	const struct flow_instruction *instruction = &node->instruction;
	struct stretch *stretch = stretch_of(flow, flow->current);
	uint8_t transfer = instruction->transfer;

	node->stretch = flow->current;
	node->state = state;
	vec_push(&flow->reached, node);
	if ((transfer == TRANSFER_CALL && stretch->keeps_convention &&
	     !flow_may_call(flow->machine, &state)) ||
	    !flow_execute(flow->machine, instruction, &state))
		stretch->is_contradicted = true;
	if (stretch->is_contradicted || !flow_finds_caller(flow->machine, &state))
		return;
	if (transfer == TRANSFER_RETURN)
		leave_function(flow, &state);
	else if (transfer == TRANSFER_CALL)
		cross_call(flow, node, &state);
	else if (transfer == TRANSFER_BRANCH || transfer == TRANSFER_JUMP)
		go_to(flow, flow_node_at(&flow->graph, instruction->target), &state);
	if (!flow_ends_block(node) && node != vec_last(&flow->graph.nodes))
		go_to(flow, node + 1, &state);
}

static void meet(struct flow *flow, const struct edge *edge)
{
	struct stretch *stretch = stretch_of(flow, flow->current);

	if (flow_states_agree(&edge->state, &edge->to->state)) {
		stretch->is_proved |= edge->to->stretch == SETTLED;
		return;
	}
	stretch->is_contradicted = true;
	if (edge->to->stretch != SETTLED)
		stretch_of(flow, edge->to->stretch)->needs_proof = true;
	if (stretch->is_trusted)
		flow->has_disputes = edge->to->is_disputed = true;
}

static void follow_stretch(struct flow *flow, uint32_t number)
{
	const struct stretch *stretch = stretch_of(flow, number);
	size_t first_reached = flow->reached.count;

	flow->current = number;
	if ((stretch->parent && stretch_of(flow, stretch->parent)->is_contradicted) ||
	    (stretch->first.to->stretch && stretch->needs_proof)) {
		stretch_of(flow, number)->is_contradicted = true;
		return;
	}
	flow->edges.count = 0;
	vec_push(&flow->edges, stretch->first);
	while (flow->edges.count && !stretch_of(flow, number)->is_contradicted) {
		struct edge edge = flow->edges.items[--flow->edges.count];

		if (edge.to->stretch)
			meet(flow, &edge);
		else
			visit(flow, edge.to, edge.state);
	}
	for (; stretch_of(flow, number)->is_contradicted && flow->reached.count > first_reached;
	     flow->wasted++)
		flow->reached.items[--flow->reached.count]->stretch = UNREACHED;
}

static void settle(struct flow *flow)
{
	for (size_t i = flow->stretches.count; i--;) {
		struct stretch *stretch = &flow->stretches.items[i];

		if (!stretch->parent)
			continue;
		if (stretch->is_proved && !stretch->is_contradicted)
			stretch_of(flow, stretch->parent)->is_proved = true;
		else if ((stretch->is_contradicted || stretch->is_suspect) && !stretch->needs_proof)
			stretch_of(flow, stretch->parent)->is_suspect = stretch->needs_proof = true;
	}
	vec_for_each(stretch, &flow->stretches) {
		bool is_implied = !stretch->needs_proof &&
				  (!stretch->parent || stretch_of(flow, stretch->parent)->is_kept);

		stretch->is_kept = !stretch->is_contradicted && (stretch->is_proved || is_implied);
	}
	vec_for_each(node, &flow->reached) {
		(*node)->stretch =
			stretch_of(flow, (*node)->stretch)->is_kept ? SETTLED : UNREACHED;
		flow->wasted += !(*node)->stretch;
	}
}

/* Follows all paths from a node that is not yet settled, and settles what they bear out. */
static void attempt(struct flow *flow, struct flow_node *node, struct flow_state state,
		    enum flow_start start)
{
	size_t taken[2] = { 0 };

	if (node->stretch || flow->wasted > EFFORT * flow->graph.nodes.count)
		return;
	flow->stretches.count = flow->reached.count = 0;
	flow->waiting[0].count = flow->waiting[1].count = 0;
	add_stretch(flow,
		    (struct stretch){ .first = { node, state },
				      .is_guess = start == START_NONE,
				      .needs_proof = start == START_NONE,
				      .keeps_convention = start != START_SURE ||
							  flow->machine == UNWIND_AARCH64 },
		    false);
	while (taken[0] + taken[1] < flow->stretches.count) {
		bool is_late = taken[0] == flow->waiting[0].count;

		follow_stretch(flow, flow->waiting[is_late].items[taken[is_late]++]);
	}
	settle(flow);
}

static void follow_starts(struct flow *flow)
{
	vec_for_each(node, &flow->graph.nodes)
		node->stretch = UNREACHED;
	for (enum flow_start start = START_SURE; start; start--)
		vec_for_each(node, &flow->graph.nodes)
			if (node->start == start)
				attempt(flow, node, flow->entry, start);
}

/* Nothing that follows would tell if the guess had bx in the wrong place. */
static void guess_like(struct flow *flow, struct flow_node *node, const struct flow_node *model)
{
	struct flow_state state;

	if (!model || flow_states_agree(&model->state, &flow->entry))
		return;
	state = model->state;
	state.saved[KEPT_BX] = FLOW_UNKNOWN;
	attempt(flow, node, state, START_NONE);
}

static void guess_in_function(struct flow *flow, struct flow_node *first, struct flow_node *end)
{
	size_t most_wasted = flow->wasted + EFFORT * (end - first);
	const struct flow_node *last_switch = NULL, *last_call = NULL;

	for (int round = 0; round < GUESSING_ROUNDS; round++) {
		bool is_block_start = true;

		for (struct flow_node *node = first; node < end; node++) {
			const struct flow_instruction *instruction = &node->instruction;

			if (instruction->is_padding)
				continue;
			if (is_block_start && !node->stretch && flow->wasted < most_wasted) {
				guess_like(flow, node, last_switch);
				guess_like(flow, node, last_call);
				attempt(flow, node, flow->entry, START_NONE);
			}
			is_block_start = flow_ends_block(node);
			if (!node->stretch || flow_states_agree(&node->state, &flow->entry))
				continue;
			if (instruction->transfer == TRANSFER_CALL)
				last_call = node;
			else if (instruction->transfer == TRANSFER_JUMP && !instruction->target)
				last_switch = node;
		}
	}
}

static void guess(struct flow *flow)
{
	struct flow_node *first = flow->graph.nodes.items, *last = vec_last(&flow->graph.nodes);

	for (struct flow_node *node = first; node <= last; node++) {
		if (node == last || node[1].function != first->function) {
			guess_in_function(flow, first, node + 1);
			first = node + 1;
		}
	}
}

/* A program's entry point is the end of every stack, up to its first jump. */
static void give_entry_rule(struct flow *flow, const struct rule_sink *sink)
{
	const struct unwind_rule rule = { .kind = RULE_END, .extra = WALK_COMPLETE };
	const struct flow_code *code = flow->graph.code;
	struct flow_node *node = flow_node_at(&flow->graph, code->entry);

	if (!node)
		return;
	for (;; node++) {
		node->stretch = UNREACHED;
		if (node == vec_last(&flow->graph.nodes) || node[1].start ||
		    (flow_ends_block(node) && node->instruction.transfer != TRANSFER_CALL))
			break;
	}
	sink->add(sink->context, code->entry,
		  code->address + node->position + node->instruction.size, &rule);
}

/* One rule for each run of instructions with the same state. */
static void give_rules(const struct flow *flow, const struct rule_sink *sink)
{
	const struct flow_node *nodes = flow->graph.nodes.items;
	size_t count = flow->graph.nodes.count;
	uint64_t base = flow->graph.code->address;

	for (size_t i = 0, next; i < count; i = next) {
		struct unwind_rule rule;

		for (next = i + 1;
		     next < count && nodes[next].stretch == nodes[i].stretch &&
		     !memcmp(&nodes[next].state, &nodes[i].state, sizeof(nodes->state));)
			next++;
		if (!nodes[i].stretch)
			continue;
		rule = flow_rule(flow->machine, &nodes[i].state);
		sink->add(sink->context, base + nodes[i].position,
			  base + nodes[next - 1].position + nodes[next - 1].instruction.size,
			  &rule);
	}
}

void flow_infer(const struct flow_code *code, const struct rule_sink *sink)
{
	struct flow flow = { .machine = code->arch->machine };

	if (!code->size)
		return;
	flow.entry = flow_entry_state(flow.machine);
	flow_graph_build(code, &flow.graph);
	follow_starts(&flow);
	/* A branch that is never taken may lead anywhere, and which one it is nobody can tell. */
	if (flow.has_disputes)
		follow_starts(&flow);
	guess(&flow);
	give_entry_rule(&flow, sink);
	give_rules(&flow, sink);
	flow_graph_free(&flow.graph);
	vec_free(&flow.stretches);
	vec_free(&flow.waiting[0]);
	vec_free(&flow.waiting[1]);
	vec_free(&flow.edges);
	vec_free(&flow.reached);
}
