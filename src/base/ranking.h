/* Sorts many things without visiting them, which would miss the cache at each comparison. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The two numbers sum up an item's place: where they differ, they must agree with its order. */
struct ranked {
	uint64_t major, minor;
	const void *item;
};

typedef int (*tie_breaker)(const void *left_item, const void *right_item, const void *context);

/* Rising by major, then by minor, and then as `break_tie` says. */
void ranking_sort(struct ranked *ranks, size_t count, tie_breaker break_tie, const void *context);
