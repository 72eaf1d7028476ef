/* A 32-bit program without libc: a probe under plain calls and under both kinds of signal frame. */
#include <sys/sdt.h>

#include "witness.h"

#define SIGINFO_FLAG 4
enum {
	EXIT = 1,
	GETPID = 20,
	KILL = 37,
	SIGACTION = 174
};

KEEP long call_kernel(long number, long a, long b)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(0), "S"(8) : "memory");
	return number;
}

KEEP void leaf(int number)
{
	DTRACE_PROBE1(stack, witness, number);
	NO_TAIL_CALL();
}

KEEP void handler(int number)
{
	char aligned[64] __attribute__((aligned(64))), *more = __builtin_alloca(number);

	__asm__ volatile("" : : "r"(aligned), "r"(more) : "memory");
	leaf(number);
	NO_TAIL_CALL();
}

KEEP void signal_self(long flags)
{
	long action[5] = { (long)handler, flags };

	call_kernel(SIGACTION, 10, (long)action);
	call_kernel(KILL, call_kernel(GETPID, 0, 0), 10);
	NO_TAIL_CALL();
}

KEEP void run(void)
{
	handler(1);
	signal_self(0);
	signal_self(SIGINFO_FLAG);
	call_kernel(EXIT, 0, 0);
}

__asm__(".text\n.globl _start\n.type _start, @function\n_start:\n.cfi_startproc\n"
	".cfi_undefined eip\ncall run\nhlt\n.cfi_endproc\n.size _start, . - _start");
