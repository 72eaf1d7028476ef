/* The clauses of --latency. */
#pragma once

#include "query/translate.h"

/* The member of a value in MAP_OPEN that counts the starts that are waiting. */
#define OPEN_DEPTH 2

void pairing_declare_start(struct translation *translation, const struct layout *start);
void pairing_write_start(struct translation *translation, const struct site *site,
			 bool has_fixed_label);
void pairing_write_end(struct translation *translation, const struct site *site);
