/* Operands that name symbols. Each probe's values are also printed, on one line. */
#include <stdio.h>
#include <sys/sdt.h>

int global = 11;
static long table[4];
static __thread long first, second[4] __attribute__((aligned(64)));
static __thread char last;

__attribute__((noinline)) void fill(int i)
{
	table[i] = 22;
	first = 33;
	second[i + 1] = 44;
	second[i] = 55;
	last = 66;
}

__attribute__((noinline)) void fire(long i)
{
	STAP_PROBE7(symbolic, values, global, table[1], first, second[2], second[i], last, 70000);
	STAP_PROBE3(symbolic, addresses, &global, &stdout, fill);
}

int run(int one)
{
	fill(one);
	fire(one);
	printf("[%d, %ld, %ld, %ld, %ld, %d, 70000]\n", global, table[1], first, second[2],
	       second[one], last);
	printf("[%lu, %lu, %lu]\n", (unsigned long)&global, (unsigned long)&stdout,
	       (unsigned long)fill);
	return 0;
}

#ifndef LIBRARY
int main(int argc, char **argv)
{
	return run(argc);
}
#endif
