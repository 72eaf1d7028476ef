/* Opening and reading files whose names, and whose root, come from someone else. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "base/buffer.h"
#include "base/memory.h"

/* Raises the soft limit on open files to the hard one, and returns what it was. */
rlim_t descriptors_raise_limit(void);

/*
 * What open() or the like returned, or -errno. A search takes a failure for "not there", and would
 * go on to a wrong result; so lack of descriptors ends sdtrace, as lack of memory does.
 */
int descriptor_or_errno(int fd);

/* Whether paths mean the same inside root_fd as they do to us. True of -1. */
bool root_is_ours(int root_fd);

/* An O_PATH descriptor, or -errno. No link or ".." leads out of root_fd (-1: our root). */
int open_path(int root_fd, const char *path);

/*
 * The same, for reading a regular file. Never opens a FIFO or a device: that is -EMEDIUMTYPE.
 * -ENOMEDIUM if /proc is not mounted.
 */
int open_regular_file(int root_fd, const char *path);

/* NULL if there is no such folder to read. */
DIR *open_folder(int root_fd, const char *path);

/* Replaces `contents` with such a file's. -EFBIG if it has more than `limit` bytes. */
int read_regular_file(int root_fd, const char *path, size_t limit, struct buffer *contents);

/* The same for a descriptor, which it closes. */
int read_and_close(int fd, size_t limit, struct buffer *contents);

/* The path of an open file without links, spelled as in a mapping. */
char *path_of_fd(int fd, struct arena *arena);
