/* What each recorded probe is to a query: the counterpart of selection.h. */
#pragma once

#include "base/table.h"
#include "query/query.h"
#include "recording/reader.h"

enum role {
	ROLE_NONE, /* no PROBE names it */
	ROLE_HIT,  /* with --latency, a start */
	ROLE_END,
};

struct roles {
	const struct query *query;
	const char *const *patterns; /* report's PROBEs: globs over labels */
	size_t pattern_count;
	bool times_functions; /* each end is the return of a function that is a start */
	struct table homes;   /* the set of (site->home, role) */
};

enum role roles_of(const struct roles *roles, const struct recorded_probe *probe);

/* Holds the query against the probes at the start of a recording, and sets times_functions. */
int roles_check(struct roles *roles, const struct recording *recording, struct error *err);
void roles_release(struct roles *roles);

void roles_note_home(struct roles *roles, const struct site *site, enum role role);
/* Whether the site's function holds both a start and an end (homes.h). */
bool roles_share_home(const struct roles *roles, const struct site *site);
