/* Taps as tracefs events: few descriptors for many sites, and traps in the scope alone. */
#pragma once

#include "backend/closing.h"
#include "backend/definitions.h"
#include "backend/scope.h"
#include "codegen/plan.h"

/* Taps of one program that take one route; all or none of them are at a trampoline. */
struct batch {
	VEC(struct tap) taps;
	int program;
	int cookies; /* the map from event and page offset to cookie, or -1 for a tap an event */
};

struct defined_event {
	int id; /* in tracefs */
	int program;
	uint64_t cookie;
	const struct site *site; /* its first, for messages */
	bool is_linked, is_narrow;
};

/* Set the first three, and open the definitions. */
struct events {
	struct kernel *kernel;
	struct loader *loader;
	struct scope *scope;
	struct definitions definitions;
	VEC(struct defined_event) all;
	struct descriptors fds; /* to be closed before events_release() */
};

/* Fills in the batch's program and cookies. */
int events_load(struct events *events, const struct program *program, struct batch *batch,
		struct error *err);
/* Defines a batch's events and appends them to `all`. */
int events_define(struct events *events, const struct batch *batch, struct error *err);

/* Arms the events from `first` on in the scope's tasks, present and future. May give -EMFILE. */
int events_open_narrow(struct events *events, size_t first, struct error *err);
/* Arms an event in every process. */
int events_open_wide(struct events *events, struct defined_event *event, struct error *err);
void events_release(struct events *events);

/* Runs a program on a perf event, whose descriptor it takes over. Returns the link's, or -errno. */
int link_perf_event(int event_fd, int program, uint64_t cookie);
