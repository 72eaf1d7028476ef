/* Which files are mapped by processes that must not be slowed. */
#pragma once

#include "backend/scope.h"

struct shared_file {
	const struct image *image;
	bool is_shared;
};

struct shared_files {
	struct shared_file *items;
	size_t count, capacity;
};

/* The image's entry, added if it is new. Valid until the next addition. */
struct shared_file *sharing_entry(struct shared_files *files, const struct image *image);

/* Marks the files that one process runs code from. Returns how many it newly marked. */
size_t sharing_mark_process(struct shared_files *files, pid_t pid);

/* Marks those that a process outside the scope, other than sdtrace, may run code from. */
void sharing_mark_outsiders(struct shared_files *files, const struct scope *scope);
