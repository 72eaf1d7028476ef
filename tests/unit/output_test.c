#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "output/render.h"
#include "output/sink.h"
#include "test.h"

#define TEXT(kind_, text)                                                \
	{                                                                \
		.kind = kind_, .bytes = text, .length = sizeof(text) - 1 \
	}
#define STRING(text) TEXT(VALUE_STRING, text)

static const struct frame frames[] = {
	{ .function = "leaf", .file = "/opt/app", .offset = 4457, .function_offset = 9 },
	{ .file = "/lib/libx.so", .offset = 0x20 },
	{ .function = "run", .file = "/srv/job.py", .line = 3, .is_python = true },
	{ .function = "a;b", .file = "/opt/app", .offset = 64, .source = "a.c", .line = 7 },
};
static const struct stack whole = { 0, frames, 4, STACK_END_COMPLETE };
static const struct stack partial = { 1, frames, 1, "no unwind table" };

static struct sink *open_sink(const char *format)
{
	struct sink_options options = { .format = format, .path = test_path("out") };
	struct sink *sink;
	struct error err;

	setenv("TZ", "UTC", 1);
	tzset();
	CHECK_MSG(!sink_open(&options, &sink, &err), "%s", err.message);
	return sink;
}

static const char *close_sink(struct sink *sink)
{
	struct error err;

	CHECK_EQ(sink->finish(sink, &(struct summary){ 0 }, &err), 0);
	sink->free(sink);
	return test_shell("grep -v '\"summary\"' %s", test_path("out"));
}

static const char *show_event(const char *format, const struct value *values, size_t count,
			      const struct stack *stack)
{
	static const char *const names[] = { "a", "b", "c", "d", "e", "retval" };
	struct event_shape shape = {
		.probe = "app:put", .names = names, .value_count = count, .has_retval = count == 6
	};
	struct event event = {
		.shape = &shape,
		.time_ns = 3723000042999,
		.pid = 7,
		.tid = 9,
		.comm = STRING("app"),
		.values = values,
		.stack = stack,
	};
	struct sink *sink = open_sink(format);
	struct error err;

	CHECK_EQ(sink->event(sink, &event, &err), 0);
	return close_sink(sink);
}

static const char *show_aggregate(const char *format, struct aggregate aggregate)
{
	struct sink *sink = open_sink(format);
	struct error err;

	aggregate.is_final = true;
	CHECK_EQ(sink->aggregate(sink, &aggregate, &err), 0);
	return close_sink(sink);
}

static const struct value odd_strings[] = {
	{ .kind = VALUE_NULL },
	STRING(""),
	TEXT(VALUE_ERROR, "bad address"),
	{ .kind = VALUE_STRING, .bytes = "ab", .length = 2, .is_truncated = true },
	STRING("\033[2J\"\xff\xc3\xa9\n"),
	{ .kind = VALUE_SIGNED, .bits = 1ULL << 63 },
};

TEST(text_tells_null_empty_unreadable_and_cut_apart)
{
	CHECK_STR(show_event("text", odd_strings, 6, NULL),
		  "01:02:03.000042 app[7/9] app:put a=NULL b=\"\" c=<unreadable: bad address> "
		  "d=\"ab\"... e=\"\\x1b[2J\\\"\\xff\xc3\xa9\\n\" retval=-9223372036854775808\n");
}

TEST(json_marks_unreadable_and_cut)
{
	CHECK_STR(show_event("json", odd_strings, 6, NULL),
		  "{\"type\":\"event\",\"time_ns\":3723000042999,\"pid\":7,\"tid\":9,\"comm\":"
		  "\"app\","
		  "\"probe\":\"app:put\",\"args\":{\"a\":null,\"b\":\"\",\"c\":null,\"d\":\"ab\","
		  "\"e\":\"\\u001b[2J\\\"\\ufffd\xc3\xa9\\n\"},\"retval\":-9223372036854775808,"
		  "\"errors\":{\"c\":\"bad address\"},\"truncated\":[\"d\"]}\n");
}

TEST(other_kinds_of_value)
{
	const struct value values[] = {
		{ .kind = VALUE_HEX, .bits = 255 },
		{ .kind = VALUE_CHAR, .bits = 0xe9 },
		TEXT(VALUE_BYTES, "\xde\0"),
		{ .kind = VALUE_SYMBOL, .bits = 16 },
		{ .kind = VALUE_FLOAT32, .bits = 0xff800000 },
	};

	CHECK_CONTAINS(show_event("text", values, 5, NULL),
		       " a=0xff b='\\xe9' c=[de 00] d=0x10 e=-inf\n");
	CHECK_CONTAINS(
		show_event("json", values, 5, NULL),
		"{\"a\":255,\"b\":\"\\u00e9\",\"c\":\"de00\",\"d\":\"0x10\",\"e\":\"-Infinity\"}}");
}

