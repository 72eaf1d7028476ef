/* Watches over the probed files, which others may overwrite or replace during a run. */
#pragma once

#include <stdbool.h>

#include "target/image.h"

/* How a backend takes one file's probes out, and puts them back. Zeroed: it cannot. */
struct guard_client {
	/* Returns 1 once they are out, and is called again as long as it returns 0. */
	int (*withdraw)(void *context, const struct image *image, struct error *err);
	int (*restore)(void *context, const struct image *image, struct error *err);
	void *context;
};

struct guarded_file {
	struct image *image;
	enum {
		FILE_UNLEASED,
		FILE_LEASED,
		FILE_LEAVING,	/* a writer waits for its probes to be out */
		FILE_WITHDRAWN, /* its probes are out while a writer has it */
		FILE_CHANGED,
	} state;
	bool has_name, is_traced;
	uint64_t digest, withdrawn_ns;
};

/* Set the first two; zero the rest. */
struct guard {
	struct guard_client client;
	bool expects_new_files; /* --wait finds what takes a file's place */
	VEC(struct guarded_file) files;
	uint64_t next_look_ns;
	bool has_ended_run;
};

/*
 * Borrows the image. SIGIO comes when a writer begins to wait, until the image is freed. A file
 * that only has gates is not told of. Fails if the file has changed since it was read.
 */
int guard_add(struct guard *guard, struct image *image, bool is_traced, struct error *err);
void guard_release(struct guard *guard);

/* After SIGIO: begins to make way for the writers. Sets has_ended_run if it cannot. */
void guard_meet_writers(struct guard *guard);
/*
 * Lets in the writers whose way is clear, and puts the probes back where they are done. Sets
 * has_ended_run if no traced file is left.
 */
int guard_resume(struct guard *guard, struct error *err);

/* Tells, once, of each file that has lost its name. Unless it is the last look, it may skip one. */
void guard_tell_replaced(struct guard *guard, bool is_last);
/* At the end of the run: tells of the files that writers still have or wait for. */
void guard_tell_writers(struct guard *guard);
