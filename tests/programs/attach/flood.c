/*
 * flood COUNT [THREADS]: each thread fires t:n(i, i % 4, name) for i from 0 to COUNT - 1, moving to
 * another CPU now and then. The name is "even" or "odd". Prints "done" at the end.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <unistd.h>

static long count;

static void *fire(void *moves)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);

	for (long i = 0; i < count; i++) {
		if (moves && i % 1000 == 0) {
			cpu_set_t set;

			CPU_ZERO(&set);
			CPU_SET(i / 1000 % cpus, &set);
			sched_setaffinity(0, sizeof(set), &set);
		}
		STAP_PROBE3(t, n, i, i % 4, i % 2 ? "odd" : "even");
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int thread_count = argc > 2 ? atoi(argv[2]) : 0;
	pthread_t threads[64];

	count = atol(argv[1]);
	if (!thread_count)
		fire(NULL);
	for (int i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, fire, threads);
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	return fputs("done\n", stderr) < 0;
}
