/* A run of code as instructions, with what a glance tells of where its functions start and end. */
#pragma once

#include "base/table.h"
#include "stack/flow_state.h"

enum flow_start {
	START_NONE,
	START_LIKELY, /* its address is computed, or it opens a frame */
	START_SURE,   /* it has a symbol, or is called */
};

struct flow_node {
	struct flow_instruction instruction;
	uint32_t position;
	uint32_t function;	/* the number of starts up to here */
	uint8_t start;		/* enum flow_start */
	bool is_near_constants; /* so it may be no instruction, and its target tells nothing */
	bool is_jumped_to;
	bool is_foreign; /* a start, or jumped to from beyond one, as a function's cold part is */

	/* What flow.c finds. */
	bool is_disputed;
	struct flow_state state; /* before it runs */
	uint32_t stretch;
};

struct flow_graph {
	const struct flow_code *code;
	VEC(struct flow_node) nodes;
	struct table dead_ends; /* the addresses of functions that may not return */
};

void flow_graph_build(const struct flow_code *code, struct flow_graph *graph);
void flow_graph_free(struct flow_graph *graph);

/* NULL unless an instruction starts there. */
struct flow_node *flow_node_at(const struct flow_graph *graph, uint64_t address);

/* The next that is not padding, or NULL if none is near. */
struct flow_node *flow_node_after(const struct flow_graph *graph, struct flow_node *node);

/* Whether its target shows no way back, or a call of it ends a function somewhere. */
bool flow_may_not_return(const struct flow_graph *graph, const struct flow_node *call);

/* Whether the code after it may have nothing to do with it. */
static inline bool flow_ends_block(const struct flow_node *node)
{
	return node->instruction.transfer >= TRANSFER_JUMP;
}
