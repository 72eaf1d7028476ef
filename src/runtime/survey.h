/* What the runtime learns by reading the checked script. */
#pragma once

#include "script/ast.h"

struct survey {
	/*
	 * By action. Bit N: field N may hold something traced. The others can only be the script's
	 * own literals, such as colours, however they got there, and are left as written.
	 */
	uint64_t *traced_fields;
	struct map_survey {
		bool holds_traced;
		bool is_assigned; /* changed by more than adding and subtracting */
	} * maps;
};

/* Replaces an earlier result; a zeroed struct has none. */
void survey_script(const struct script *script, struct survey *survey);
void survey_free(struct survey *survey);
