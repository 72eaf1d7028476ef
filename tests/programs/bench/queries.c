/*
 * queries COUNT LENGTH: COUNT times fires work:begin(i % 100000, text) and work:end(), where the
 * text has LENGTH characters. Says on standard error what each round cost.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <time.h>

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	long count = atol(argv[1]), length = atol(argv[2]);
	char *text = calloc(length + 1, 1);
	double start;

	memset(text, 'x', length);
	memcpy(text + length - 3, "END", 3);
	start = now_ns();
	for (long i = 0; i < count; i++) {
		DTRACE_PROBE2(work, begin, i % 100000, text);
		DTRACE_PROBE(work, end);
	}
	return fprintf(stderr, "ns_per_hit %.1f\n", (now_ns() - start) / count) < 0;
}
