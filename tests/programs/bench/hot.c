/*
 * hot COUNT: fires hot:tick(i, i & 1023, query) COUNT times, 32 frames below the start-up code,
 * and says on standard error what each hit cost.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <time.h>

#define RECURSION 28

char query[64] = "SELECT abalance FROM accounts WHERE aid = 1";
long hits;

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

__attribute__((noinline)) long leaf(void)
{
	double start = now_ns();

	for (long i = 0; i < hits; i++)
		DTRACE_PROBE3(hot, tick, i, i & 1023, query);
	return fprintf(stderr, "ns_per_hit %.1f\n", (now_ns() - start) / hits);
}

/* The local that is read after the call keeps each level's frame. */
__attribute__((noinline)) long down(int depth)
{
	volatile char frame[64];

	frame[0] = depth;
	return (depth ? down(depth - 1) : leaf()) + frame[0];
}

int main(int argc, char **argv)
{
	hits = argc > 1 ? atol(argv[1]) : 1;
	down(RECURSION);
	return 0;
}
