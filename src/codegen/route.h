/*
 * Taps, sorted by the code that they need. Those that run the same handlers share a route, whose
 * code is written once. Within it, those whose operands are the same share a variant: the
 * straight-line code that fetches them. The cookie names the variant.
 */
#pragma once

#include "codegen/generator.h"

struct variant {
	size_t first_binding; /* of one of its taps, which stands for all */
	VEC(struct tap) taps; /* cookies lack the variant so far */
};

/* One of the handlers that a route runs. */
struct step {
	const struct handler *handler;
	uint64_t fetches;    /* also for the later steps that it fetches for */
	uint32_t fetched_by; /* the first step whose site has the same operands */
	uint32_t probe;	     /* several probes can be at one address, and each is a hit */
};

struct route {
	struct step *steps;
	size_t step_count;
	uint32_t probe_count, stack_flags;
	struct survey survey;
	struct table variants; /* struct variant, by its operands */
};

struct routes {
	struct table routes; /* struct route, by its handlers */
	VEC(struct tap) silent_taps;
	bool has_relays;
	struct arena arena;
};

/* Appends the bindings of the handlers that are new to the plan, and sorts them into routes. */
void routes_build(struct plan *plan, struct routes *routes);
void routes_free(struct routes *routes);

/* The operand behind one of a handler's fetches. An ANCHOR_FILE offset is from the site. */
struct operand site_operand(const struct site *site, unsigned int fetch);

/* Some of one route's variants, as part of a program. */
struct route_slice {
	const struct route *route;
	size_t first_variant, variant_count;
};

/* entry.c. Variants are numbered from 1 in the order given. */
void gen_tap_program(struct generator *g, const struct route_slice *slices, size_t count);
void gen_timed_program(struct generator *g, const struct handler *handler);

/* fetch.c: fills in a struct fetched. */
void gen_fetch(struct generator *g, const struct site *site, unsigned int fetch, uint32_t place);
