/* Splits a recording into verified records, in flat memory, from a file or a pipe. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

struct records {
	int fd;
	const char *name;
	struct buffer window;
	size_t at;		/* in the window, of the next record */
	uint64_t window_offset; /* in the file */
	uint64_t offset, count; /* in the file, of the last record given; how many were given */
	bool is_drained;
};

/* Borrows both. Checks the header. Call records_release() either way. */
int records_init(struct records *records, int fd, const char *name, struct error *err);
void records_release(struct records *records);

/* 1 and a body that is valid until the next call, 0 if the file is cut here, or an error. */
int records_next(struct records *records, struct cursor *body, struct error *err);

/* After the last record: refuses anything but the trailer, or a part of it. */
int records_expect_end(struct records *records, struct error *err);

/* Words a fault in the last record given. */
int records_damaged(const struct records *records, const char *fault, struct error *err);
