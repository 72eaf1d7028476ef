/*
 * Histogram buckets. Bucket 0 holds what is below the range: negatives, for hist(). With k bits,
 * hist() has a bucket for each value below 2^k, then 2^k buckets for each power of two.
 * lhist()'s last bucket holds what is at or above `high`.
 */
#pragma once

#include "bpf/hit.h"
#include "script/ast.h"

static inline uint32_t hist_bucket_count(unsigned int bits)
{
	return 1 + ((65 - bits) << bits);
}

static inline uint32_t map_bucket_count(const struct map *map)
{
	if (map->kind == MAP_HIST)
		return hist_bucket_count(map->hist_bits);
	if (map->kind == MAP_LHIST)
		return 2 + ((uint64_t)map->high - map->low + map->step - 1) / map->step;
	return 0;
}

/* One more than are shown, so that even a series of one does not reuse a slot at once. */
static inline uint32_t series_slot_count(const struct map *map)
{
	return map->kind == MAP_TSERIES ? map->series.length + 1 : 0;
}

static inline uint32_t aggregation_size(const struct map *map)
{
	if (map->kind == MAP_COUNT)
		return offsetof(struct aggregation, total);
	return sizeof(struct aggregation) + map_bucket_count(map) * sizeof(uint64_t) +
	       series_slot_count(map) * sizeof(struct series_slot);
}
