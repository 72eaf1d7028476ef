/* Where the probes go that see a function return. */
#pragma once

#include "target/function_exits.h"
#include "target/function_hazards.h"

/* Replaces the exits. Returns NULL, or why there is no safe way and what to do instead. */
const char *exits_place(struct hazards *hazards, const struct body *body, bool is_go,
			struct exits *exits);
