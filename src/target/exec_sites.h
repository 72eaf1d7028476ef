/* The places where a file's code asks the kernel to run another program. */
#pragma once

#include "target/image.h"

struct exec_site {
	uint64_t address;
	int16_t path, folder; /* the registers that hold them; only execveat has a folder */
};

struct exec_sites {
	struct exec_site *items;
	size_t count, capacity;
};

/* Appends those that name the system call by a constant. Reads all of the file's code. */
void exec_sites_find(struct image *image, struct exec_sites *sites);
