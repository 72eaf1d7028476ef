/* `run -l`: probes, named as a script names them. */
#pragma once

#include "base/buffer.h"
#include "target/site.h"

/* Sorted, and each probe once, however many sites it has. */
void listing_print(const struct sites *sites, bool with_arguments, struct buffer *out);
