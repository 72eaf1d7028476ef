/* Calls witness() from each kind of stack that the arguments name. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "witness.h"

static volatile int size = 100;
static sigjmp_buf escape;

KEEP void use(volatile void *memory)
{
	__asm__ volatile("" : : "r"(memory) : "memory");
}

KEEP void inner(void)
{
	witness();
	NO_TAIL_CALL();
}

KEEP void outer(void)
{
	inner();
	NO_TAIL_CALL();
}

KEEP void with_alloca(void)
{
	use(alloca(size));
	outer();
	NO_TAIL_CALL();
}

/* With arguments on the stack as well, gcc finds the caller's frame through a saved pointer. */
KEEP void realigned(int a, int b, int c, int d, int e, int f, int g)
{
	char aligned[64] __attribute__((aligned(128)));

	use(aligned);
	use(alloca(size + a + b + c + d + e + f));
	with_alloca();
	use(aligned + g);
}

KEEP void with_realignment(void)
{
	use(alloca(size));
	realigned(size, size, size, size, size, size, size & 1);
	NO_TAIL_CALL();
}

KEEP void with_large_frame(void)
{
	char large[100000];

	use(large);
	with_alloca();
	use(large);
}

KEEP void recurse(int depth)
{
	depth ? recurse(depth - 1) : outer();
	NO_TAIL_CALL();
}

KEEP void deeply(void)
{
	recurse(300);
	NO_TAIL_CALL();
}

KEEP void handler(int number)
{
	if (number == SIGUSR2)
		raise(SIGUSR1);
	else
		outer();
	if (number == SIGSEGV)
		siglongjmp(escape, 1);
}

KEEP void handle(int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	sigaction(SIGUSR1, &action, NULL);
	sigaction(SIGUSR2, &action, NULL);
	sigaction(SIGSEGV, &action, NULL);
}

KEEP void in_signal(void)
{
	handle(0);
	use(alloca(size));
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

KEEP void on_alternate_stack(void)
{
	stack_t stack = { .ss_sp = malloc(1 << 17), .ss_size = 1 << 17 };

	sigaltstack(&stack, NULL);
	handle(SA_ONSTACK);
	use(alloca(size));
	raise(SIGUSR2);
	NO_TAIL_CALL();
}

KEEP int faulting(volatile int *pointer)
{
	return *pointer;
}

KEEP void at_first_instruction(void)
{
	handle(0);
	if (!sigsetjmp(escape, 1))
		size += faulting((int *)(long)size);
}

KEEP void in_vdso(void)
{
	handle(0);
	if (!sigsetjmp(escape, 1))
		clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)(size & -8L));
}

KEEP int compare(const void *a, const void *b)
{
	static int calls;

	if (!calls++)
		outer();
	return *(const int *)a - *(const int *)b;
}

KEEP void in_callback(void)
{
	int numbers[] = { 5, 3, 8, 1, 9, 2, 7 };

	use(alloca(size));
	qsort(numbers, 7, sizeof(int), compare);
}

KEEP void *thread_main(void *argument)
{
	outer();
	return argument;
}

KEEP void in_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_main, NULL);
	pthread_join(thread, NULL);
}

KEEP void after_fork(void)
{
	if (fork()) {
		wait(NULL);
		return;
	}
	outer();
	_exit(0);
}

/* The return address of this call is the first byte of whatever comes next. */
KEEP void at_exit(void)
{
	atexit(outer);
	exit(0);
}

KEEP void corrupted(void)
{
	void *volatile *record = __builtin_frame_address(0), *real = record[1];

	record[1] = (void *)&size;
	outer();
	record[1] = real;
}

#define SHAPE(name)         \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} shapes[] = {
		SHAPE(outer),	  SHAPE(with_alloca), SHAPE(with_realignment),
		SHAPE(deeply),	  SHAPE(in_signal),   SHAPE(on_alternate_stack),
		SHAPE(in_vdso),	  SHAPE(in_callback), SHAPE(at_first_instruction),
		SHAPE(in_thread), SHAPE(after_fork),  SHAPE(with_large_frame),
		SHAPE(corrupted), SHAPE(at_exit),
	};

	for (int i = 1; i < argc; i++)
		for (size_t j = 0; j < sizeof(shapes) / sizeof(shapes[0]); j++)
			if (!strcmp(argv[i], shapes[j].name))
				shapes[j].run();
	return 0;
}
