/* descend(3) recurses to descend(0), which jumps back into descend(2): only 2 and 3 return. */
#include <setjmp.h>

static jmp_buf way_back;

__attribute__((noipa)) long descend(long depth)
{
	volatile long result = depth;

	if (!depth)
		longjmp(way_back, 1);
	if (depth != 2 || !setjmp(way_back))
		descend(depth - 1);
	return result;
}

/* Deeper than the 64 calls that the kernel's return probes can follow. */
__attribute__((noipa)) long dive(long depth)
{
	volatile long result = depth;

	if (depth)
		dive(depth - 1);
	return result;
}

int main(void)
{
	return descend(3) + dive(99) != 102;
}
