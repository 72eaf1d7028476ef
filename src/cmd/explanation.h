/* One site, as `explain` tells of it. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "target/site.h"

/* It starts zeroed. */
struct explainer {
	pid_t pid;		  /* whose files these are, or 0 */
	struct table images;	  /* to what is kept for each */
	struct table event_names; /* to how often each was used */
	struct buffer text;
};

void explainer_add_site(struct explainer *explainer, const struct site *site, struct buffer *out);
void explainer_free(struct explainer *explainer);
