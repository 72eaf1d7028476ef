/* Where the values that a script prints can come from, as its checked text shows. */
#pragma once

#include "script/ast.h"

struct flow {
	/*
	 * By action. Bit N: field N may hold something traced. The others can only be the script's
	 * own literals, such as colours, however they got there, and are left as written.
	 */
	uint64_t *traced_fields;
	struct map_flow {
		bool holds_traced;
		bool is_assigned; /* changed by more than adding and subtracting */
	} * maps;
};

/* Replaces an earlier result; a zeroed struct has none. */
void flow_follow(const struct script *script, struct flow *flow);
void flow_free(struct flow *flow);
