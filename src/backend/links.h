/* Attaches taps, each by the best route that the kernel and the scope allow. */
#pragma once

#include "backend/scope.h"
#include "codegen/plan.h"

struct links;

/* Borrows all three. */
struct links *links_new(struct kernel *kernel, struct loader *loader, struct scope *scope);
/* Detaches, which can be slow. */
void links_free(struct links *links);

/* Before links_free(), once the scope is empty: that will leave the waiting to a child. */
void links_abandon(struct links *links);

/* Begins the slow part of the next links_load() of these groups, in a thread. */
void links_look_ahead(struct links *links, const struct tap_group *groups, size_t count);
/* Chooses the routes and loads the programs. Borrows the taps' sites. */
int links_load(struct links *links, const struct tap_group *groups, size_t count,
	       struct error *err);
int links_load_gates(struct links *links, const struct tap_group *gates, struct error *err);
/* Attaches what was loaded since the last call. */
int links_attach(struct links *links, struct error *err);

/* Takes all probes out of one file, gates too, and waits until they are; or puts them back. */
int links_withdraw(struct links *links, const struct image *image, struct error *err);
int links_restore(struct links *links, const struct image *image, struct error *err);

/* Call these when the scope wakes the reader: the routes may have to change. */
int links_update(struct links *links, struct error *err);
int links_check_exec(struct links *links, pid_t pid, struct error *err);
