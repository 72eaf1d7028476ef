/* glibc fires memory_malloc_retry when an allocation fails in a process that has had a thread. */
#include <pthread.h>
#include <stdlib.h>

#include "witness.h"

static void *volatile memory;

static void *idle(void *argument)
{
	return argument;
}

KEEP void allocate(void)
{
	memory = malloc(1L << 62);
}

KEEP void caller(void)
{
	allocate();
	NO_TAIL_CALL();
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, idle, NULL);
	pthread_join(thread, NULL);
	caller();
	return 0;
}
