/*
 * A probe is an offset in an inode. If the file is overwritten in place, as by cp, the kernel
 * plants the trap at that offset of the new code, perhaps inside an instruction. A lease makes the
 * writer wait in open() until the run has ended and the probes are out.
 */
#include "backend/guard.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"

static bool has_name(const struct image *image)
{
	struct stat status;

	return fstat(image->fd, &status) || status.st_nlink;
}

void guard_add(struct guard *guard, const struct image *image)
{
	vec_for_each(file, &guard->files)
		if (file->image == image)
			return;
	vec_push(&guard->files, { .image = image,
				  .has_name = has_name(image),
				  .is_leased = !fcntl(image->fd, F_SETLEASE, F_RDLCK) });
}

void guard_release(struct guard *guard)
{
	vec_free(&guard->files);
}

void guard_tell_replaced(struct guard *guard, bool is_last)
{
	uint64_t now = clock_now();

	if (!is_last && now < guard->next_look_ns)
		return;
	guard->next_look_ns = now + SECOND_NS;
	vec_for_each(file, &guard->files) {
		if (!file->has_name || has_name(file->image))
			continue;
		file->has_name = false;
		notice("%s was deleted or replaced, and its probes stay in the old file; start "
		       "sdtrace again to trace a new one",
		       file->image->path);
	}
}

bool guard_tell_writers(const struct guard *guard)
{
	bool has_writer = false;

	vec_for_each(file, &guard->files) {
		if (!file->is_leased || fcntl(file->image->fd, F_GETLEASE) != F_UNLCK)
			continue;
		has_writer = true;
		notice("stopped, because %s is being opened for writing, and its probes could "
		       "damage new code; start sdtrace again, and update a traced file by renaming",
		       file->image->path);
	}
	return has_writer;
}
