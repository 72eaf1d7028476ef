/* Reads the ring of stack records, and keeps it from filling while they are handled. */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct inbox;

int inbox_new(int ring_fd, struct inbox **inbox, struct error *err);
void inbox_free(struct inbox *inbox);

/* Passes on at least the records that were there, in order and 8-aligned. Cheap if there are none.
 */
void inbox_read(struct inbox *inbox, void (*handle)(void *context, const void *record, size_t size),
		void *context);
