/* From a record's fields to the values of an event. */
#pragma once

#include "backend/tracefs/formats.h"
#include "output/event.h"

/*
 * Fills in the event's comm and task, and `values`, which point into the record. A `sym` gets only
 * its address.
 */
void values_decode(const struct raw_record *record, uint32_t string_limit, struct event *event,
		   struct value *values);
