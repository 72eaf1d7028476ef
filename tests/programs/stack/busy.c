/* Fires stack:busy N times from two places, while other threads keep changing the mappings. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "witness.h"

void probed(long value);

static void *churn(void *argument)
{
	for (;;)
		munmap(mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
		       1 << 16);
	return argument;
}

KEEP void even(long i)
{
	volatile long changing[2] = { i * 4099, (long)malloc(24) };

	probed(changing[0]);
	NO_TAIL_CALL();
}

KEEP void odd(long i)
{
	probed(i);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	for (int i = 0; i < atoi(argv[2]); i++)
		pthread_create(&thread, NULL, churn, NULL);
	for (long i = 0; i < atol(argv[1]); i++)
		i & 1 ? odd(i) : even(i);
	return 0;
}
