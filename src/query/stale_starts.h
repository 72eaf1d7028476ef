/*
 * Starts whose end never comes, such as PostgreSQL's failed queries, would fill the maps of
 * pairing.c in a long run, and every later span would be lost. This makes room before that.
 */
#pragma once

#include "codegen/results.h"
#include "query/translate.h"

/* Starts zeroed. */
struct stale_starts {
	uint64_t last_sweep_ns;
	uint64_t removed; /* unmatched starts that MAP_OPEN no longer counts */
};

/* Call it often; it acts once a second, and only on maps that are half full. */
int stale_starts_sweep(struct stale_starts *stale, const struct translation *translation,
		       struct results *results, struct error *err);
