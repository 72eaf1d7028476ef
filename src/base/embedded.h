/* Files that the build puts inside the binary. */
#pragma once

#include <stddef.h>

struct embedded_file {
	const char *name; /* the base name; NULL ends a table */
	const char *data; /* 8-aligned, and followed by a NUL that size does not count */
	size_t size;
};

/* The object file of each bpf/NAME.bpf.c, called NAME.bpf.o. */
extern const struct embedded_file embedded_routines[];

/* Every file in the assets/ folder of a module. */
extern const struct embedded_file embedded_assets[];
