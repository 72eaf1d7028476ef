/* A row's buckets, merged to one for each power of two: few enough to read, or to scrape. */
#pragma once

#include "output/event.h"

/* Zeroed is empty. Bucket i holds the numbers of i bits. */
struct histogram {
	uint64_t negative, counts[65];
	size_t first, end; /* all other buckets are empty */
};

static inline uint64_t histogram_min(size_t bucket)
{
	return bucket ? 1ULL << (bucket - 1) : 0;
}

static inline uint64_t histogram_max(size_t bucket)
{
	return bucket ? histogram_min(bucket) * 2 - 1 : 0;
}

static inline void histogram_add(struct histogram *histogram, const struct aggregate_row *row)
{
	for (size_t i = 0; i < row->bucket_count; i++) {
		const struct bucket *bucket = &row->buckets[i];
		size_t bits = bucket->min ? 64 - __builtin_clzll(bucket->min) : 0;

		if (bucket->is_negative) {
			histogram->negative += bucket->count;
			continue;
		}
		histogram->counts[bits] += bucket->count;
		if (!histogram->end || bits < histogram->first)
			histogram->first = bits;
		if (bits >= histogram->end)
			histogram->end = bits + 1;
	}
}
