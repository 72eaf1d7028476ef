/* Opens the code that the kernel has announced, whether or not its process still lives. */
#pragma once

#include <sys/stat.h>

#include "bpf/stack_maps.h"
#include "target/process.h"

struct located_file {
	int fd;		  /* or -1 */
	int root_fd;	  /* its process's, or -1 */
	const char *path; /* the best that is known, even without an fd */
	bool process_is_gone;
};

/* The key that the kernel makes for the file on most file systems. */
struct code_key code_key_of(const struct stat *status);

/* Only ever a file of the announced size and modification time. */
struct located_file locate_file(const struct code_record *record, struct arena *arena);

/* Replaces `bytes` with the vDSO's. False if it cannot be read. */
bool locate_vdso(const struct code_record *record, struct buffer *bytes);
