/* The clauses of --latency. */
#pragma once

#include "query/translate.h"

#define MAP_OUTER "@__outer"
#define MAP_HELD "@__held" /* the index of a start's layout follows */

/* Members of the keys of these and of MAP_OPEN. */
#define KEY_PROCESS 0
#define KEY_PAIR 1

/* Members of a value in MAP_OPEN or MAP_OUTER. The depth counts the starts that are waiting. */
#define OPEN_TIME 0
#define OPEN_DEPTH 2

void pairing_declare_start(struct translation *translation, const struct layout *start);
void pairing_write_start(struct translation *translation, const struct site *site,
			 bool has_fixed_label);
void pairing_write_end(struct translation *translation, const struct site *site);
