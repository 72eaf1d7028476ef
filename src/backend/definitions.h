/* This run's uprobe events in tracefs, in a group of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "target/site.h"

struct definition {
	int id;			  /* for perf_event_open() and in trace records */
	int holder;		  /* a perf event of definitions_hold(), or -1 */
	const struct site *first; /* for messages */
	bool is_used;		  /* not known to have been let go of by all */
};

/* Zeroed is closed. */
struct definitions {
	bool is_open;
	int root_fd; /* of tracefs, which need not be mounted anywhere */
	int events_fd, seal_fd;
	char group[32];
	VEC(struct definition) events; /* "e0", "e1", ... */
};

/* Also removes what dead sdtraces left behind. */
int definitions_open(struct definitions *definitions, struct error *err);

uint32_t definitions_new_event(struct definitions *definitions);
/* An event may have many sites, of one kind and with alike `fetch_args` ("a=%di:s32", or ""). */
int definitions_add(struct definitions *definitions, uint32_t event, const struct site *site,
		    const char *fetch_args, struct error *err);

/* After an event's last site. It can be opened only while it is held, which plants nothing. */
int definitions_hold(struct definitions *definitions, uint32_t event, struct error *err);
/* Once all else that was opened on these events is closed. False if one is still in use. */
bool definitions_let_go(struct definitions *definitions, uint32_t first, uint32_t count);

/* Lets go of all events, and removes them. */
void definitions_close(struct definitions *definitions);

/* Words a kernel's refusal to put a probe at a site. */
int error_from_attach(struct error *err, int code, const struct site *site);
