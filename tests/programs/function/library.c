/* A library with versions, an alias, an IFUNC, a hidden function and an inlined one. */
#include "keep.h"

static volatile long sink, is_plain;

KEEP long old_way(long n)
{
	return sink = n + 1;
}

KEEP long new_way(long n)
{
	return sink = n + 2;
}

__asm__(".symver old_way, versioned@V1\n.symver new_way, versioned@@V2");

static KEEP long hidden(long n)
{
	return sink = n + 3;
}

KEEP long named(long n)
{
	return hidden(n) + 1;
}
extern long named_too(long n) __attribute__((alias("named")));

static KEEP long plain_choice(long n)
{
	return sink = n + 4;
}

static KEEP long clever_choice(long n)
{
	return sink = n + 5;
}

static long (*choose(void))(long)
{
	return is_plain ? plain_choice : clever_choice;
}
long chosen(long n) __attribute__((ifunc("choose")));
