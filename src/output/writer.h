#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/memory.h"
#include "output/file.h"

/* Buffered output to standard output or a file. Append to `pending`. */
struct writer {
	struct buffer pending;
	int fd;
	const char *path; /* borrowed; NULL for standard output */
	bool is_terminal, has_colour, can_redraw;
	uint64_t dropped_events; /* of writer_commit_event(): those that no reader got whole */

	bool owns_fd, is_socket, is_pipe, is_file;
	int failure;		/* of the first write that failed; all later ones fail alike */
	VEC(size_t) event_ends; /* in `pending` */
};

/* NULL or "-" is standard output. A new file is private to the user; see output/file.h. */
int writer_open(struct writer *writer, const char *path, struct error *err);
int writer_open_as(struct writer *writer, const char *path, enum file_policy policy,
		   struct error *err);

/*
 * Writes all that is pending: -EPIPE if the reader has gone, -ENOSPC on a full disk. It waits for
 * a slow reader. Once the user has asked to stop, a reader that takes nothing for two seconds
 * counts as gone.
 */
int writer_flush(struct writer *writer, struct error *err);
/* The same, once enough is pending. Call it after each record. */
int writer_commit(struct writer *writer, struct error *err);
/* The same after a record that the summary counts as printed. */
int writer_commit_event(struct writer *writer, struct error *err);
/* Flushes and releases. Closing again, or closing a zeroed writer, does nothing. */
int writer_close(struct writer *writer, struct error *err);

/*
 * Tells every writer that the user has asked to stop; safe in a signal handler. They see a
 * SIGINT, SIGTERM or SIGHUP that is blocked and pending by themselves.
 */
void writer_note_stop_signal(void);
