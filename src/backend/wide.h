/* Taps as multi links or events of the uprobe PMU, which plant probes in every process. */
#pragma once

#include "backend/batch.h"
#include "backend/closing.h"

struct wide_link {
	const struct tap *taps; /* of one file */
	size_t count;
	int program, fd;
	bool is_multi;
	enum arming_state state;
};

struct wide_links {
	struct wide_link *items;
	size_t count, capacity;
};

/* Adds links for a batch, as pending. Borrows its taps. */
void wide_add(struct wide_links *links, const struct batch *batch, bool is_multi);
/* Attaches those that are pending. */
int wide_arm(struct wide_links *links, struct error *err);

/* Appends the descriptors of a file's links, or with NULL of all, and leaves those withdrawn. */
void wide_withdraw(struct wide_links *links, const struct image *image, struct descriptors *fds);
void wide_restore(struct wide_links *links, const struct image *image);

/* Waits until the child that closes the links has taken their probes out, or has ended. */
void wide_await_removal(const struct wide_links *links, pid_t closer);
