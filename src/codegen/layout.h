/*
 * Where a plan keeps things in the kernel: what the generator and the reader of results share.
 *
 * The "state" map is an array of words that user space maps: counts of failures, epochs, and the
 * maps without keys, which then need no lookup.
 *
 * A hash map's key is [epoch] then the key, its blobs padded with zeroes. A large key's 128-bit
 * digest stands in for it, so that hashing costs what a string's length costs, not its capacity.
 * The value is the plain value or a struct aggregation, then for a digest a word that says
 * "present", and the whole key.
 *
 * clear() and zero() in a probe only raise the map's epoch, so they take effect at once and lose
 * no update. User space prints the old epoch's entries if asked to, and then removes them.
 */
#pragma once

#include "base/table.h"
#include "codegen/results.h"

#define DIGEST_SIZE 16
/* So many maps fit in a program, whatever its routines need. */
#define MAPS_IN_A_GROUP 40

/* See lanes.h. */
struct lanes {
	uint32_t first_word; /* in the state; 0 if there are none */
	uint32_t lane_words, cell_words;
	unsigned int cell_bits; /* a lane has 2^this cells */
};

struct map_layout {
	const char *name; /* of the hash map; NULL for a map that lives in the state */
	bool has_digest;
	bool is_pending;     /* as its map was: there is nothing yet but the epoch */
	uint32_t state_word; /* its value if it lives there, else its epoch */
	uint32_t key_size, value_size;
	uint32_t present_offset;     /* of a word that is not 0 once there is a value */
	uint32_t key_offset;	     /* of the whole key in the value */
	const struct type *kept_key; /* the map's key, or its short_key_type() */
	const char *long_keys;	     /* the map of the keys that do not fit that, or NULL */
	struct lanes lanes;
};

struct failure_counter {
	struct failure failure;
	uint32_t state_word;
};

struct plan_layout {
	VEC(struct map_layout) maps;
	VEC(struct failure_counter) failures;
	struct table failure_words;  /* by place and kind: the state word */
	VEC(uint32_t) dropped_words; /* by action; 0 unless it is on a map */
	VEC(uint32_t) fixed_sizes;   /* by action: action_fixed_size() */
	uint32_t state_words, state_capacity;
	size_t handlers_planned;
	unsigned int generation; /* how often sites were added */
	bool has_relays;
	struct arena arena;
};

/* Lays out the script's maps and actions that are new, and adds the maps to the plan. */
void layout_add_new(struct plan *plan);

/* Returns the first word. Word 0 is never given out, so that it can mean "none". */
uint32_t layout_take_state(struct plan_layout *layout, uint32_t bytes);

/* The state word that counts this failure. */
uint32_t layout_failure(struct plan_layout *layout, struct failure failure);

void layout_free(struct plan_layout *layout);

static inline bool action_is_on_map(const struct action *action)
{
	return action->kind == ACTION_PRINT_MAP || action->kind == ACTION_CLEAR ||
	       action->kind == ACTION_ZERO;
}

bool type_holds_blob(const struct type *type);
