/* The first and last lines of a run, on standard error. */
#pragma once

#include "output/event.h"

void summary_say_attached(size_t sites);

/* `verb` says what became of the hits in `printed`. */
void summary_say(const struct summary *summary, const char *verb);

/* Moves events that never reached the reader from `printed` to `lost`. */
struct summary summary_with_dropped(const struct summary *summary, uint64_t dropped);
