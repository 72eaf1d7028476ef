#include "stack/locate.h"

#include <sys/auxv.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/cstring.h"
#include "base/open.h"
#include "base/table.h"

#define KERNEL_MINOR_BITS 20
#define LARGEST_MOUNT_LIST (64 << 20)

struct code_key code_key_of(const struct stat *status)
{
	return (struct code_key){
		.kind = CODE_FILE,
		.device = major(status->st_dev) << KERNEL_MINOR_BITS | minor(status->st_dev),
		.inode = (uint32_t)status->st_ino,
		.mtime_seconds = status->st_mtim.tv_sec,
		.mtime_nanoseconds = status->st_mtim.tv_nsec,
		.size = status->st_size,
	};
}

/* Passes fd on, or closes it. overlayfs and btrfs show a device and inode of their own. */
static int if_announced(int fd, const struct code_key *key)
{
	struct stat status;

	if (fd < 0)
		return -1;
	if (!fstat(fd, &status) && (uint64_t)status.st_size == key->size &&
	    (uint64_t)status.st_mtim.tv_sec == key->mtime_seconds &&
	    status.st_mtim.tv_nsec == key->mtime_nanoseconds)
		return fd;
	close(fd);
	return -1;
}

static void open_in_process(const struct code_record *record, struct located_file *file,
			    struct arena *arena)
{
	struct mappings mappings = { 0 };
	struct error ignored;

	file->process_is_gone = true;
	process_mappings((pid_t)record->pid, &mappings, &ignored);
	vec_for_each(mapping, &mappings) {
		if (record->start < mapping->start || record->start >= mapping->end ||
		    !mapping->inode)
			continue;
		file->process_is_gone = false;
		file->fd = if_announced(process_open_mapping((pid_t)record->pid, mapping),
					&record->key);
		if (file->fd >= 0)
			file->path = arena_strdup(arena, mapping->path);
	}
	mappings_free(&mappings);
}

/* The kernel sends the names from the last to the first. */
static const char *path_in_file_system(const struct code_record *record, struct arena *arena)
{
	char *path = arena_alloc(arena, 1, record->path_size + 1);

	for (size_t at = 0; at < record->path_size;) {
		size_t length = strnlen(record->path + at, record->path_size - at - 1);
		char *to = path + record->path_size - at - length - 1;

		to[0] = '/';
		memcpy(to + 1, record->path + at, length);
		at += length + 1;
	}
	return path;
}

/* Cuts off the next field of a mountinfo line, and undoes its octal escapes. */
static char *next_field(char **line)
{
	char *field = strsep(line, " ") ?: (char *)"", *to = field;

	if (!strchr(field, '\\'))
		return field;
	for (const char *from = field; *from; from++) {
		if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 |
				       (from[3] - '0'));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return field;
}

/* Where a line of mountinfo shows a path of the file system on `device`, or NULL. */
static const char *mounted_path(char *line, const char *device, const char *path,
				struct arena *arena)
{
	const char *root, *folder;

	next_field(&line);
	next_field(&line);
	if (strcmp(next_field(&line), device) != 0)
		return NULL;
	root = next_field(&line);
	folder = next_field(&line);
	if (!strcmp(root, "/"))
		root = "";
	if (!has_prefix(path, root))
		return NULL;
	path += strlen(root);
	if (*path && *path != '/')
		return NULL;
	return arena_printf(arena, "%s%s", strcmp(folder, "/") ? folder : "", path);
}

static void open_in_mounts(pid_t pid, const struct code_record *record, const char *inner_path,
			   struct located_file *file, struct arena *arena)
{
	const char *device = arena_printf(arena, "%u:%u", record->path_device >> KERNEL_MINOR_BITS,
					  record->path_device % (1U << KERNEL_MINOR_BITS));
	struct buffer mounts = { 0 };
	int root_fd = process_open_root(pid);
	char *rest = NULL;

	if (root_fd < 0)
		return;
	if (!read_regular_file(-1, arena_printf(arena, "/proc/%d/mountinfo", pid),
			       LARGEST_MOUNT_LIST, &mounts))
		rest = (char *)buffer_text(&mounts);
	while (rest && file->fd < 0) {
		const char *path = mounted_path(strsep(&rest, "\n"), device, inner_path, arena);

		if (path)
			file->fd = if_announced(open_regular_file(root_fd, path), &record->key);
		if (path && (file->fd >= 0 || !file->path))
			file->path = path;
	}
	buffer_free(&mounts);
	if (file->fd >= 0)
		file->root_fd = root_fd;
	else
		close(root_fd);
}

/* Looks in our mount namespace, then in each of the others. */
static void open_by_path(const struct code_record *record, struct located_file *file,
			 struct arena *arena)
{
	const char *inner_path = path_in_file_system(record, arena);
	struct table seen = { 0 };
	struct pids pids = { 0 };

	vec_push(&pids, getpid());
	for (size_t i = 0; i < pids.count && file->fd < 0; i++) {
		struct table_entry *entry;
		struct stat space;

		if (stat(arena_printf(arena, "/proc/%d/ns/mnt", pids.items[i]), &space))
			continue;
		entry = table_intern(&seen, &space.st_ino, sizeof(space.st_ino));
		if (!entry->value)
			open_in_mounts(pids.items[i], record, inner_path, file, arena);
		entry->value = file;
		if (i == 0 && file->fd < 0)
			process_list_all(&pids);
	}
	if (!file->path)
		file->path = inner_path;
	table_free(&seen);
	vec_free(&pids);
}

struct located_file locate_file(const struct code_record *record, struct arena *arena)
{
	struct located_file file = { .fd = -1, .root_fd = -1 };

	open_in_process(record, &file, arena);
	if (file.fd < 0) {
		open_by_path(record, &file, arena);
		return file;
	}
	file.root_fd = process_open_root((pid_t)record->pid);
	if (file.root_fd < 0)
		file.root_fd = -1;
	return file;
}

bool locate_vdso(const struct code_record *record, struct buffer *bytes)
{
	/* Ours is the same, and nobody has written to it. */
	const void *ours = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct mappings mappings = { 0 };
	struct error ignored;

	bytes->length = 0;
	if (record->key.size != sizeof(long)) {
		buffer_add(bytes, record->path, record->path_size);
		return bytes->length;
	}
	process_mappings(getpid(), &mappings, &ignored);
	vec_for_each(mapping, &mappings)
		if (mapping->start == (uintptr_t)ours)
			buffer_add(bytes, ours, mapping->end - mapping->start);
	mappings_free(&mappings);
	return bytes->length;
}
