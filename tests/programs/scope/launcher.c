/* launcher [WAY COMMAND...]: fires plugin:hit(argc), and runs the command without execve(). */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const char *way = argv[1];
	char **words = argv + 2;
	int memory = memfd_create("program", 0), status = -1;
	pid_t child;

	STAP_PROBE1(plugin, hit, argc);
	if (!way)
		return 0;
	if (!strcmp(way, "spawn") && !posix_spawn(&child, words[0], NULL, NULL, words, environ))
		wait(&status);
	if (!strcmp(way, "memory") && sendfile(memory, open(words[0], O_RDONLY), NULL, 1 << 30) > 0)
		fexecve(memory, words, environ);
	if (!strcmp(way, "folder"))
		execveat(open("/", O_PATH), words[0] + 1, words, environ, 0);
	if (!strcmp(way, "number"))
		syscall(SYS_execve, words[0], words, environ);
	return status != 0;
}
