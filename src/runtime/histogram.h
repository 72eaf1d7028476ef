/* The buckets of one hist() or lhist() entry, from the first that has a count to the last. */
#pragma once

#include "base/buffer.h"
#include "script/ast.h"

/* Counts are shown divided by `divisor`. */
void histogram_text(const struct map *map, const uint64_t *counts, uint64_t divisor,
		    struct buffer *out);
void histogram_json(const struct map *map, const uint64_t *counts, uint64_t divisor,
		    struct buffer *out);
