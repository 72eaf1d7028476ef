#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/compare.h"
#include "base/escape.h"
#include "base/ranking.h"
#include "test.h"

static void check_spelling(uint64_t number)
{
	struct buffer out = { 0 };
	char expected[80];

	buffer_add_unsigned(&out, number);
	buffer_add_byte(&out, ' ');
	buffer_add_signed(&out, (int64_t)number);
	buffer_add_byte(&out, ' ');
	buffer_add_hex(&out, number);
	snprintf(expected, sizeof(expected), "%" PRIu64 " %" PRId64 " %" PRIx64, number,
		 (int64_t)number, number);
	CHECK_STR(buffer_text(&out), expected);
	buffer_free(&out);
}

TEST(numbers_of_every_length)
{
	for (uint64_t bit = 0, power = 1; bit < 64; bit++, power *= 10) {
		check_spelling(power - 1);
		check_spelling(power);
		check_spelling((1ULL << bit) - 1);
		check_spelling(1ULL << bit);
	}
	check_spelling(UINT64_MAX);
}

TEST(escapes_at_every_place_of_a_long_text)
{
	static const char *const rows[][3] = {
		{ "\"", "\\\"", "\\\"" },
		{ "\\", "\\\\", "\\\\" },
		{ "\x1f", "\\x1f", "\\u001f" },
		{ "\x7f", "\\x7f", "\\u007f" },
		{ "\xff", "\\xff", "\\ufffd" },
		{ "\xc3\xa9\xc2\x85", "\xc3\xa9\\xc2\\x85", "\xc3\xa9\\u0085" },
		{ " ~\xe4\xb8\xad", " ~\xe4\xb8\xad", " ~\xe4\xb8\xad" },
	};
	const char *filler = "abcdefghijklmnopqrstuvwxyz0123456789";

	for (size_t row = 0; row < sizeof(rows) / sizeof(*rows); row++) {
		for (int place = 0; place < 36 * 36; place++) {
			struct buffer forms[3] = { 0 }, out = { 0 }, expected = { 0 };

			for (size_t i = 0; i < 3; i++)
				buffer_printf(&forms[i], "%.*s%s%.*s", place / 36, filler,
					      rows[row][i], place % 36, filler);
			escape_text(&out, forms[0].data, forms[0].length, ESCAPE_QUOTED);
			escape_json(&out, forms[0].data, forms[0].length);
			buffer_printf(&expected, "%s\"%s\"", forms[1].data, forms[2].data);
			CHECK_STR(buffer_text(&out), expected.data);
			for (size_t i = 0; i < 3; i++)
				buffer_free(&forms[i]);
			buffer_free(&out);
			buffer_free(&expected);
		}
	}
}

static int compare_places(const void *left, const void *right, const void *context)
{
	(void)context;
	return COMPARE(right, left);
}

static int compare_ranks(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	return COMPARE(a->major, b->major) ?:
		       COMPARE(a->minor, b->minor) ?: compare_places(a->item, b->item, NULL);
}

TEST(ranking_agrees_with_qsort)
{
	struct ranked ranks[300], expected[300];

	for (uint64_t count = 0, seed = 1; count < 300; count++) {
		/* A few bits vary, so that there are ties. */
		uint64_t mask = 0;

		for (uint64_t bits = count % 12; bits; bits--)
			mask |= 1ULL << test_random(&seed) % 64;
		for (size_t i = 0; i < count; i++)
			ranks[i] = expected[i] =
				(struct ranked){ test_random(&seed) & mask,
						 test_random(&seed) & mask >> 7, &ranks[i] };
		qsort(expected, count, sizeof(*expected), compare_ranks);
		ranking_sort(ranks, count, compare_places, NULL);
		CHECK_MEM(ranks, expected, count * sizeof(*ranks));
	}
}
