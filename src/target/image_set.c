#include "target/image_set.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/open.h"
#include "target/image_notes.h"

/*
 * Each overlay mount gives a lower file a device of its own, but the kernel puts a uprobe on the
 * real inode: two images of it would report every hit twice. Where an overlay is involved, files
 * are therefore the same if the inode number, size and change time are.
 */
struct identity {
	enum {
		BY_DEVICE,
		AS_OVERLAY,
		AS_PLAIN_FILE
	} kind;
	uint32_t inode_low;
	uint64_t facts[3];
};

void images_add(struct images *images, struct image *image)
{
	vec_for_each(known, images)
		if (*known == image)
			return;
	vec_push(images, image);
}

static struct identity identity_of(const struct stat *status, int kind)
{
	if (kind == BY_DEVICE)
		return (struct identity){ kind, 0, { status->st_dev, status->st_ino } };
	return (struct identity){ kind,
				  (uint32_t)status->st_ino,
				  { status->st_size, status->st_ctim.tv_sec,
				    status->st_ctim.tv_nsec } };
}

static struct image *find(const struct image_set *set, const struct stat *status, int kind)
{
	struct identity identity = identity_of(status, kind);
	struct image *image = table_get(&set->by_identity, &identity, sizeof(identity));

	return image && !image->is_outdated ? image : NULL;
}

static void remember(struct image_set *set, const struct stat *status, int kind,
		     struct image *image)
{
	struct identity identity = identity_of(status, kind);

	table_intern(&set->by_identity, &identity, sizeof(identity))->value = image;
}

static int require_probes(struct image *image, struct error *err)
{
	const struct notes *notes;
	int result = image_notes(image, &notes, err);

	if (!result && !notes->count)
		return error_set(err, ENODATA, "%s has no USDT probes", image->path);
	return result;
}

int image_set_adopt(struct image_set *set, int fd, const char *path, int root_fd,
		    bool only_with_probes, struct image **image, struct error *err)
{
	struct statfs filesystem;
	struct stat status;
	bool is_overlay;
	int result;

	if (fstat(fd, &status) || fstatfs(fd, &filesystem)) {
		result = error_from_errno(err, "cannot examine %s", path);
		close(fd);
		return result;
	}
	is_overlay = filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
	*image = find(set, &status, BY_DEVICE) ?: find(set, &status, AS_OVERLAY);
	if (!*image && is_overlay)
		*image = find(set, &status, AS_PLAIN_FILE);
	if (*image) {
		close(fd);
		return 0;
	}
	result = image_open_fd(fd, path, root_fd, image, err);
	if (!result && only_with_probes)
		result = require_probes(*image, err);
	if (result) {
		image_free(*image);
		*image = NULL;
		return result;
	}
	vec_push(&set->all, *image);
	remember(set, &status, BY_DEVICE, *image);
	remember(set, &status, is_overlay ? AS_OVERLAY : AS_PLAIN_FILE, *image);
	return 0;
}

int error_from_open(struct error *err, int code, const char *path)
{
	if (code == -ENOENT || code == -ENOTDIR)
		return error_set(err, ENOENT, "%s does not exist; check the path", path);
	if (code == -ENOMEDIUM)
		return error_set(err, ENOMEDIUM,
				 "cannot open %s without /proc; run 'mount -t proc proc /proc'",
				 path);
	if (code == -EMEDIUMTYPE || code == -EISDIR)
		return error_set(err, -code,
				 "%s is not a regular file; name a program or a shared library",
				 path);
	return error_set(err, -code, "cannot open %s: %s%s", path, strerror(-code),
			 code == -EACCES || code == -EPERM ? "; run as a user who may read it"
							   : error_remedy(-code));
}

int image_set_open(struct image_set *set, int root_fd, const char *path, struct image **image,
		   struct error *err)
{
	int fd = open_regular_file(root_fd, path);

	if (fd < 0)
		return error_from_open(err, fd, path);
	return image_set_adopt(set, fd, path, root_fd, false, image, err);
}

void image_set_free(struct image_set *set)
{
	vec_for_each(image, &set->all)
		image_free(*image);
	vec_free(&set->all);
	table_free(&set->by_identity);
}
