/* unended SCENE: for each byte of input, leaves three starts open, and then ends one span. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sdt.h>

static void *leave_open(void *unused)
{
	for (int i = 0; i < 3; i++)
		STAP_PROBE2(t, begin, 0, "failed");
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	while (getchar() != EOF) {
		if (!strcmp(argv[1], "here")) {
			leave_open(NULL);
		} else {
			pthread_create(&thread, NULL, leave_open, NULL);
			pthread_join(thread, NULL);
		}
		STAP_PROBE2(t, begin, 1, "ended");
		STAP_PROBE1(t, end, 1);
	}
	return 0;
}
