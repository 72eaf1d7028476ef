/* A 32-bit program without a C library. Fires t:p(7, -9, "hi32"). */
#include <sys/sdt.h>

volatile int seven = 7, minus_nine = -9, result;
const char *volatile greeting = "hi32";

__attribute__((noinline)) int add(int left, int right, const char *text)
{
	STAP_PROBE3(t, p, left, right, text);
	return left + right;
}

void _start(void)
{
	result = add(seven, minus_nine, greeting);
	__asm__ volatile("int $0x80" ::"a"(1), "b"(0));
}
