/* The `count` bits from bit `low` up of an instruction word. */
#pragma once

#include <stdint.h>

static inline uint32_t field(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1U << count) - 1);
}

static inline int64_t signed_field(uint32_t word, unsigned low, unsigned count)
{
	return (int64_t)((uint64_t)field(word, low, count) << (64 - count)) >> (64 - count);
}
