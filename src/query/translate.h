/*
 * attach's flags as script text, so that there is one compiler.
 *
 * A clause is written for each site, and sites whose text is the same share it. A hit ends in one
 * of three ways: it is sent up with __emit(), it is added to a layout's map, or one of the counters
 * below says why not. Together with the kernel's own losses, those are all the hits.
 *
 * A map has one type, and sites differ in theirs: so each layout has its own map, and rows.c merges
 * them.
 */
#pragma once

#include "query/columns.h"
#include "query/selection.h"
#include "script/script.h"

/* The tag of the action that says that -n is reached. Other tags are indexes of layouts. */
#define TAG_LIMIT 0x7fffffff

/*
 * Maps' names. A layout's index follows the first two. With --latency a count stands for both hits
 * of a span, unless it says otherwise.
 */
#define MAP_TALLY "@__tally"
#define MAP_SUM_BESIDE "@__sum" /* --sum, when --hist has another expression */
#define MAP_OPEN "@__open"	/* each thread's innermost start: (time, state, depth, sp) */
#define COUNT_FILTERED "@__filtered"
#define COUNT_UNREADABLE "@__unreadable"
#define COUNT_SURPLUS "@__surplus"	 /* came after -n was reached */
#define COUNT_FORGOTTEN "@__forgotten"	 /* there was no room to remember the start */
#define COUNT_UNPAIRABLE "@__unpairable" /* single hits: --pair-by could not be read */
#define COUNT_UNMATCHED "@__unmatched"	 /* single hits: ends without a start */
#define COUNT_ABANDONED "@__abandoned"	 /* single hits: starts whose function was left */

static inline bool has_separate_sum(const struct query *query)
{
	return query->sum && query->hist && strcmp(query->sum, query->hist) != 0;
}

/*
 * Of an event: the time, the columns, then --sum, --hist or a span's duration. Of a map: its key.
 */
struct layout {
	uint32_t index;
	struct hit_kind hit; /* the first that had it */
	struct columns columns;
};

struct translation {
	const struct query *query;
	const struct selection *selection;
	struct script *script;
	VEC(struct layout *) layouts;
	VEC(struct layout *) starts; /* --latency: what each kind of start holds until its end */

	bool is_trial;
	size_t translated; /* how many of the selection's choices */
	struct table layout_by_description, clause_by_text;
	struct table function_starts; /* the set of (index in `starts`, function name) */
	struct buffer declarations, clause;
	struct arena arena;
};

/* Makes the checked script. -EINVAL for a wrong expression. Release it either way. */
int translation_init(struct translation *translation, const struct selection *selection,
		     struct error *err);
void translation_release(struct translation *translation);

/* Whether the options fit the sites that the selection has gained. Changes nothing. */
int translation_try(const struct translation *translation, struct error *err);
/* Takes in the sites that the selection has gained. */
int translation_extend(struct translation *translation, struct error *err);

/* For pairing.c. Both add to the clause that is being written. */

/* The layout of such hits. A new one has the next index in its list. */
const struct layout *translation_layout(struct translation *translation,
					const struct hit_kind *hit);

/* Statements that aggregate or emit a hit. A span's start is in $held, $start and $duration. */
void translation_add_outcome(struct translation *translation, const struct hit_kind *hit);

void translation_declare_map(struct translation *translation, const char *name, int index);
