/* tree DEPTH: fires tree:leaf once under each of 2^DEPTH different stacks. */
#include <stdlib.h>
#include <sys/sdt.h>

#define KEEP __attribute__((noipa))

static volatile long calls;

void left(int depth), right(int depth);

KEEP static void leaf(void)
{
	DTRACE_PROBE(tree, leaf);
	calls++;
}

static inline __attribute__((always_inline)) void branch(int depth)
{
	if (depth) {
		left(depth - 1);
		right(depth - 1);
	} else {
		leaf();
	}
	calls++;
}

KEEP void left(int depth)
{
	branch(depth);
}

KEEP void right(int depth)
{
	branch(depth);
}

int main(int argc, char **argv)
{
	branch(argc > 1 ? atoi(argv[1]) : 1);
	return 0;
}
