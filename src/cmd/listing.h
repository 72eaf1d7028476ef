/* The probes of one file, as `list` prints them. */
#pragma once

#include "output/writer.h"
#include "target/site.h"

/* A site, with its operands as the note has them: a signature may have retyped the site's own. */
struct listed_site {
	struct site *site;
	const struct argument *as_noted;
	size_t position; /* in the file */
};

struct listing {
	struct listed_site *items;
	size_t count, capacity;
};

/* One line a site. */
int listing_write_json(const struct listing *listing, struct writer *writer, struct error *err);

/* One line a probe, and with `verbose` its sites below it. Sorts the listing. */
int listing_write_text(struct listing *listing, bool verbose, struct writer *writer,
		       struct error *err);
