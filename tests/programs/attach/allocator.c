/* Reaches glibc's own probes. malloc retries only in a process that has had a thread. */
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

static void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	void *volatile memory;
	pthread_t thread;

	mallopt(M_MMAP_THRESHOLD, 200000);
	mallopt(M_MMAP_THRESHOLD, 300000);
	mallopt(M_PERTURB, 7);
	mallopt(M_PERTURB, 9);
	pthread_create(&thread, NULL, nothing, NULL);
	pthread_join(thread, NULL);
	memory = malloc(1UL << 50);
	return memory != NULL;
}
