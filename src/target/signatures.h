/* What is known of probes beyond their notes: argument names and types, and habits. */
#pragma once

#include "base/table.h"
#include "target/site.h"

/* Zeroed is ready, and knows the embedded providers. */
struct signatures {
	struct arena arena;
	struct table of_user, embedded; /* by "provider:name" */
	struct table providers_read, misfits_told;
};

int signatures_add_file(struct signatures *signatures, const char *path, struct error *err);
void signatures_free(struct signatures *signatures);

/* Names and types a USDT site's arguments, if a signature fits. It borrows the names. */
void signatures_apply(struct signatures *signatures, struct site *site);

/* The likely reason why a site had no hits, as a clause without a full stop; or NULL. */
const char *site_no_hits_hint(const struct site *site);
