/* Calls witness() through generated code, twice, with a new name for it the second time. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "witness.h"

/* Sets up a frame pointer, makes room below it, and calls its argument. */
#ifdef __x86_64__
static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0x83,
				      0xec, 0x20, 0xff, 0xd7, 0xc9, 0xc3 };
#else
static const unsigned int code[] = { 0xa9bd7bfd, 0x910003fd, 0xd63f0000, 0xa8c37bfd, 0xd65f03c0 };
#endif

KEEP void called_back(void)
{
	witness();
	NO_TAIL_CALL();
}

KEEP void run_generated(char *memory, const char *name)
{
	char path[64];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "a");
	fprintf(map, "%lx %zx %s\n", (unsigned long)memory, sizeof(code), name);
	fclose(map);
	((void (*)(void (*)(void)))memory)(called_back);
	getchar();
}

int main(int argc, char **argv)
{
	int fd = argc > 1 && !strcmp(argv[1], "memfd") ? memfd_create("code", 0) : -1;
	char *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	if (fd >= 0 && ftruncate(fd, 4096))
		return 1;
	memcpy(memory, code, sizeof(code));
	__builtin___clear_cache(memory, memory + sizeof(code));
	run_generated(memory, "JS:first one");
	run_generated(memory, "JS:second");
	return 0;
}
