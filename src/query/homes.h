/*
 * A function that holds both a start and an end of --latency closes its own spans. Their stack
 * pointers then tell which end belongs to which start, after an exception or longjmp() too.
 */
#pragma once

#include "query/selection.h"

/*
 * Sets site->home in the choices from `first` on. A recording does not know its starts from its
 * ends yet, so there any two probes make a home.
 */
void homes_find(struct selection *selection, size_t first);
