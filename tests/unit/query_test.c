#include <errno.h>

#include "cmd/options.h"
#include "cmd/quantity.h"
#include "query/grep.h"
#include "query/rows.h"
#include "test.h"

TEST(durations)
{
	static const struct {
		const char *text;
		uint64_t ns; /* 0: refused */
	} rows[] = {
		{ "500ms", 500000000 },
		{ "1.5s", 1500000000 },
		{ "2m", 120000000000 },
		{ "3", 3000000000 },
		{ ".5us", 500 },
		{ "1h", 3600000000000 },
		{ "0", 0 },
		{ "", 0 },
		{ "s", 0 },
		{ "-1s", 0 },
		{ "1.5ns", 0 },
		{ "1.2.3s", 0 },
		{ "10 s", 0 },
		{ "1e3", 0 },
		{ "999999d", 0 },
		{ "99999999999999999999999", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct error err;
		uint64_t ns;

		test_context("'%s'", rows[i].text);
		CHECK_EQ(parse_duration("-d", rows[i].text, &ns, &err) ? 0 : ns, rows[i].ns);
	}
}

TEST(sizes_and_counts)
{
	struct error err;
	uint64_t number;

	CHECK_EQ(parse_size("-b", "1.5MiB", 1, 1 << 30, &number, &err), 0);
	CHECK_EQ(number, 3 << 19);
	CHECK_EQ(parse_size("-b", "2G", 1, 1 << 30, &number, &err), -EINVAL);
	CHECK_EQ(parse_count("-n", "18446744073709551617", 1, UINT64_MAX, &number, &err), -EINVAL);
	CHECK_EQ(parse_count("-n", "7x", 1, 10, &number, &err), -EINVAL);
	CHECK_CONTAINS(err.message, "-n needs a whole number from 1 to 10");
}

TEST(a_command_keeps_its_own_options)
{
	char *words[] = { "attach", "a:b", "--grep", "--", "-n3", "c:d",
			  "--",	    "ls",  "-n",     "--", NULL };
	struct options options;

	CHECK_EQ(options_parse(FOR_ATTACH, ARRAY_SIZE(words) - 1, words, &options), OPTIONS_PARSED);
	CHECK_EQ(options.words.count, 2);
	CHECK_STR(options.query.grep, "--");
	CHECK_EQ(options.query.event_limit, 3);
	CHECK(options.target.command == words + 7);
	options_free(&options);
}

TEST(formats_imply_their_input)
{
	struct query folded = { 0 }, metrics = { 0 }, timeline = { .is_latency = true };
	struct error err;

	CHECK_EQ(query_complete(&folded, "folded", &err), 0);
	CHECK(folded.aggregates && folded.has_stack && !folded.key_count);
	CHECK_EQ(query_complete(&metrics, "openmetrics", &err), 0);
	CHECK(metrics.aggregates && metrics.key_count == 1 && metrics.keys[0].kind == KEY_PROBE);
	CHECK_EQ(query_complete(&timeline, "perfetto", &err), 0);
	CHECK(timeline.prints_spans && !timeline.aggregates && !timeline.has_stack);
}

TEST(grep_takes_any_bytes_and_no_cut_for_an_end)
{
	struct value text = value_of_text(VALUE_STRING, "\xff caf\xc3\xa9");
	struct value error = value_of_text(VALUE_ERROR, "cafe");
	struct grep *grep;
	struct error err;

	CHECK_EQ(grep_new("--grep", "caf.$", &grep, &err), 0);
	CHECK_EQ(grep_values(grep, &text, 1, &err), 1);
	CHECK_EQ(grep_values(grep, &error, 1, &err), 0);
	text.is_truncated = true;
	CHECK_EQ(grep_values(grep, &text, 1, &err), 0);
	grep_free(grep);
}

TEST(grep_crosses_stray_bytes)
{
	static const struct {
		const char *pattern, *text;
		bool is_cut;
		int result;
	} rows[] = {
		{ "^SELECT.*WHERE$", "SELECT caf\xe9, a, b, c, d, e, f, g, h, \xff WHERE", false,
		  1 },
		{ "caf\xc3\xa9", "caf\xe9", false, 1 },
		{ "^\\xff\\x80$", "\xff\x80", false, 1 },
		{ "^..$", "\xff\xc3\xa9", false, 1 },
		{ "[\xc3\xa9]", "\xff\xc3\xbc", false, 0 },
		{ "b\\z", "ab", false, 1 },
		{ "b\\z", "ab", true, 0 },
		{ "b\\Z", "ab", true, 0 },
		{ "^$", "", false, 1 },
		{ "^(a+)+$", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", false, -EINVAL },
	};
	struct grep *grep;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct value text = value_of_text(VALUE_STRING, rows[i].text);

		test_context("%s", rows[i].pattern);
		text.is_truncated = rows[i].is_cut;
		CHECK_EQ(grep_new("--grep", rows[i].pattern, &grep, &err), 0);
		CHECK_EQ(grep_values(grep, &text, 1, &err), rows[i].result);
		grep_free(grep);
	}
	CHECK_EQ(grep_new("--grep", "a\\C", &grep, &err), -EINVAL);
}

TEST(rows_merge_equal_numbers_only)
{
	static const struct value keys[] = {
		{ .kind = VALUE_SIGNED, .bits = 7 },
		{ .kind = VALUE_HEX, .bits = 7 },
		{ .kind = VALUE_SIGNED, .bits = UINT64_MAX },
		{ .kind = VALUE_UNSIGNED, .bits = UINT64_MAX },
		{ .kind = VALUE_NULL },
		{ .kind = VALUE_UNSIGNED },
		{ .kind = VALUE_STRING, .bytes = "" },
	};
	struct query query = { .keys = { { KEY_ARGUMENT, "k" } }, .key_count = 1, .sum = "s" };
	struct rows *rows = rows_new(&query);
	struct aggregate aggregate;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		rows_add(rows, &keys[i], NULL,
			 &(struct tally){ .count = 1, .total.bits = UINT64_MAX });
	aggregate = rows_aggregate(rows);
	CHECK_EQ(aggregate.row_count, ARRAY_SIZE(keys) - 1);
	CHECK_EQ(aggregate.rows[0].count, 2);
	CHECK_EQ(aggregate.rows[0].sum.kind, VALUE_ERROR);
	CHECK_EQ(aggregate.rows[1].sum.kind, VALUE_UNSIGNED);
	rows_free(rows);
}

static int compare_numbers(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static void check_percentile(uint64_t estimate, const uint64_t *sorted, size_t count,
			     size_t percent)
{
	uint64_t truth = sorted[(count * percent + 99) / 100 - 1];
	uint64_t error = estimate > truth ? estimate - truth : truth - estimate;

	CHECK_MSG(error <= truth / 64, "p%zu is %ju, not %ju", percent, (uintmax_t)estimate,
		  (uintmax_t)truth);
}

TEST(percentiles_are_within_the_stated_error)
{
	struct query query = { .is_latency = true, .key_limit = 1 };

	for (uint64_t seed = 1; seed <= 200; seed++) {
		struct rows *rows = rows_new(&query);
		uint64_t state = seed, samples[500], in_buckets = 0;
		size_t count = 1 + test_random(&state) % ARRAY_SIZE(samples);
		const struct aggregate_row *row;

		test_context("seed %ju", (uintmax_t)seed);
		for (size_t i = 0; i < count; i++) {
			samples[i] = test_random(&state);
			samples[i] >>= 10 + test_random(&state) % 54;
			CHECK(rows_add_event(rows, &(struct event){ .duration_ns = samples[i] },
					     (struct sample){ 0 }, (struct sample){ 0 }));
		}
		qsort(samples, count, sizeof(*samples), compare_numbers);
		row = rows_aggregate(rows).rows;
		check_percentile(row->p50, samples, count, 50);
		check_percentile(row->p90, samples, count, 90);
		check_percentile(row->p99, samples, count, 99);
		CHECK_EQ(row->max, samples[count - 1]);
		for (const struct bucket *bucket = row->buckets;
		     bucket < row->buckets + row->bucket_count; bucket++) {
			CHECK(samples[in_buckets] >= bucket->min);
			in_buckets += bucket->count;
			CHECK(samples[in_buckets - 1] <= bucket->max);
		}
		CHECK_EQ(in_buckets, count);
		rows_free(rows);
	}
}
