/*
 * A raw sample as edits to an earlier one. From one hit of a thread to the next, its mappings and
 * outer frames seldom change, and writing them again would be most of a recording's cost.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

#define SAMPLE_SLOTS 64

/* The last sample of each slot. Zeroed is ready for use. */
struct edits {
	struct buffer slots[SAMPLE_SLOTS], spare;
};

void edits_write(struct edits *edits, uint32_t tid, const void *sample, size_t size,
		 struct buffer *body);

/* The sample, valid until the next call. Fails the cursor if the edits are malformed. */
const void *edits_read(struct edits *edits, struct cursor *body, size_t *size);

void edits_release(struct edits *edits);
