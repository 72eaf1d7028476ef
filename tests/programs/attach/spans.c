/*
 * spans SCENE: fires t:begin(id, name) and t:end(id). For each span it prints its id and two
 * times in ns, taken inside and outside the probes, between which the true one must lie.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

static struct {
	long outside, inside;
} began[256];

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noipa)) void begin(long id, const char *name)
{
	began[id].outside = now();
	STAP_PROBE2(t, begin, id, name);
	began[id].inside = now();
}

__attribute__((noipa)) void end(long id)
{
	long inside = now();

	STAP_PROBE1(t, end, id);
	if (began[id].inside)
		printf("%ld %ld %ld\n", id, inside - began[id].inside, now() - began[id].outside);
}

__attribute__((noipa)) long recurse(long depth)
{
	long below;

	usleep(2000);
	below = depth ? recurse(depth - 1) : 0;
	__asm__ volatile("" : "+r"(below));
	return below + 10;
}

static void *end_in_order(void *unused)
{
	for (long id = 1; id <= 3; id++) {
		usleep(3000);
		end(id);
	}
	return unused;
}

static void *repeat(void *first)
{
	for (long id = (long)first; id < (long)first + 50; id++) {
		begin(id, id % 2 ? "odd" : "even");
		usleep(id % 50 * 40);
		end(id);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[4];

	if (!strcmp(argv[1], "nested")) {
		end(9);
		begin(1, "outer");
		begin(2, "inner");
		end(2);
		begin(3, "sleepy");
		usleep(30000);
		end(3);
		end(1);
		begin(4, "unfinished");
		begin(5, "unfinished");
	} else if (!strcmp(argv[1], "handed")) {
		for (long id = 1; id <= 3; id++)
			begin(id, "job");
		pthread_create(&threads[0], NULL, end_in_order, NULL);
		pthread_join(threads[0], NULL);
	} else if (!strcmp(argv[1], "threads")) {
		for (long i = 0; i < 4; i++)
			pthread_create(&threads[i], NULL, repeat, (void *)(50 * i));
		for (long i = 0; i < 4; i++)
			pthread_join(threads[i], NULL);
	} else if (!strcmp(argv[1], "deep")) {
		for (long id = 0; id < 20; id++)
			begin(id, "deep");
		for (long id = 19; id >= 0; id--)
			end(id);
	} else {
		return recurse(3) != 40;
	}
	return 0;
}
