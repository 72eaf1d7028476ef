#include "base/ranking.h"

#include <stdbool.h>
#include <string.h>

#include "base/memory.h"

#define DIGITS 16 /* the bytes of minor, and then of major */

static uint8_t digit_of(const struct ranked *rank, unsigned int place)
{
	return (place < 8 ? rank->minor : rank->major) >> place % 8 * 8;
}

static void deal_by_digit(const struct ranked *from, struct ranked *to, size_t count,
			  unsigned int place)
{
	size_t next[UINT8_MAX + 2] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[digit_of(&from[i], place) + 1]++;
	for (size_t digit = 1; digit <= UINT8_MAX; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[next[digit_of(&from[i], place)]++] = from[i];
}

/* A radix sort, which skips the digits that all have in common. */
static void sort_by_numbers(struct ranked *ranks, size_t count)
{
	struct ranked *spare = xreallocarray(NULL, count, sizeof(*spare));
	struct ranked varying = { 0 };
	bool is_in_spare = false;

	for (size_t i = 1; i < count; i++) {
		varying.major |= ranks[i].major ^ ranks->major;
		varying.minor |= ranks[i].minor ^ ranks->minor;
	}
	for (unsigned int place = 0; place < DIGITS; place++) {
		if (!digit_of(&varying, place))
			continue;
		deal_by_digit(is_in_spare ? spare : ranks, is_in_spare ? ranks : spare, count,
			      place);
		is_in_spare = !is_in_spare;
	}
	if (is_in_spare)
		memcpy(ranks, spare, count * sizeof(*ranks));
	free(spare);
}

struct tie {
	tie_breaker break_tie;
	const void *context;
};

static int compare_tied(const void *left, const void *right, void *context)
{
	const struct ranked *a = left, *b = right;
	const struct tie *tie = context;

	return tie->break_tie(a->item, b->item, tie->context);
}

void ranking_sort(struct ranked *ranks, size_t count, tie_breaker break_tie, const void *context)
{
	sort_by_numbers(ranks, count);
	for (size_t first = 0, end; first < count; first = end) {
		for (end = first + 1; end < count; end++)
			if (ranks[end].major != ranks[first].major ||
			    ranks[end].minor != ranks[first].minor)
				break;
		if (end - first > 1)
			qsort_r(ranks + first, end - first, sizeof(*ranks), compare_tied,
				&(struct tie){ break_tie, context });
	}
}
