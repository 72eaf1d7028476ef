#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

/* Buffered output to standard output or a file. Append to `pending`. */
struct writer {
	struct buffer pending;
	int fd;
	const char *path;
	bool is_terminal, has_colour;
};

/* NULL or "-" is standard output. */
int writer_open(struct writer *writer, const char *path, struct error *err);
/* Writes all that is pending: -EPIPE if the reader has gone, -ENOSPC on a full disk. */
int writer_flush(struct writer *writer, struct error *err);
/* The same, once enough is pending. Call it after each record. */
int writer_commit(struct writer *writer, struct error *err);
int writer_close(struct writer *writer, struct error *err);
