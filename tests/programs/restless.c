/*
 * restless until FILE: fires restless:turn(N) and runs itself again, until FILE exists; then it
 * prints the last N. With other words it only waits for a line, as an outsider does.
 */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

__attribute__((section(".probes"))) volatile unsigned short restless_turn_semaphore;

int main(int argc, char **argv)
{
	long turn = argc == 4 ? atol(argv[3]) : 0;
	char next[24];

	if (!turn)
		dprintf(1, "ready\n");
	if (strcmp(argv[1], "until"))
		return getchar() == EOF;
	if (restless_turn_semaphore)
		STAP_PROBE1(restless, turn, turn);
	if (!access(argv[2], F_OK))
		return printf("%ld\n", turn) < 0;
	snprintf(next, sizeof(next), "%ld", turn + 1);
	return execl(argv[0], argv[0], argv[1], argv[2], next, NULL);
}
