#include "base/open.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

#define FD_LINK_SIZE 32
#define RENAME_RACE_TRIES 16

rlim_t descriptors_raise_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	return limit.rlim_cur;
}

int descriptor_or_errno(int fd)
{
	struct error err;

	if (fd >= 0)
		return fd;
	if (errno != EMFILE && errno != ENFILE)
		return -errno;
	error_from_errno(&err, "cannot go on");
	notice("%s", err.message);
	exit(1);
}

int open_path(int root_fd, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd, tries = 0;

	do {
		fd = root_fd < 0 ? open(path, O_PATH | O_CLOEXEC)
				 : (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	} while (fd < 0 && errno == EAGAIN && ++tries < RENAME_RACE_TRIES);
	return descriptor_or_errno(fd);
}

/* O_PATH opens nothing, so the type is known before any driver or FIFO could be woken. */
int open_regular_file(int root_fd, const char *path)
{
	int handle = open_path(root_fd, path), fd;
	char link[FD_LINK_SIZE];
	struct stat status;

	if (handle < 0)
		return handle;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	if (fstat(handle, &status)) {
		fd = -errno;
	} else if (!S_ISREG(status.st_mode)) {
		fd = S_ISDIR(status.st_mode) ? -EISDIR : -EMEDIUMTYPE;
	} else {
		/* Without O_NONBLOCK, a lease on the file would hold up the open. */
		fd = descriptor_or_errno(open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
		if (fd == -ENOENT)
			fd = -ENOMEDIUM;
	}
	close(handle);
	return fd;
}

DIR *open_folder(int root_fd, const char *path)
{
	int handle = open_path(root_fd, path), fd;
	DIR *folder;

	if (handle < 0)
		return NULL;
	fd = descriptor_or_errno(openat(handle, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	close(handle);
	if (fd < 0)
		return NULL;
	folder = fdopendir(fd);
	if (!folder && errno == ENOMEM)
		out_of_memory();
	if (!folder)
		close(fd);
	return folder;
}

int read_and_close(int fd, size_t limit, struct buffer *contents)
{
	int result;

	contents->length = 0;
	result = buffer_read(contents, fd, limit + 1);
	close(fd);
	return contents->length > limit ? -EFBIG : result;
}

int read_regular_file(int root_fd, const char *path, size_t limit, struct buffer *contents)
{
	int fd = open_regular_file(root_fd, path);

	return fd < 0 ? fd : read_and_close(fd, limit, contents);
}

char *path_of_fd(int fd, struct arena *arena)
{
	char link[FD_LINK_SIZE], path[PATH_MAX];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, path, sizeof(path));
	return arena_copy(arena, path, length < 0 ? 0 : (size_t)length);
}

bool root_is_ours(int root_fd)
{
	struct statx ours, theirs;

	return root_fd < 0 ||
	       (!statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) &&
		!statx(root_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &theirs) &&
		ours.stx_ino == theirs.stx_ino && ours.stx_mnt_id == theirs.stx_mnt_id);
}
