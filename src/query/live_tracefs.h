/* A query on the tracefs backend: the counterpart of live.h. All is decided in user space. */
#pragma once

#include "backend/tracer.h"
#include "query/delivery.h"
#include "query/selection.h"

struct live_tracefs;

/* The first option that this backend cannot serve, with the remedy; or 0. */
int live_tracefs_check(const struct query *query, const struct target_options *target,
		       struct error *err);

/* Holds a COMMAND, and defines the events. Borrows the selection; free the result either way. */
int live_tracefs_new(struct selection *selection, const struct tracer_options *options,
		     struct live_tracefs **live, struct error *err);
void live_tracefs_free(struct live_tracefs *live);

/* Traces to the end and finishes the delivery's sink. `status` is a COMMAND's. */
int live_tracefs_run(struct live_tracefs *live, struct delivery *delivery, int *status,
		     struct error *err);
