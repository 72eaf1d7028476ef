/* Calls the functions of entries.S; with an argument, the one that faults. */
#include <stddef.h>

long copies(long a, long b, long c, long d, long e, long f, long g, long h, long i);
long overwrites(long n), loops(long n), faults(const long *at), lends(long n), borrows(long n);
long awkward(long n), restarts(long n);
long offsets(long wide, const char *text, int zero, int negative);

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		faults(NULL);
	copies(1, 2, 3, 4, 5, 6, 7, 8, 9);
	offsets(-5000000000, "text", 0, -4);
	overwrites(5);
	loops(5);
	restarts(9);
	restarts(2);
	return lends(5) + borrows(6) + awkward(5) != 9;
}
