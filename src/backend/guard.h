/* Watches over the probed files, which others may overwrite or replace during a run. */
#pragma once

#include <stdbool.h>

#include "target/image.h"

struct guarded_file {
	const struct image *image;
	bool has_name, is_leased;
};

/* Zeroed is empty. */
struct guard {
	VEC(struct guarded_file) files;
	uint64_t next_look_ns;
};

/* Borrows the image. SIGIO comes when a writer begins to wait, until the image is freed. */
void guard_add(struct guard *guard, const struct image *image);
void guard_release(struct guard *guard);

/* Tells, once, of each file that has lost its name. Unless it is the last look, it may skip one. */
void guard_tell_replaced(struct guard *guard, bool is_last);
/* Tells of the files that a writer waits for. False if there is none. */
bool guard_tell_writers(const struct guard *guard);
