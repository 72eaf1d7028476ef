/* Probes for listing: several sites, a semaphore, a static variable, and one in dead code. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define SEMAPHORE(name) __attribute__((section(".probes"))) unsigned short app_##name##_semaphore
SEMAPHORE(put);
SEMAPHORE(query__start);
SEMAPHORE(counted);
SEMAPHORE(dead);

static volatile int counter;

void never_called(void)
{
	STAP_PROBE(app, dead);
}

int main(int argc, char **argv)
{
	counter = argc;
	STAP_PROBE2(app, put, argv[0], argc);
	STAP_PROBE2(app, put, argv[1], (unsigned char)argc);
	STAP_PROBE(app, query__start);
	STAP_PROBE2(app, counted, counter, argc);
	return 0;
}
