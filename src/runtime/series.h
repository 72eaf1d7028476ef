/* Prints one entry of a tseries() map: its latest intervals, oldest first. */
#pragma once

#include "runtime/value.h"

void series_text(struct printer *printer, const struct map *map, const struct series_slot *slots,
		 uint64_t divisor, struct buffer *out);
void series_json(struct printer *printer, const struct map *map, const struct series_slot *slots,
		 uint64_t divisor, struct buffer *out);
