/* Prints a map: merges, sorts and spells its entries. */
#pragma once

#include "runtime/flow.h"
#include "runtime/value.h"

struct map_view {
	const struct map *map;
	struct map_flow flow;
	uint64_t top;	  /* only so many of the largest, or 0 */
	uint64_t divisor; /* or 0 */
	bool is_json;
};

/* Appends nothing for a map without entries. */
void map_print(struct printer *printer, const struct map_view *view,
	       const struct map_contents *contents, struct buffer *out);
