/* Taps as multi links or events of the uprobe PMU: for every process, or for just one. */
#pragma once

#include "backend/batch.h"
#include "backend/closing.h"

struct plain_link {
	const struct tap *taps; /* of one file */
	size_t count;
	int program, fd;
	bool is_multi;
	enum arming_state state;
	uint8_t *window; /* of plain_watch(), or NULL */
	bool is_hidden;	 /* there is no seeing its probes go */
};

struct plain_links {
	struct plain_link *items;
	size_t count, capacity;
	pid_t pid; /* 0, or the one process that these multi links are for */
};

/* Adds links for a batch, as pending. Borrows its taps. */
void plain_add(struct plain_links *links, const struct batch *batch, bool is_multi);
/* Attaches those that are pending. */
int plain_arm(struct plain_links *links, struct error *err);

/* Appends the descriptors of a file's links, or with NULL of all, and leaves those withdrawn. */
void plain_withdraw(struct plain_links *links, const struct image *image, struct descriptors *fds);
void plain_restore(struct plain_links *links, const struct image *image);

/*
 * For leaving the links to a child: before they are withdrawn, and after it has them. The wait ends
 * once the last probe is leaving the processes that have it, or the child has ended.
 */
void plain_watch(struct plain_links *links);
void plain_await_removal(struct plain_links *links, pid_t closer);
void plain_release(struct plain_links *links);
