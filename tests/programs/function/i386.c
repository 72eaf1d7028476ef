/* A 32-bit program that needs no C library. */
#include "keep.h"

volatile int sink;

KEEP int on_stack(int a, long long wide, double real, const char *text)
{
	USE(text);
	sink = (int)wide + (real > 0);
	return a - 9;
}

/* The compiler passes its arguments in registers. */
static __attribute__((noinline)) int in_registers(int a, int b)
{
	return sink = a * b;
}

void _start(void)
{
	on_stack(7, -5000000000, 2.5, "narrow");
	sink = 3;
	in_registers(sink, sink + 1);
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
