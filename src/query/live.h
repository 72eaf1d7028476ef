/* A query on the BPF backend: new, load, then run unless it is a dry run. */
#pragma once

#include "backend/tracer.h"
#include "query/delivery.h"
#include "query/selection.h"

struct live;

/* -EINVAL for a wrong expression. Borrows the selection; free the result either way. */
int live_new(struct selection *selection, struct live **live, struct error *err);
void live_free(struct live *live);

/* Forks and holds a COMMAND, and loads the programs. */
int live_load(struct live *live, const struct tracer_options *options, struct error *err);

struct stacks *live_stacks(struct live *live);

/* Traces to the end and finishes the delivery's sink. `status` is as for tracer_run(). */
int live_run(struct live *live, struct delivery *delivery, int *status, struct error *err);
