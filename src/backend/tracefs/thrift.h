/* Stops fetching tails that slow the target and have never been needed. */
#pragma once

#include <pthread.h>

#include "backend/tracefs/arming.h"
#include "backend/tracefs/decoder.h"

/* The tails of one kind. */
struct thrift_account {
	uint64_t effort, debt; /* in reads: all that was seen, and what is over the allowance */
	bool is_dropped;
	struct descriptors fds;
	pthread_t closer;
	bool has_closer;
};

/* Set the first three; zero the rest. */
struct thrift {
	struct arming *arming;
	const struct decoder *decoder;
	bool is_over; /* no tails are to be dropped */
	uint64_t updated_ns;
	struct thrift_account accounts[PIECE_KIND_COUNT];
};

/* After each batch of records. Brings back for good the tails that a string has missed. */
int thrift_update(struct thrift *thrift, struct error *err);
/* Before the arming is released. */
void thrift_release(struct thrift *thrift);
