/* Opening and reading files whose names, and whose root, come from someone else. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/memory.h"

/* Whether paths mean the same inside root_fd as they do to us. True of -1. */
bool root_is_ours(int root_fd);

/* An O_PATH descriptor, or -errno. No link or ".." leads out of root_fd (-1: our root). */
int open_path(int root_fd, const char *path);

/*
 * The same, for reading a regular file. Never opens a FIFO or a device: that is -EMEDIUMTYPE.
 * -ENOMEDIUM if /proc is not mounted.
 */
int open_regular_file(int root_fd, const char *path);

/* Replaces `contents` with such a file's. -EFBIG if it has more than `limit` bytes. */
int read_regular_file(int root_fd, const char *path, size_t limit, struct buffer *contents);

/* The same for a descriptor, which it closes. */
int read_and_close(int fd, size_t limit, struct buffer *contents);

/* The path of an open file without links, spelled as in a mapping. */
char *path_of_fd(int fd, struct arena *arena);
