/* Probes whose sites differ in type, or whose operands cannot be read. */
#include <stdint.h>
#include <sys/sdt.h>

#include "note.h"

#ifdef __x86_64__
#define AT_POINTER "-8@(%0)"
#define IN_VECTOR "8@%%xmm0"
#else
#define AT_POINTER "-8@[%0]"
#define IN_VECTOR "8@d0"
#endif

__attribute__((noipa)) void pointed(const long *pointer)
{
	NOTE(pointed, AT_POINTER " -8@%1", "r"(pointer), "r"(7L));
}

int main(void)
{
	static const long zero, five = 5;
	volatile int8_t small = -1;
	volatile int64_t wide = -1;
	volatile uint64_t largest = UINT64_MAX;
	volatile uint8_t byte = 255;
	volatile double real = 1.5;

	STAP_PROBE1(t, key, small);
	STAP_PROBE1(t, key, wide);
	STAP_PROBE1(t, key, largest);
	STAP_PROBE1(t, key, byte);
	STAP_PROBE1(t, real, real);

	pointed(&zero);
	pointed(&five);
	pointed(0);
	pointed(0);

	NOTE(vector, "-8@%0 " IN_VECTOR " -8@%1", "r"(1L), "r"(3L));
	STAP_PROBE(t, bare);
	if (byte != 255)
		STAP_PROBE(t, never);
	return 0;
}
