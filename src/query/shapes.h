/* The shapes of a live run's events, made as they are first needed. */
#pragma once

#include "base/buffer.h"
#include "output/event.h"
#include "query/selection.h"

struct shapes {
	struct selection *selection;
	struct table by_identity;
	struct buffer identity;
	const struct event_shape *latest; /* of a site: the next event is likely to have it too */
	struct arena arena;
};

const struct event_shape *shape_of_site(struct shapes *shapes, const struct site *site);

/* A span has the arguments of `start`, which may stand for sites with other labels. */
const struct event_shape *shape_of_span(struct shapes *shapes, const struct site *start,
					const struct value *label, bool has_retval);
void shapes_release(struct shapes *shapes);
