/*
 * Output files. They hold traced data and root writes them, so a new one has mode 0600 and
 * belongs to the user who ran sudo, and a link or file that another user put there is refused.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

/* What happens to a regular file that is there already. Devices and pipes are just opened. */
enum file_policy {
	FILE_OVERWRITE,		/* it is emptied, and keeps its mode, as with a shell's > */
	FILE_OVERWRITE_PRIVATE, /* it is emptied and gets mode 0600 */
	FILE_KEEP,		/* -EEXIST unless it is empty; it gets mode 0600 */
};

static inline bool file_is_standard_stream(const char *path)
{
	return !path || !strcmp(path, "-");
}

/* Returns a descriptor for writing. */
int file_create(const char *path, enum file_policy policy, struct error *err);

/* Whether file_replace() suits the path: not for a device, a pipe or a descriptor. */
bool file_is_replaceable(const char *path);

/* Fails now, if file_replace() is sure to fail later. */
int file_check_replaceable(const char *path, struct error *err);

/* Readers see the old contents or the new, never a part. The file is for others to read. */
int file_replace(const char *path, const struct buffer *contents, struct error *err);
