/* Fires hello:greet(42, "world") once. Given an argument, prints its own mappings. */
#include <stdio.h>
#include <sys/sdt.h>

int main(int argc, char **argv)
{
	const char *volatile name = "world";
	FILE *maps;

	(void)argv;
	DTRACE_PROBE2(hello, greet, 42, name);
	if (argc < 2)
		return puts("hello") < 0;
	maps = fopen("/proc/self/maps", "r");
	for (int c; maps && (c = getc(maps)) != EOF;)
		putchar(c);
	return 0;
}
