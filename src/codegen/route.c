#include "codegen/route.h"

#include <string.h>

#include "base/buffer.h"
#include "base/compare.h"
#include "bpf/relay.h"
#include "bpf/stack.h"

struct operand site_operand(const struct site *site, unsigned int fetch)
{
	struct operand operand = { .base = NO_REGISTER, .index = NO_REGISTER, .size = 8 };

	if (fetch == FETCH_LOAD_BIAS) {
		operand.kind = OPERAND_VALUE;
		operand.anchor = ANCHOR_FILE;
	} else if (fetch == FETCH_RETVAL) {
		operand = site->retval.operand;
	} else if (fetch < site->argument_count) {
		operand = site->arguments[fetch].operand;
	}
	if (operand.anchor == ANCHOR_FILE)
		operand.offset = (int64_t)((uint64_t)operand.offset - site->address);
	return operand;
}

/* The low half of the site's cookie, but for the variant. */
static uint32_t relay_of(const struct site *site)
{
	if (!site->relay_role)
		return 0;
	return (uint32_t)site->relay_number << RELAY_NUMBER_SHIFT | site->relay_role
									    << RELAY_ROLE_SHIFT;
}

static int compare_places(const struct site *a, const struct site *b)
{
	return COMPARE(a->image->inode, b->image->inode) ?:
	       COMPARE((uintptr_t)a->image, (uintptr_t)b->image) ?:
	       COMPARE(a->offset, b->offset) ?: COMPARE(a->uses_trampoline, b->uses_trampoline) ?:
	       COMPARE(relay_of(a), relay_of(b));
}

/* At one place: the script's order, but an entry before a return, and silent sites last. */
static int compare_bindings(const void *left, const void *right)
{
	const struct binding *a = left, *b = right;

	return compare_places(a->site, b->site) ?: COMPARE(a->site->is_silent, b->site->is_silent) ?:
	       COMPARE(a->site->kind == SITE_RETURN, b->site->kind == SITE_RETURN) ?:
	       COMPARE(a->handler->clause, b->handler->clause) ?:
	       strcmp(a->site->label, b->site->label);
}

static bool is_same_probe(const struct site *a, const struct site *b)
{
	if (a->kind != SITE_USDT || b->kind != SITE_USDT)
		return a->kind == b->kind && a->named_address == b->named_address;
	return !strcmp(a->provider, b->provider) && !strcmp(a->name, b->name);
}

static uint32_t number_probes(const struct binding *bindings, struct step *steps, size_t count)
{
	uint32_t probes = 0;

	for (size_t i = 0; i < count; i++) {
		size_t earlier = 0;

		while (earlier < i && !is_same_probe(bindings[earlier].site, bindings[i].site))
			earlier++;
		steps[i].handler = bindings[i].handler;
		steps[i].probe = earlier < i ? steps[earlier].probe : probes++;
	}
	return probes;
}

static void add_to_key(struct buffer *key, uint64_t number)
{
	buffer_add(key, &number, sizeof(number));
}

static void add_operand_to_key(struct buffer *key, struct operand operand)
{
	int16_t small[] = { operand.kind,	 operand.anchor, operand.extend,
			    operand.base,	 operand.index,	 operand.index_shift,
			    operand.value_shift, operand.size,	 operand.is_signed,
			    operand.is_float };

	buffer_add(key, small, sizeof(small));
	add_to_key(key, operand.offset);
}

/* The first of the bindings up to `last` whose site has the same operands as that one's. */
static uint32_t first_alike(const struct binding *bindings, size_t last, struct table *seen,
			    struct buffer *key)
{
	const struct site *site = bindings[last].site;
	struct table_entry *entry;

	key->length = 0;
	add_operand_to_key(key, site_operand(site, FETCH_RETVAL));
	for (size_t i = 0; i < site->argument_count; i++)
		add_operand_to_key(key, site_operand(site, i));
	entry = table_intern(seen, key->data, key->length);
	if (!entry->value)
		entry->value = (void *)&bindings[last];
	return (const struct binding *)entry->value - bindings;
}

