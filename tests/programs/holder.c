/*
 * holder HOW LIBRARY [ROOT]: loads the library, says "ready" and waits. HOW is "plain", "memfd",
 * "chroot" (afterwards, into ROOT), "child" (a child loads it) or "leaderless".
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static pthread_t leader;

static void *wait_forever(void *wait_for_leader)
{
	if (wait_for_leader)
		pthread_join(leader, NULL);
	puts("ready");
	fflush(stdout);
	for (;;)
		pause();
}

int main(int argc, char **argv)
{
	const char *how = argv[1], *library = argv[2];
	char copy[32];
	pthread_t thread;

	if (!strcmp(how, "child") && fork())
		pause();
	if (!strcmp(how, "memfd")) {
		int fd = memfd_create("made", 0);

		sendfile(fd, open(library, O_RDONLY), NULL, 1 << 24);
		snprintf(copy, sizeof(copy), "/proc/self/fd/%d", fd);
		library = copy;
	}
	if (!dlopen(library, RTLD_NOW) || (argc > 3 && chroot(argv[3])))
		return 1;
	if (!strcmp(how, "leaderless")) {
		leader = pthread_self();
		pthread_create(&thread, NULL, wait_forever, &leader);
		pthread_exit(NULL);
	}
	wait_forever(NULL);
}
