/* Reads a recording, which is untrusted, into the structs of a live run. */
#pragma once

#include "base/error.h"
#include "output/event.h"
#include "target/site.h"

struct reader_options {
	int fd;		  /* borrowed */
	const char *name; /* in messages */
	const char *sysroot;
	bool with_lines;
};

/* Lives as long as the reader. The site has no image and no addresses; its
 * `retval` is also the one past its last argument. */
struct recorded_probe {
	struct event_shape shape;
	struct site site;
};

static inline const struct recorded_probe *recorded_probe_of(const struct site *site)
{
	return (const void *)((const char *)site - offsetof(struct recorded_probe, site));
}

/* What the reader has learnt so far. */
struct recording {
	VEC(struct recorded_probe *)
	probes; /* by their shapes' index; more may come with any event */
	uint64_t sites, start_ns;
	int64_t wall_offset_ns;
	bool has_stacks, has_lines;

	bool is_cut;
	/* Once the end is read. */
	uint64_t end_ns, filtered, lost;
};

struct reader;

/* Reads up to the first event. */
int reader_open(const struct reader_options *options, struct reader **reader, struct error *err);
void reader_free(struct reader *reader);
const struct recording *reader_recording(const struct reader *reader);

/* 1 and an event that is valid until the next call, 0 at the end or a cut, or an error. */
int reader_next(struct reader *reader, struct event *event, struct error *err);

/* Whether the next call may have to wait for a pipe. */
bool reader_has_caught_up(const struct reader *reader);

/* Gives an event that has a raw sample its stack. That is slow, so it waits until it is needed. */
int reader_unwind(struct reader *reader, struct event *event, struct error *err);
