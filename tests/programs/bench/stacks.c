/*
 * stacks COUNT DEPTH KINDS PADDING: fires stacks:hit COUNT times, spread over KINDS different
 * stacks, each DEPTH frames below the start-up code. Frames are 80 bytes, or 8 KB with PADDING.
 * Says on standard error what each hit cost.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <time.h>

#define EACH_OF_4(macro, n) macro(n##0) macro(n##1) macro(n##2) macro(n##3)
#define EACH_OF_16(macro, n) \
	EACH_OF_4(macro, n##0) EACH_OF_4(macro, n##1) EACH_OF_4(macro, n##2) EACH_OF_4(macro, n##3)
#define EACH_OF_64(macro, n)    \
	EACH_OF_16(macro, n##0) \
	EACH_OF_16(macro, n##1) EACH_OF_16(macro, n##2) EACH_OF_16(macro, n##3)
#define EACH_OF_256(macro, n)   \
	EACH_OF_64(macro, n##0) \
	EACH_OF_64(macro, n##1) EACH_OF_64(macro, n##2) EACH_OF_64(macro, n##3)
#define EACH_LINK(macro) \
	EACH_OF_256(macro, 0) EACH_OF_256(macro, 1) EACH_OF_256(macro, 2) EACH_OF_256(macro, 3)

extern long (*const links[])(int depth, unsigned long path);
static int is_padded;

__attribute__((noinline)) long leaf(void)
{
	DTRACE_PROBE(stacks, hit);
	return 0;
}

#define NEXT_PATH(path) ((path)*6364136223846793005UL + 1442695040888963407UL)
#define DESCEND(depth, path)                                                                  \
	((depth) > 1 ? (is_padded ? padded : links[(path) >> 54])((depth)-1, NEXT_PATH(path)) \
		     : leaf())

/* The local that is read after the call keeps each level's frame. */
#define DEFINE(name, size)                                              \
	__attribute__((noipa)) long name(int depth, unsigned long path) \
	{                                                               \
		volatile char frame[size];                              \
		frame[0] = depth;                                       \
		return DESCEND(depth, path) + frame[0];                 \
	}
#define DEFINE_LINK(n) DEFINE(link##n, 64)
#define NAME_LINK(n) link##n,

DEFINE(padded, 8192)
EACH_LINK(DEFINE_LINK)

long (*const links[])(int depth, unsigned long path) = { EACH_LINK(NAME_LINK) };

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	long hits = atol(argv[1]), kinds = atol(argv[3]);
	int depth = atoi(argv[2]);
	double start = now_ns();

	is_padded = argc > 4;
	for (long i = 0; i < hits; i++)
		DESCEND(depth - 1, NEXT_PATH(i % kinds));
	fprintf(stderr, "ns_per_hit %.1f\n", (now_ns() - start) / hits);
	return 0;
}
