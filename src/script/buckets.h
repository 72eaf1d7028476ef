/*
 * Histogram buckets. Bucket 0 holds what is below the range: negatives, for hist(). With k bits,
 * hist() has a bucket for each value below 2^k, then 2^k buckets for each power of two.
 * lhist()'s last bucket holds what is at or above `high`.
 */
#pragma once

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
