/*
 * A probe is an offset in an inode. If the file is overwritten in place, as by cp, the kernel
 * plants the trap at that offset of the new code, perhaps inside an instruction. A lease makes the
 * writer wait in open() until that file's probes are out. The lease can be had again once the last
 * writer has closed the file, and if its content is as before, the probes go back in.
 */
#include "backend/guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"

#define CHUNK_BYTES (64 << 10)

static bool has_name(const struct image *image)
{
	struct stat status;

	return fstat(image->fd, &status) || status.st_nlink;
}

/* Fails while anyone has the file open for writing, or waits to. */
static bool take_lease(const struct image *image)
{
	return !fcntl(image->fd, F_SETLEASE, F_RDLCK);
}

static void drop_lease(const struct image *image)
{
	fcntl(image->fd, F_SETLEASE, F_UNLCK);
}

static bool is_wanted(const struct guarded_file *file)
{
	return file->state == FILE_LEASED && fcntl(file->image->fd, F_GETLEASE) == F_UNLCK;
}

int guard_add(struct guard *guard, struct image *image, bool is_traced, struct error *err)
{
	vec_for_each(file, &guard->files) {
		if (file->image == image) {
			file->is_traced |= is_traced;
			return 0;
		}
	}
	vec_push(&guard->files, { .image = image,
				  .state = take_lease(image) ? FILE_LEASED : FILE_UNLEASED,
				  .has_name = has_name(image),
				  .is_traced = is_traced });
	return image_check_unchanged(image, err);
}

void guard_release(struct guard *guard)
{
	vec_free(&guard->files);
}

static uint64_t digest_of(const struct image *image)
{
	uint8_t *chunk = xcalloc(1, CHUNK_BYTES);
	uint64_t digest = 0;
	ssize_t length;

	for (off_t at = 0; (length = pread(image->fd, chunk, CHUNK_BYTES, at)) > 0; at += length)
		digest = XXH3_64bits_withSeed(chunk, length, digest);
	free(chunk);
	return digest;
}

/*
 * One that would not wait, such as touch, has been turned away. Only a new lease stops the kernel's
 * countdown, and a writer may slip in before that.
 */
static bool outlasts_writer(const struct guarded_file *file)
{
	if (!take_lease(file->image))
		return false;
	drop_lease(file->image);
	return take_lease(file->image) && digest_of(file->image) == file->digest;
}

void guard_meet_writers(struct guard *guard)
{
	vec_for_each(file, &guard->files) {
		if (!is_wanted(file))
			continue;
		file->digest = digest_of(file->image);
		if (outlasts_writer(file))
			continue;
		guard->has_ended_run = !guard->client.withdraw;
		if (guard->has_ended_run)
			return;
		file->withdrawn_ns = clock_now();
		file->state = FILE_LEAVING;
	}
}

static int admit_writer(struct guard *guard, struct guarded_file *file, struct error *err)
{
	int result = guard->client.withdraw(guard->client.context, file->image, err);

	if (result <= 0)
		return result;
	file->state = FILE_WITHDRAWN;
	drop_lease(file->image);
	return 0;
}

static bool traces_any(const struct guard *guard)
{
	vec_for_each(file, &guard->files)
		if (file->is_traced && file->state != FILE_CHANGED)
			return true;
	return false;
}

static void give_up(struct guard *guard, struct guarded_file *file)
{
	drop_lease(file->image);
	file->state = FILE_CHANGED;
	file->image->is_outdated = true;
	if (!file->is_traced)
		return;
	guard->has_ended_run |= !guard->expects_new_files && !traces_any(guard);
	notice("%s was overwritten, so its probes were taken out; %s", file->image->path,
	       guard->expects_new_files
		       ? "the new content is searched when it is next mapped"
		       : "start sdtrace again to trace the new content, or use --wait");
}

static int take_back(struct guard *guard, struct guarded_file *file, struct error *err)
{
	int result;

	if (digest_of(file->image) != file->digest) {
		give_up(guard, file);
		return 0;
	}
	file->state = FILE_LEASED;
	result = guard->client.restore(guard->client.context, file->image, err);
	if (!result && file->is_traced)
		notice("%s was opened for writing, and is unchanged; its probes were out for %.3f "
		       "s, "
		       "and any hits in that time were missed",
		       file->image->path, (double)(clock_now() - file->withdrawn_ns) / SECOND_NS);
	return result;
}

int guard_resume(struct guard *guard, struct error *err)
{
	int result = 0;

	vec_for_each(file, &guard->files) {
		if (!result && file->state == FILE_LEAVING)
			result = admit_writer(guard, file, err);
		else if (!result && file->state == FILE_WITHDRAWN && take_lease(file->image))
			result = take_back(guard, file, err);
	}
	return result;
}

void guard_tell_replaced(struct guard *guard, bool is_last)
{
	uint64_t now = clock_now();

	if (guard->expects_new_files || (!is_last && now < guard->next_look_ns))
		return;
	guard->next_look_ns = now + SECOND_NS;
	vec_for_each(file, &guard->files) {
		if (!file->has_name || file->state == FILE_CHANGED || has_name(file->image))
			continue;
		file->has_name = false;
		notice("%s was deleted or replaced, and its probes stay in the old file; start "
		       "sdtrace again to trace a new one",
		       file->image->path);
	}
}

void guard_tell_writers(struct guard *guard)
{
	vec_for_each(file, &guard->files) {
		if ((file->state == FILE_LEAVING || file->state == FILE_WITHDRAWN) &&
		    file->is_traced)
			notice("%s was opened for writing, so its probes were out for the last "
			       "%.3f s, and any hits in that time were missed",
			       file->image->path,
			       (double)(clock_now() - file->withdrawn_ns) / SECOND_NS);
		if (guard->has_ended_run && is_wanted(file))
			notice("stopped, because %s is being opened for writing, and its probes "
			       "could damage new code; start sdtrace again, and update a traced "
			       "file by renaming",
			       file->image->path);
	}
}
