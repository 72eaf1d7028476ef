/* Where the probes go that see a function return. */
#pragma once

#include "target/function_hazards.h"

struct exits {
	struct exit {
		uint64_t address;
		bool uses_trampoline;
		const char *why;
		int32_t sp_change; /* that the function has yet to undo */
	} * items;
	size_t count, capacity;
};

/* Replaces the exits. Returns NULL, or why there is no safe way and what to do instead. */
const char *exits_place(struct hazards *hazards, const struct body *body, bool is_go,
			struct exits *exits);
