#include "output/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cstring.h"
#include "base/memory.h"

#define WRITE_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY)

/* SUDO_UID or SUDO_GID; -1, which chown() ignores, without sudo. */
static unsigned int sudo_id(const char *variable)
{
	const char *text = getenv(variable);

	return text && *text && !geteuid() ? strtoul(text, NULL, 10) : -1U;
}

static bool is_trusted(uid_t owner)
{
	return !owner || owner == geteuid() || owner == sudo_id("SUDO_UID");
}

static int refuse_foreign(const char *path, const struct stat *status, struct error *err)
{
	return error_set(err, EPERM,
			 "%s is a %s that belongs to another user (uid %u); remove it, or choose "
			 "another name",
			 path, S_ISLNK(status->st_mode) ? "link" : "file", status->st_uid);
}

static int open_existing(const char *path, struct error *err)
{
	struct stat named, opened;
	int fd;

	if (lstat(path, &named))
		return error_from_errno(err, "cannot write to %s", path);
	if (!is_trusted(named.st_uid) && !S_ISCHR(named.st_mode) && !S_ISDIR(named.st_mode))
		return refuse_foreign(path, &named, err);
	fd = open(path, WRITE_FLAGS | (S_ISLNK(named.st_mode) ? 0 : O_NOFOLLOW));
	if (fd < 0)
		return error_from_errno(err, "cannot write to %s", path);
	if (!S_ISLNK(named.st_mode) && (fstat(fd, &opened) || opened.st_ino != named.st_ino ||
					opened.st_dev != named.st_dev)) {
		close(fd);
		return error_set(err, EAGAIN, "%s was replaced while it was opened; try again",
				 path);
	}
	return fd;
}

static int apply_policy(int fd, const char *path, enum file_policy policy, struct error *err)
{
	struct stat status;

	if (fstat(fd, &status))
		return error_from_errno(err, "cannot write to %s", path);
	if (!S_ISREG(status.st_mode))
		return 0;
	if (policy == FILE_KEEP && status.st_size)
		return error_set(
			err, EEXIST,
			"%s already exists; choose another name, or overwrite it with --force",
			path);
	if ((policy != FILE_OVERWRITE && fchmod(fd, 0600)) || ftruncate(fd, 0))
		return error_from_errno(err, "cannot overwrite %s", path);
	return 0;
}

int file_create(const char *path, enum file_policy policy, struct error *err)
{
	int fd = open(path, WRITE_FLAGS | O_CREAT | O_EXCL, 0600), result;

	if (fd >= 0) {
		/* Where the file system has no owners, the file is still good. */
		(void)!fchown(fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID"));
		return fd;
	}
	if (errno != EEXIST)
		return error_from_errno(err, "cannot create %s", path);
	fd = open_existing(path, err);
	if (fd < 0)
		return fd;
	result = apply_policy(fd, path, policy, err);
	if (result)
		close(fd);
	return result ? result : fd;
}

bool file_is_replaceable(const char *path)
{
	struct stat status;

	if (file_is_standard_stream(path))
		return false;
	if (lstat(path, &status) || S_ISREG(status.st_mode))
		return true;
	/* A link is replaced, not followed, unless it names a descriptor as /dev/stdout does. */
	return S_ISLNK(status.st_mode) && !has_prefix(path, "/dev/") && !has_prefix(path, "/proc/");
}

int file_check_replaceable(const char *path, struct error *err)
{
	char *copy = xstrdup(path);
	int result = 0;

	if (access(dirname(copy), W_OK | X_OK))
		result = error_from_errno(err, "cannot create %s", path);
	free(copy);
	return result;
}

static bool write_readable(int fd, const struct buffer *contents)
{
	mode_t mask = umask(0);

	umask(mask);
	for (size_t written = 0; written < contents->length;) {
		ssize_t count = write(fd, contents->data + written, contents->length - written);

		if (count < 0)
			return false;
		written += count;
	}
	return !fchmod(fd, 0644 & ~mask);
}

int file_replace(const char *path, const struct buffer *contents, struct error *err)
{
	struct buffer temporary = { 0 };
	int fd, result = 0;

	/* The suffix keeps a collector that reads *.prom away from it. */
	buffer_printf(&temporary, "%s.XXXXXX", path);
	fd = mkostemp(temporary.data, O_CLOEXEC);
	if (fd < 0) {
		result = error_from_errno(err, "cannot create a file beside %s", path);
	} else {
		bool is_written = write_readable(fd, contents);

		if (close(fd) || !is_written || rename(temporary.data, path)) {
			result = error_from_errno(err, "cannot write to %s", path);
			unlink(temporary.data);
		}
	}
	buffer_free(&temporary);
	return result;
}
