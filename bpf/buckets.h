/* Logarithmic histogram buckets, the same in the kernel and in `report`. See script/buckets.h. */
#pragma once

#include <stdint.h>

/* Without branches, so that the verifier has one path to walk. */
static inline uint64_t highest_bit(uint64_t value)
{
	for (unsigned int shift = 1; shift < 64; shift *= 2)
		value |= value >> shift;
	value >>= 1;
	value -= (value >> 1) & 0x5555555555555555ULL;
	value = (value & 0x3333333333333333ULL) + ((value >> 2) & 0x3333333333333333ULL);
	value = (value + (value >> 4)) & 0x0f0f0f0f0f0f0f0fULL;
	return (value * 0x0101010101010101ULL) >> 56;
}

/* For a value that is not negative. */
static inline uint64_t hist_bucket(uint64_t value, uint64_t bits)
{
	uint64_t shift = highest_bit(value | 1ULL << bits) - bits;

	return 1 + (shift << bits) + (value >> shift);
}

/* The least value of a bucket from 1 on. One past the last bucket gives 0, which is 2^64. */
static inline uint64_t hist_bucket_start(uint64_t bucket, uint64_t bits)
{
	uint64_t position = bucket - 1, group = position >> bits;
	uint64_t shift = group ? group - 1 : 0;

	return shift < 64 ? (position - (shift << bits)) << shift : 0;
}
