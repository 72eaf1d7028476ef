/* A child, which maps nothing itself, passes pointers to code and to both kinds of data. */
#include <stdio.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

int initialised[4] = { 1 }, zeroed[100000];

int main(void)
{
	void *pointers[] = { main, initialised, &zeroed[90000] };

	if (fork()) {
		wait(NULL);
		return puts("exiting") < 0;
	}
	for (int i = 0; i < 3; i++)
		DTRACE_PROBE1(stack, pointer, pointers[i]);
	return 0;
}
