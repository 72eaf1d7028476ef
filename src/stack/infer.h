/* Rules for code that has no CFI, where the code itself leaves no doubt. */
#pragma once

#include "stack/cfi.h"
#include "target/image.h"

/* Link-time addresses, rising. */
struct code_gaps {
	struct code_gap {
		uint64_t start, end;
	} * items;
	size_t count, capacity;
};

/* Gives rules in any order, and only inside the gaps. Of two that overlap, the lower holds. */
void infer_rules(struct image *image, const struct code_gaps *gaps, const struct rule_sink *sink);