TEST(stacks)
{
	CHECK_CONTAINS(show_event("text", NULL, 0, &whole), "app:put\n"
							    "    leaf+0x9 (/opt/app)\n"
							    "    0x20 (/lib/libx.so)\n"
							    "    run at /srv/job.py:3 [python]\n"
							    "    a;b+0x0 at a.c:7 (/opt/app)\n");
	CHECK_CONTAINS(show_event("text", NULL, 0, &partial),
		       "    [the stack ends early: no unwind table]\n");
	CHECK_CONTAINS(
		show_event("json", NULL, 0, &whole),
		"\"args\":{},\"stack\":[{\"function\":\"leaf\",\"file\":\"/opt/app\","
		"\"offset\":4457},{\"function\":null,\"file\":\"/lib/libx.so\",\"offset\":32},"
		"{\"function\":\"run\",\"file\":\"/srv/job.py\",\"language\":\"python\","
		"\"line\":3},{\"function\":\"a;b\",\"file\":\"/opt/app\",\"offset\":64,"
		"\"source\":\"a.c\",\"line\":7}],\"stack_end\":\"complete\"}\n");
}

static const char *float_text(struct buffer *text, double number, bool is_narrow)
{
	struct value value = { .kind = is_narrow ? VALUE_FLOAT32 : VALUE_FLOAT64 };
	float narrow = is_narrow ? (float)number : 0;

	memcpy(&value.bits, is_narrow ? (void *)&narrow : (void *)&number, is_narrow ? 4 : 8);
	text->length = 0;
	render_float(text, &value);
	return buffer_text(text);
}

TEST(floats_are_short)
{
	struct buffer text = { 0 };

	CHECK_STR(float_text(&text, 2, false), "2.0");
	CHECK_STR(float_text(&text, -0.0, false), "-0.0");
	CHECK_STR(float_text(&text, 0.1, true), "0.1");
	CHECK_STR(float_text(&text, 0.1 + 0.2, false), "0.30000000000000004");
	CHECK_STR(float_text(&text, 1e300, false), "1e+300");
	CHECK_STR(float_text(&text, 5e-324, false), "5e-324");
	CHECK_STR(float_text(&text, 16777216, true), "16777216.0");
	CHECK_STR(float_text(&text, NAN, true), "nan");
	buffer_free(&text);
}

TEST(floats_read_back)
{
	struct buffer text = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 20000; i++) {
		uint64_t bits = test_random(&seed);
		double number = (double)(bits >> (bits % 50)) / pow(10, i % 12);
		float narrow = (float)number;

		if (i % 2) {
			memcpy(&number, &bits, sizeof(number));
			memcpy(&narrow, &bits, sizeof(narrow));
		}
		test_context("%" PRIx64, bits);
		CHECK(isnan(number) || strtod(float_text(&text, number, false), NULL) == number);
		CHECK(isnan(narrow) || strtof(float_text(&text, narrow, true), NULL) == narrow);
	}
	buffer_free(&text);
}

TEST(everyday_floats_have_the_fewest_digits)
{
	uint64_t seed = 5;

	for (int i = 0; i < 20000; i++) {
		/* From 2^-13 to 2^19; some with few bits, and some powers of two. */
		uint64_t fraction = test_random(&seed) >> 12 >> i % 53 << i % 53;
		struct value value = { .kind = VALUE_FLOAT64,
				       .bits = (1010 + test_random(&seed) % 32) << 52 | fraction };
		double number = value_as_double(&value);
		float narrow = (float)number;
		struct buffer text = { 0 };
		char expected[40];
		int decimals = 1;

		if (i % 2) {
			value = (struct value){ .kind = VALUE_FLOAT32 };
			memcpy(&value.bits, &narrow, sizeof(narrow));
			number = narrow;
		}
		do
			snprintf(expected, sizeof(expected), "%.*f", decimals++, number);
		while ((i % 2 ? strtof(expected, NULL) : strtod(expected, NULL)) != number);
		render_float(&text, &value);
		CHECK_STR(buffer_text(&text), expected);
		buffer_free(&text);
	}
}

TEST(durations)
{
	static const uint64_t times[] = {
		999, 1000, 9996, 999499, 999500, 12345678901, 4321 * SECOND_NS
	};
	struct buffer text = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		render_duration(&text, times[i]);
		buffer_add_byte(&text, ' ');
	}
	CHECK_STR(buffer_text(&text), "999ns 1.00us 10.0us 999us 1.00ms 12.3s 4321s ");
	buffer_free(&text);
}

