#include "runtime/kernel_names.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cstring.h"
#include "base/open.h"
#include "base/syscall_names.h"

#define HIERARCHY "unified"
#define FILEID_KERNFS 0xfe /* a file handle of this type is a cgroup's id */

void syscall_name(int64_t number, struct buffer *out)
{
	if (number >= 0 && number < syscall_name_count && syscall_names[number][0])
		buffer_add_text(out, syscall_names[number]);
	else
		buffer_add_signed(out, number);
}

static const char *find_cgroup_mount(struct arena *arena)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const char *folder = NULL;

	if (!mounts)
		return NULL;
	for (const struct mntent *mount; !folder && (mount = getmntent(mounts));)
		if (!strcmp(mount->mnt_type, "cgroup2"))
			folder = arena_strdup(arena, mount->mnt_dir);
	endmntent(mounts);
	return folder;
}

static const char *find_cgroup(const char *root, uint64_t id, struct arena *arena)
{
	struct file_handle *handle = arena_alloc(arena, 1, sizeof(*handle) + sizeof(id));
	int root_fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC), fd;
	const char *path;

	if (root_fd < 0)
		return NULL;
	handle->handle_type = FILEID_KERNFS;
	handle->handle_bytes = sizeof(id);
	memcpy(handle->f_handle, &id, sizeof(id));
	fd = open_by_handle_at(root_fd, handle, O_PATH | O_CLOEXEC);
	close(root_fd);
	if (fd < 0)
		return NULL;
	path = path_of_fd(fd, arena);
	close(fd);
	if (!path || !has_prefix(path, root))
		return NULL;
	return path[strlen(root)] ? path + strlen(root) : "/";
}

void cgroup_name(uint64_t id, const char *filter, struct buffer *out)
{
	struct arena arena = { 0 };
	const char *root, *path;

	if (fnmatch(filter, HIERARCHY, 0))
		return;
	root = find_cgroup_mount(&arena);
	path = root ? find_cgroup(root, id, &arena) : NULL;
	if (path)
		buffer_printf(out, HIERARCHY ":%s", path);
	else
		buffer_add_unsigned(out, id);
	arena_free(&arena);
}
