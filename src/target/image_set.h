/* One image for each file, however many names lead to it. */
#pragma once

#include "base/table.h"
#include "target/image.h"

/* Borrowed images. */
struct images {
	struct image **items;
	size_t count, capacity;
};

/* Adds it unless it is there already. */
void images_add(struct images *images, struct image *image);

/* Zeroed is empty. */
struct image_set {
	struct images all;
	struct table by_identity;
};

/*
 * Takes over fd. With `only_with_probes`, a new file that has no USDT sites is closed again and
 * gives -ENODATA, so that a search of many files holds few descriptors.
 */
int image_set_adopt(struct image_set *set, int fd, const char *path, int root_fd,
		    bool only_with_probes, struct image **image, struct error *err);

/* The regular file at that path inside root_fd (-1: our root). */
int image_set_open(struct image_set *set, int root_fd, const char *path, struct image **image,
		   struct error *err);

void image_set_free(struct image_set *set);

/* Words why open_regular_file() gave `code`, and returns it. */
int error_from_open(struct error *err, int code, const char *path);
