/*
 * The unit test harness. Each TEST runs in a process of its own, from the top of the checkout; the
 * first check that fails ends it, and so does a leak or any other finding of the sanitizers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct test {
	const char *name;
	void (*run)(void);
	struct test *next;
};

#define TEST(name)                                                           \
	static void test_case_##name(void);                                  \
	__attribute__((constructor)) static void test_add_##name(void)       \
	{                                                                    \
		static struct test test = { #name, test_case_##name, NULL }; \
		test_register(&test);                                        \
	}                                                                    \
	static void test_case_##name(void)

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
/* Integers of any type, compared as 64 bits. */
#define CHECK_EQ(actual, expected) \
	test_check_integer(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
/* Either string may be NULL. */
#define CHECK_STR(actual, expected) test_check_string(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_CONTAINS(text, part) test_check_contains(__FILE__, __LINE__, #text, text, part)
#define CHECK_MEM(actual, expected, size) \
	test_check_memory(__FILE__, __LINE__, #actual, actual, expected, size)

/* Names the table row or seed at hand; printed if a check fails afterwards. */
__attribute__((format(printf, 1, 2))) void test_context(const char *format, ...);

/* A path in this test's own folder, which is removed afterwards. The harness owns the string. */
const char *test_path(const char *name);

/* Writes a file in the test's folder and returns its path. */
const char *test_write(const char *name, const void *data, size_t size);

/*
 * Runs a shell command, which must succeed, and returns its output; the harness owns the string.
 * $TMPDIR is the test's folder.
 */
__attribute__((format(printf, 1, 2))) const char *test_shell(const char *format, ...);

/* The next number of a sequence that depends only on the first value of *state. */
uint64_t test_random(uint64_t *state);

/* For the macros above. */
void test_register(struct test *test);
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line,
							       const char *format, ...);
void test_check_integer(const char *file, int line, const char *what, int64_t actual,
			int64_t expected);
void test_check_string(const char *file, int line, const char *what, const char *actual,
		       const char *expected);
void test_check_contains(const char *file, int line, const char *what, const char *text,
			 const char *part);
void test_check_memory(const char *file, int line, const char *what, const void *actual,
		       const void *expected, size_t size);
