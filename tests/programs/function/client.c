/* Calls library.c and some of glibc's IFUNCs, after waiting for input if given an argument. */
#include <stdio.h>
#include <string.h>

#include "keep.h"

long versioned(long n), first_version(long n), named(long n), named_too(long n), chosen(long n);
__asm__(".symver first_version, versioned@V1");

long also_inlined(long n)
{
	USE(n);
	return n;
}

int main(int argc, char **argv)
{
	long (*volatile pointer)(long) = also_inlined;
	static char from[5000] = "a needle in a haystack", to[5000];

	if (argc > 1 && puts(argv[1]) && !fflush(stdout))
		getchar();
	USE(versioned(20) + first_version(10) + named(1) + named_too(2) + chosen(30));
	USE(also_inlined(1) + pointer(2));
	for (int i = 0; i < 10; i++) {
		USE(memcpy(to, from, 4321));
		USE(memset(to, 0, 4321));
		USE(strlen(from));
		USE(strspn(from, "abcdefghijklmnopqrstuvwxyz"));
	}
	return 0;
}
