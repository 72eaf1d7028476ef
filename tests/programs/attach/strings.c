/* Fires t:text(pointer) with awkward strings, and t:sized(pointer, length) with counted ones. */
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <unistd.h>

static char room[70000];

__attribute__((noipa)) void text(const char *pointer)
{
	STAP_PROBE1(t, text, pointer);
}

__attribute__((noipa)) void sized(const char *pointer, int length)
{
	STAP_PROBE2(t, sized, pointer, length);
}

static const char *ending_at(size_t length)
{
	memset(room, 'x', length - 3);
	strcpy(room + length - 3, "END");
	return room;
}

int main(void)
{
	long page = sysconf(_SC_PAGESIZE);
	char *edge = page + (char *)mmap(0, 2 * page, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	munmap(edge, page);
	text("a\033[31mred\nline2\t\"q\"\\");
	text("bad\xff\xfe\xc3");
	text("caf\xc3\xa9");
	text(ending_at(4096));
	text(ending_at(4097));
	text(ending_at(65536));
	text(NULL);
	text("");
	text(edge);
	text(strcpy(edge - 5, "edge"));

	sized("abcdef", 3);
	sized("a\0b", 3);
	sized("abcdef", 0);
	sized(memcpy(edge - 4, "last", 4), 4);
	sized(edge - 4, 5);
	sized(NULL, 3);
	return 0;
}
