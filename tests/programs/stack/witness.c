/* One line for each stack: FILE+OFFSET of every caller, innermost first. */
#include "witness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>
#include <unwind.h>

/* libgcc's unwinder is built for glibc. */
#ifdef WITHOUT_UNWINDER
#define _Unwind_Backtrace(visit, seen) (void)(seen)
#endif

static char maps[1 << 16], line[1 << 16];
static size_t line_length;

static void read_maps(void)
{
	int fd = open("/proc/self/maps", O_RDONLY);
	ssize_t got, size = 0;

	while ((got = read(fd, maps + size, sizeof(maps) - 1 - size)) > 0)
		size += got;
	maps[size] = '\0';
	close(fd);
}

static void print_address(unsigned long address)
{
	for (char *at = maps, *name; *at; at = strchr(at, '\n') + 1) {
		unsigned long start = strtoul(at, &at, 16), end = strtoul(at + 1, &at, 16);
		unsigned long offset = strtoul(at + 6, &at, 16);

		if (address < start || address >= end)
			continue;
		for (name = strchr(at, '\n'); name[-1] != '/' && name[-1] != ' ';)
			name--;
		line_length += sprintf(line + line_length, "%.*s+%lu ", (int)strcspn(name, "\n"),
				       name, address - start + offset);
	}
}

static _Unwind_Reason_Code print_frame(struct _Unwind_Context *context, void *seen)
{
	if ((*(int *)seen)++)
		print_address(_Unwind_GetIP(context));
	return _URC_NO_REASON;
}

KEEP void witness(void)
{
	int seen = 0;

	line_length = 0;
	if (!getenv("WITNESS_SILENT")) {
		read_maps();
		_Unwind_Backtrace(print_frame, &seen);
	}
	line[line_length++] = '\n';
	if (write(1, line, line_length) < 0)
		abort();
	DTRACE_PROBE(stack, witness);
	NO_TAIL_CALL();
}