static const char *const key_names[] = { "name", "le" };

TEST(table_aligns_wide_characters)
{
	const struct value keys[][2] = {
		{ STRING("\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e"),
		  { .kind = VALUE_UNSIGNED, .bits = 1 } },
		{ STRING("NULL"), { .kind = VALUE_NULL } },
		{ STRING("a"), STRING("") },
	};
	const struct aggregate_row rows[] = {
		{ .keys = keys[0], .count = 1234567, .sum.bits = -5 },
		{ .keys = keys[1], .count = 2 },
		{ .keys = keys[2], .count = 1 },
	};

	CHECK_STR(show_aggregate("text", (struct aggregate){ .key_names = key_names,
							     .key_count = 2,
							     .sum_text = "n",
							     .rows = rows,
							     .row_count = 3 }),
		  "  count  sum(n)  name    le\n"
		  "1234567      -5  \xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e  1\n"
		  "      2       0  \"NULL\"  NULL\n"
		  "      1       0  a       \"\"\n");
}

TEST(histograms)
{
	const struct bucket buckets[] = {
		{ .is_negative = true, .count = 1 },
		{ .min = 2, .max = 3, .count = 100 },
		{ .min = 8, .max = 15, .count = 50 },
	};
	const struct aggregate_row row = { .count = 151, .buckets = buckets, .bucket_count = 3 };
	struct aggregate aggregate = { .hist_text = "n", .rows = &row, .row_count = 1 };

	CHECK_STR(show_aggregate("text", aggregate),
		  "count\n"
		  "  151\n"
		  "             below 0    1 |#                                       |\n"
		  "         2 .. 3       100 |########################################|\n"
		  "         4 .. 7         0 |                                        |\n"
		  "         8 .. 15       50 |####################                    |\n");
	CHECK_CONTAINS(show_aggregate("json", aggregate),
		       "\"key\":{},\"count\":151,\"buckets\":[{\"min\":-9223372036854775808,"
		       "\"max\":-1,\"count\":1},{\"min\":2,\"max\":3,\"count\":100},");
	CHECK_CONTAINS(show_aggregate("openmetrics", aggregate),
		       "sdtrace_value_bucket{trace=\"out\",le=\"1\"} 1\n"
		       "sdtrace_value_bucket{trace=\"out\",le=\"3\"} 101\n"
		       "sdtrace_value_bucket{trace=\"out\",le=\"7\"} 101\n"
		       "sdtrace_value_bucket{trace=\"out\",le=\"15\"} 151\n"
		       "sdtrace_value_bucket{trace=\"out\",le=\"+Inf\"} 151\n");
}

TEST(folded_merges_paths_and_marks_incomplete_ones)
{
	const struct aggregate_row rows[] = {
		{ .stack = &whole, .count = 5 },
		{ .stack = &partial, .count = 3 },
		{ .stack = &whole, .count = 1 },
	};

	CHECK_STR(show_aggregate(
			  "folded",
			  (struct aggregate){ .has_stack = true, .rows = rows, .row_count = 3 }),
		  "[incomplete stack];leaf 3\n"
		  "a\\x3bb;run (job.py);libx.so+0x20;leaf 6\n");
}

TEST(metrics_keep_their_series_when_the_ranking_changes)
{
	struct value keys[300][2] = { 0 };
	struct aggregate_row rows[300];
	struct aggregate aggregate = {
		.key_names = key_names, .key_count = 2, .rows = rows, .row_count = 300
	};
	struct sink *sink = open_sink("openmetrics");
	const char *text;
	struct error err;

	for (size_t round = 1; round <= 2; round++) {
		for (size_t i = 0; i < 300; i++) {
			keys[i][0].bits = round == 1 ? i : 299 - i;
			rows[i] = (struct aggregate_row){ .keys = keys[i], .count = round };
		}
		CHECK_EQ(sink->aggregate(sink, &aggregate, &err), 0);
	}
	text = close_sink(sink);
	CHECK_CONTAINS(text, "{trace=\"out\",name=\"0\",arg_le=\"0\"} 2\n");
	CHECK_CONTAINS(text, "{trace=\"out\",name=\"(other)\",arg_le=\"(other)\"} 200\n");
	CHECK_STR(test_shell("grep -c ^sdtrace_hits %s", test_path("out")), "201\n");
}

TEST(unknown_format)
{
	enum format_input input;
	struct error err;

	CHECK_EQ(sink_format_input("xml", &input, &err), -EINVAL);
	CHECK_CONTAINS(err.message, "text, json, folded");
}
