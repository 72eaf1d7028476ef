/* NAME_test [PATTERN] runs the tests whose names contain PATTERN. */
#include "test.h"

#include <ftw.h>
#include <inttypes.h>
#include <sanitizer/lsan_interface.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 120

static struct test *first_test;
static char context[1024];

void test_register(struct test *test)
{
	struct test **last = &first_test;

	while (*last)
		last = &(*last)->next;
	*last = test;
}

void test_context(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
}

void test_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%s:%d: ", file, line);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	if (*context)
		fprintf(stderr, "  in: %s\n", context);
	fflush(NULL);
	_exit(1);
}

void test_check_integer(const char *file, int line, const char *what, int64_t actual,
			int64_t expected)
{
	if (actual != expected)
		test_fail(file, line,
			  "%s is %" PRId64 " (%#" PRIx64 "), expected %" PRId64 " (%#" PRIx64 ")",
			  what, actual, actual, expected, expected);
}

void test_check_string(const char *file, int line, const char *what, const char *actual,
		       const char *expected)
{
	if (actual && expected ? strcmp(actual, expected) != 0 : actual != expected)
		test_fail(file, line, "%s\n        is: \"%s\"\n  expected: \"%s\"", what,
			  actual ?: "(NULL)", expected ?: "(NULL)");
}

void test_check_contains(const char *file, int line, const char *what, const char *text,
			 const char *part)
{
	if (!text || !strstr(text, part))
		test_fail(file, line, "%s\n       is: \"%s\"\n  without: \"%s\"", what,
			  text ?: "(NULL)", part);
}

void test_check_memory(const char *file, int line, const char *what, const void *actual,
		       const void *expected, size_t size)
{
	const uint8_t *got = actual, *wanted = expected;

	for (size_t i = 0; i < size; i++)
		if (got[i] != wanted[i])
			test_fail(file, line, "byte %zu of %s is %#x, expected %#x", i, what,
				  got[i], wanted[i]);
}

const char *test_path(const char *name)
{
	char *path;

	CHECK(asprintf(&path, "%s/%s", getenv("TMPDIR"), name) >= 0);
	__lsan_ignore_object(path);
	return path;
}

const char *test_write(const char *name, const void *data, size_t size)
{
	const char *path = test_path(name);
	FILE *file = fopen(path, "w");

	CHECK_MSG(file, "cannot create %s: %m", path);
	CHECK(size == 0 || fwrite(data, size, 1, file) == 1);
	CHECK_EQ(fclose(file), 0);
	return path;
}

const char *test_shell(const char *format, ...)
{
	char *command, *output, chunk[4096];
	size_t size, count;
	FILE *pipe, *collected = open_memstream(&output, &size);
	va_list args;

	va_start(args, format);
	CHECK(vasprintf(&command, format, args) >= 0);
	va_end(args);

	pipe = popen(command, "r");
	CHECK(pipe && collected);
	while ((count = fread(chunk, 1, sizeof(chunk), pipe)) > 0)
		fwrite(chunk, 1, count, collected);
	fclose(collected);
	CHECK_MSG(pclose(pipe) == 0, "failed: %s\n%s", command, output);
	free(command);
	__lsan_ignore_object(output);
	return output;
}

/* SplitMix64. */
uint64_t test_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

static bool passes(const struct test *test)
{
	char folder[] = "/tmp/sdtrace-unit-XXXXXX";
	int status;
	pid_t child;

	CHECK(mkdtemp(folder));
	fflush(NULL);
	child = fork();
	CHECK(child >= 0);
	if (child == 0) {
		setenv("TMPDIR", folder, 1);
		alarm(TIMEOUT_SECONDS);
		test->run();
		exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	if (WIFSIGNALED(status))
		fprintf(stderr, "ended by a signal: %s\n", strsignal(WTERMSIG(status)));
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return status == 0;
}

int main(int argc, char **argv)
{
	int passed = 0, failed = 0;

	for (const struct test *test = first_test; test; test = test->next) {
		if (argc > 1 && !strstr(test->name, argv[1]))
			continue;
		bool ok = passes(test);

		printf("%s %s\n", ok ? "ok  " : "FAIL", test->name);
		passed += ok;
		failed += !ok;
	}
	printf("%d passed, %d failed\n", passed, failed);
	return failed || !passed;
}
