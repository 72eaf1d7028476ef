/* returns CASE: leaves a function in one of the ways that trouble a return probe. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "keep.h"

#ifdef NO_COROUTINES
#define swapcontext(from, to) abort()
#endif

static jmp_buf escape;
static ucontext_t outside, inside;
volatile long sink;

KEEP long leaf(long n)
{
	return 2 * n;
}

KEEP long deep(long n)
{
	long below = n ? deep(n - 1) : -1;

	USE(below);
	return below + 1;
}

KEEP long jumps(long n)
{
	if (n % 2)
		longjmp(escape, 1);
	return n;
}

KEEP long tail(long n)
{
	return n % 2 ? leaf(n) : -n;
}

KEEP long tail_by_pointer(long n, long (*function)(long))
{
	return n % 2 ? function(n) : -n;
}

__attribute__((cold)) KEEP void rarely(long n)
{
	sink = n;
}

KEEP long with_cold_part(long n)
{
	if (n == 3) {
		rarely(n);
		rarely(n + sink);
		return -sink;
	}
	return n;
}

KEEP long table(long n)
{
	switch (n) {
	case 0:
		return sink + 10;
	case 1:
		return sink * 3 + 11;
	case 2:
		return sink / 5 + 12;
	case 3:
		return (sink << 3) + 13;
	case 4:
		return (sink ^ 14);
	case 5:
		return (sink | 15);
	case 6:
		return 16 - sink;
	default:
		return -1;
	}
}

KEEP long yields(long n)
{
	swapcontext(&inside, &outside);
	return n + 100;
}

KEEP long ends_by_yielding(long n)
{
	return yields(n + 1);
}

KEEP void *own_caller(void)
{
	return __builtin_return_address(0);
}

static void coroutine(void)
{
	sink = ends_by_yielding(6);
	swapcontext(&inside, &outside);
}

static void *resume(void *unused)
{
	swapcontext(&outside, &inside);
	return unused;
}

/* The function is entered on one thread, and returns on another. */
static long run_coroutine(void)
{
	static char stack[1 << 16];
	pthread_t thread;

	getcontext(&inside);
	inside.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&inside, coroutine, 0);
	resume(NULL);
	pthread_create(&thread, NULL, resume, NULL);
	pthread_join(thread, NULL);
	return sink;
}

static void run_confined(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = { sizeof(filter) / sizeof(*filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		exit(2);
	_exit(leaf(21) != 42);
}

/* Prints what each call that returns has returned. */
int main(int argc, char **argv)
{
	extern char __executable_start[], etext[];
	const char *name = argc > 1 ? argv[1] : "";

	if (!strcmp(name, "confined"))
		run_confined();
	if (!strcmp(name, "yields"))
		printf("%ld\n", run_coroutine());
	if (!strcmp(name, "deep"))
		printf("%ld\n", deep(199));
	if (!strcmp(name, "own_caller")) {
		char *caller = own_caller();

		return caller < __executable_start || caller > etext;
	}
	for (volatile long n = 0; n < 8; n++) {
		if (setjmp(escape))
			continue;
		if (!strcmp(name, "jumps"))
			printf("%ld\n", jumps(n));
		if (!strcmp(name, "tail"))
			printf("%ld\n", tail(n));
		if (!strcmp(name, "tail_by_pointer"))
			printf("%ld\n", tail_by_pointer(n, leaf));
		if (!strcmp(name, "with_cold_part"))
			printf("%ld\n", with_cold_part(n));
		if (!strcmp(name, "table"))
			printf("%ld\n", table(n));
		USE(leaf(n));
	}
	return 0;
}
