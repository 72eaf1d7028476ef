/* This run's uprobe events in tracefs, in a group of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "target/site.h"

/* Zeroed is closed. */
struct definitions {
	bool is_open;
	int root_fd; /* of tracefs, which need not be mounted anywhere */
	int events_fd;
	char group[32]; /* also a good name for a tracing instance */
	uint32_t site_count;
	uint32_t event_count; /* the events are "e0", "e1", ... */
};

/* Also removes what dead sdtraces left behind: their instances first, then their events. */
int definitions_open(struct definitions *definitions, struct error *err);

static inline uint32_t definitions_new_event(struct definitions *definitions)
{
	return definitions->event_count++;
}

/* An event may have many sites, of one kind and with alike `fetch_args` ("a=%di:s32", or ""). */
int definitions_add(struct definitions *definitions, uint32_t event, const struct site *site,
		    const char *fetch_args, struct error *err);

/* The event's id for perf_event_open() and in trace records, or -errno. */
int definitions_event_id(const struct definitions *definitions, uint32_t event, struct error *err);

/* Removes the events, which must no longer be enabled or open. */
void definitions_close(struct definitions *definitions);