static struct route *find_route(struct routes *routes, const struct binding *bindings, size_t count,
				struct buffer *key)
{
	const struct site *site = bindings->site;
	struct route route = { .steps = arena_alloc(&routes->arena, count, sizeof(struct step)),
			       .step_count = count };
	struct table seen = { 0 };
	struct table_entry *entry;

	for (size_t i = 0; count > 1 && i < count; i++)
		route.steps[i].fetched_by = first_alike(bindings, i, &seen, key);
	table_free(&seen);
	route.probe_count = number_probes(bindings, route.steps, count);
	route.stack_flags = (site->uses_trampoline ? STACK_AT_TRAMPOLINE : 0) |
			    (site->image->arch->word_size == 4 ? STACK_AT_32_BIT : 0);
	key->length = 0;
	add_to_key(key, route.stack_flags);
	for (size_t i = 0; i < count; i++) {
		add_to_key(key, (uintptr_t)route.steps[i].handler);
		add_to_key(key, route.steps[i].probe);
		add_to_key(key, route.steps[i].fetched_by);
	}
	entry = table_intern(&routes->routes, key->data, key->length);
	if (entry->value)
		return entry->value;
	for (size_t i = 0; i < count; i++) {
		route.survey.fetches = 0;
		survey_add_handler(&route.survey, route.steps[i].handler);
		route.steps[route.steps[i].fetched_by].fetches |= route.survey.fetches;
	}
	return entry->value = arena_copy(&routes->arena, &route, sizeof(route));
}

static struct variant *find_variant(struct routes *routes, struct route *route,
				    const struct plan *plan, size_t first, struct buffer *key)
{
	struct table_entry *entry;

	key->length = 0;
	for (size_t i = 0; i < route->step_count; i++)
		for (uint64_t left = route->steps[i].fetches; left; left &= left - 1)
			add_operand_to_key(key, site_operand(plan->bindings.items[first + i].site,
							     __builtin_ctzll(left)));
	entry = table_intern(&route->variants, key->data, key->length);
	if (!entry->value)
		entry->value =
			arena_copy(&routes->arena, &(struct variant){ .first_binding = first },
				   sizeof(struct variant));
	return entry->value;
}

static void add_tap(struct routes *routes, const struct plan *plan, size_t first, size_t end,
		    struct buffer *key)
{
	const struct binding *bindings = &plan->bindings.items[first];
	struct tap tap = { bindings->site, (uint64_t)first << 32 | relay_of(bindings->site) };
	struct variant *variant;
	size_t audible = 0;

	for (size_t i = 0; i < end - first; i++) {
		audible += !bindings[i].site->is_silent;
		if (!tap.site->semaphore_offset && bindings[i].site->semaphore_offset)
			tap.site = bindings[i].site;
	}
	routes->has_relays |= tap.site->relay_role;
	if (!audible) {
		vec_push(&routes->silent_taps, tap);
		return;
	}
	variant =
		find_variant(routes, find_route(routes, bindings, audible, key), plan, first, key);
	vec_push(&variant->taps, tap);
}

void routes_build(struct plan *plan, struct routes *routes)
{
	const struct script *script = plan->script;
	size_t first = plan->bindings.count;
	struct buffer key = { 0 };

	for (size_t i = plan->layout->handlers_planned; i < script->handlers.count; i++)
		vec_for_each(site, &script->handlers.items[i]->sites)
			vec_push(&plan->bindings, { *site, script->handlers.items[i] });
	if (plan->bindings.count > first)
		qsort(plan->bindings.items + first, plan->bindings.count - first,
		      sizeof(struct binding), compare_bindings);
	for (size_t end = first; first < plan->bindings.count; first = end) {
		while (end < plan->bindings.count &&
		       !compare_places(plan->bindings.items[first].site,
				       plan->bindings.items[end].site))
			end++;
		add_tap(routes, plan, first, end, &key);
	}
	buffer_free(&key);
}

void routes_free(struct routes *routes)
{
	table_for_each(entry, &routes->routes) {
		struct route *route = entry->value;

		table_for_each(variant, &route->variants)
			vec_free(&((struct variant *)variant->value)->taps);
		table_free(&route->variants);
	}
	table_free(&routes->routes);
	vec_free(&routes->silent_taps);
	arena_free(&routes->arena);
}
