/* What a piece of a handler needs, learned before its code is written. */
#pragma once

#include "script/ast.h"

/* Values that are fetched from the site before a handler runs. Arguments come first. */
#define FETCH_RETVAL 62
#define FETCH_LOAD_BIAS 63
#define FETCH_COUNT 64

/* Of a NODE_ARGUMENT or NODE_RETVAL. */
static inline unsigned int fetch_of(const struct node *node)
{
	return node->kind == NODE_RETVAL ? FETCH_RETVAL : node->number % FETCH_RETVAL;
}

struct survey {
	size_t nodes;
	size_t loops;
	uint64_t fetches; /* bit N: argument N, or a FETCH_ value */
	bool needs_context, returns, leaves_loop;
	bool jumps;	       /* has a break or continue, of any loop */
	bool has_effects;      /* beyond its value */
	uint64_t record_bytes; /* at most, if each action runs once */
	uint32_t largest_action;
	bool repeats_actions;
	uint64_t maps[4]; /* a set of map indexes, folded */
};

/* Adds the node and all below it. NULL adds nothing. */
void survey_add(struct survey *survey, const struct node *node);
void survey_add_handler(struct survey *survey, const struct handler *handler);
unsigned int survey_map_count(const struct survey *survey);

/* The most that one run of an action adds to a record. */
uint32_t action_size(const struct action *action);
/* The same without its blobs. */
uint32_t action_fixed_size(const struct action *action);
