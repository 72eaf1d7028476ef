/* Stops fetching tails that slow the target and have never been needed. */
#pragma once

#include "backend/tracefs/arming.h"
#include "backend/tracefs/decoder.h"

/* Set the first three; zero the rest. */
struct thrift {
	struct arming *arming;
	struct decoder *decoder;
	enum {
		THRIFT_WATCHING,
		THRIFT_SAVING,
		THRIFT_OVER, /* all tails stay */
	} state;
	uint64_t updated_ns;
	uint64_t debt; /* the reads in vain that were over the allowance */
	struct closer closer;
};

/* After each batch of records. Brings the tails back for good once a string has missed them. */
int thrift_update(struct thrift *thrift, struct error *err);
/* Before the arming is released. */
void thrift_release(struct thrift *thrift);
