#include <errno.h>
#include <stdio.h>

#include "runtime/printf.h"
#include "test.h"

static const struct type int64 = { .kind = TYPE_INTEGER, .size = 8, .is_signed = true };
static const struct type float64 = { .kind = TYPE_FLOAT, .size = 8 };

/* Compares our spelling of one value with the C library's. */
static void check_as_libc(const char *text, struct datum value, const char *expected)
{
	struct arena arena = { 0 };
	struct printer printer = { 0 };
	struct buffer out = { 0 };
	const struct format *format;
	struct error err;

	test_context("'%s'", text);
	CHECK_EQ(format_parse(text, strlen(text), &arena, &format, &err), 0);
	CHECK_EQ(format->argument_count, 1);
	CHECK_EQ(format_check_argument(format, 0, value.type, &err), 0);
	printf_format(&printer, format, &value, 0, &out);
	CHECK_STR(buffer_text(&out), expected);
	buffer_free(&out);
	printer_free(&printer);
	arena_free(&arena);
}

static void add_random_prefix(uint64_t *seed, const char *flags, struct buffer *text)
{
	text->length = 0;
	buffer_add_text(text, "<%");
	for (; *flags; flags++)
		if (test_random(seed) % 3 == 0)
			buffer_add_byte(text, *flags);
	if (test_random(seed) % 2)
		buffer_add_unsigned(text, 1 + test_random(seed) % 25);
	if (test_random(seed) % 3 == 0)
		buffer_printf(text, ".%d", (int)(test_random(seed) % 25));
}

TEST(integers_are_spelled_as_by_libc)
{
	static const char *const modifiers[] = { "", "hh", "h", "l", "ll", "z", "j", "t" };
	struct buffer text = { 0 };
	uint64_t seed = 1;

	for (int i = 0; i < 20000; i++) {
		int64_t number = (int64_t)test_random(&seed) >> test_random(&seed) % 64;
		size_t modifier = test_random(&seed) % ARRAY_SIZE(modifiers);
		char letter = "diuoxX"[test_random(&seed) % 6], expected[128];

		add_random_prefix(&seed, letter == 'd' ? "-+ 0" : "-+#0", &text);
		buffer_printf(&text, "%s%c>", modifiers[modifier], letter);
		if (modifier < 3)
			snprintf(expected, sizeof(expected), buffer_text(&text), (int)number);
		else
			snprintf(expected, sizeof(expected), buffer_text(&text), number);
		check_as_libc(text.data, (struct datum){ &int64, &number, false }, expected);
	}
	buffer_free(&text);
}

TEST(floats_are_spelled_as_by_libc)
{
	struct buffer text = { 0 };
	uint64_t seed = 2;

	for (int i = 0; i < 2000; i++) {
		double number = (int32_t)test_random(&seed) / 977.0;
		char expected[128];

		add_random_prefix(&seed, "-+ #0", &text);
		buffer_printf(&text, "%c>", "fFeEgGaA"[test_random(&seed) % 8]);
		snprintf(expected, sizeof(expected), buffer_text(&text), number);
		check_as_libc(text.data, (struct datum){ &float64, &number, false }, expected);
	}
	buffer_free(&text);
}

TEST(a_stray_percent_sign_is_text)
{
	int64_t number = 5;
	struct datum five = { &int64, &number, false };

	check_as_libc("%d%", five, "5%");
	check_as_libc("%d% free, 1% done, 2% of it, 3% in", five,
		      "5% free, 1% done, 2% of it, 3% in");
	check_as_libc("%%d %n %y %-5 %d%%%", five, "%d %n %y %-5 5%%");
}

TEST(a_huge_width_is_refused)
{
	struct arena arena = { 0 };
	const struct format *format;
	struct error err;

	CHECK_EQ(format_parse("%65537d", 7, &arena, &format, &err), -EINVAL);
	CHECK_EQ(format_parse("%.4294967297d", 13, &arena, &format, &err), -EINVAL);
	arena_free(&arena);
}
