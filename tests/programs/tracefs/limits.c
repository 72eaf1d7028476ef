/* Values at the edges of what the kernel's fetch arguments can take, and functions to probe. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <unistd.h>

static char room[8192];

__attribute__((noipa)) void pair(const char *first, const char *second)
{
	STAP_PROBE2(t, pair, first, second);
}

__attribute__((noipa)) void bytes(const char *pointer, int length)
{
	STAP_PROBE2(t, bytes, pointer, length);
}

__attribute__((noipa)) void held(const char **slot)
{
	STAP_PROBE1(t, held, *slot);
}

__attribute__((noipa)) long measure(const char *text, int extra)
{
	return strlen(text) + extra;
}

static const char *repeated(size_t length)
{
	memset(room, 'x', length);
	room[length] = '\0';
	return room;
}

int main(void)
{
	long page = sysconf(_SC_PAGESIZE);
	char *middle = page + (char *)mmap(0, 3 * page, PROT_READ | PROT_WRITE,
					   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *edge = middle + page;
	const char *slots[] = { "held", "", NULL, edge };

	munmap(edge, page);
	pair(repeated(3000), "after");
	pair(edge, "after");
	pair("before", repeated(5000));
	pair(repeated(5000), "after");

	bytes(middle, 4);
	bytes(memcpy(middle - 2, "a\0\0b", 4), 4);
	bytes(repeated(1000), 1000);
	bytes(edge, 4);
	bytes(middle, -1);
	bytes(edge - 2, 4);
	room[1] = '\0';
	bytes(room, 1000);

	for (int i = 0; i < 4; i++)
		held(&slots[i]);
	return measure("four", -7) != -3;
}
