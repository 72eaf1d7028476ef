#include "query/homes.h"

#include "target/code.h"

struct home {
	uint32_t number;
	const struct choice *first;
	bool is_shared;
};

static bool differ(const struct query *query, const struct choice *one, const struct choice *other)
{
	return query->is_latency ? one->probe_index != other->probe_index
				 : strcmp(one->site->label, other->site->label) != 0;
}

/* Go moves its stacks. */
static bool can_have_home(const struct site *site)
{
	return site->kind == SITE_USDT && !site->is_silent && !site->task_register;
}

/* Finding functions reads the file's symbols, which one probe alone should not pay for. */
static bool has_two_probes(const struct selection *selection, size_t first)
{
	const struct choice *choices = selection->choices.items;

	for (size_t i = first; i < selection->choices.count; i++)
		if (differ(selection->query, &choices[first], &choices[i]))
			return true;
	return false;
}

/* The entry of the function that holds the site, or NULL. `code` is kept for the next site. */
static struct table_entry *function_of(const struct site *site, struct table *functions,
				       struct file_code **code)
{
	uint64_t key[2] = { (uintptr_t)site->image };
	struct range range;

	if (!can_have_home(site))
		return NULL;
	if (!*code || (*code)->image != site->image) {
		code_free(*code);
		*code = code_new(site->image);
	}
	if (!code_range_at(*code, site->address, &range))
		return NULL;
	key[1] = range.start;
	return table_intern(functions, key, sizeof(key));
}

void homes_find(struct selection *selection, size_t first)
{
	const struct query *query = selection->query;
	struct choice *choices = selection->choices.items;
	size_t count = selection->choices.count;
	struct table functions = { 0 };
	struct file_code *code = NULL;
	struct arena arena = { 0 };
	struct home **homes;

	if (!(query->is_recorded || (query->is_latency && !query->pair_by)) ||
	    !has_two_probes(selection, first))
		return;
	homes = arena_alloc(&arena, count, sizeof(struct home *));
	for (size_t i = first; i < count; i++) {
		struct table_entry *function = function_of(choices[i].site, &functions, &code);
		struct home fresh = { i + 1, &choices[i], false };

		if (!function)
			continue;
		function->value = function->value ?: arena_copy(&arena, &fresh, sizeof(fresh));
		homes[i] = function->value;
		homes[i]->is_shared |= differ(query, homes[i]->first, &choices[i]);
	}
	for (size_t i = first; i < count; i++)
		if (homes[i] && homes[i]->is_shared)
			choices[i].site->home = homes[i]->number;
	code_free(code);
	table_free(&functions);
	arena_free(&arena);
}
