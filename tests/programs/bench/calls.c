/* calls COUNT: calls `callee` COUNT times, and says on standard error what each call cost. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

__attribute__((noipa)) long helper(long n)
{
	return n + 1;
}

/* With control-flow protection it starts with an instruction that the kernel must step through. */
__attribute__((noipa)) long callee(long n, long limit)
{
	return n < limit ? helper(n) + limit : 0;
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 1;
	double start = now_ns();

	for (long i = 0; i < count; i++)
		callee(i, count);
	fprintf(stderr, "ns_per_hit %.1f\n", (now_ns() - start) / count);
	return 0;
}
