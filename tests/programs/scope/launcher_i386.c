/* A 32-bit program without a C library. Fires plugin:hit(32), and becomes its first argument. */
#include <sys/sdt.h>

__attribute__((used)) static void begin(long *stack)
{
	long failure;

	STAP_PROBE1(plugin, hit, 32);
	__asm__ volatile("mov $11, %%eax; int $0x80"
			 : "=a"(failure)
			 : "b"(stack[2]), "c"(stack + 2), "d"(0)
			 : "memory");
	__asm__ volatile("int $0x80" : : "a"(1), "b"(failure));
}

__asm__(".globl _start; _start: push %esp; call begin");
