/* x86: a stack at every instruction of prologues, epilogues, the PLT, ld.so and the vDSO. */
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "witness.h"

#define TRAP_FLAG 0x100

static volatile int size = 40, is_stepping = 1;

static void on_step(int number, siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	*flags = is_stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
	witness();
	NO_TAIL_CALL();
}

KEEP long stepped(int a, int b, int c, int d, int e, int f, int g)
{
	struct timespec now __attribute__((aligned(128)));

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	clock_gettime(CLOCK_MONOTONIC_COARSE, alloca(size + a + b + c + d + e + f));
	return now.tv_sec + g;
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	witness();
	sigaction(SIGTRAP, &action, NULL);
	raise(SIGTRAP);
	size = stepped(size, size, size, size, size, size, size);
	is_stepping = 0;
	return 0;
}
