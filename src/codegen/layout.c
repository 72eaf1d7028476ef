#include "codegen/layout.h"

#include "bpf/hit.h"
#include "codegen/lanes.h"
#include "codegen/short_keys.h"
#include "codegen/survey.h"
#include "script/buckets.h"

#define LARGEST_PLAIN_KEY 64
/* Beyond this, padding and hashing a blob's capacity costs more than digesting its length. */
#define LARGEST_PLAIN_BLOB 16
/* How many clears of a map without keys may wait for user space. */
#define PENDING_EPOCHS 4096
/* Each has a second map, which must not take the room that the script's own have in a program. */
#define MAPS_WITH_SHORT_KEYS 12

bool type_holds_blob(const struct type *type)
{
	for (size_t i = 0; type_is_tuple(type) && i < type->member_count; i++)
		if (type_holds_blob(type->members[i].type))
			return true;
	return type_is_blob(type);
}

static bool needs_digest(const struct type *type)
{
	for (size_t i = 0; type_is_tuple(type) && i < type->member_count; i++)
		if (needs_digest(type->members[i].type))
			return true;
	return type_is_blob(type) ? type->size > LARGEST_PLAIN_BLOB
				  : type_storage(type) > LARGEST_PLAIN_KEY;
}

uint32_t layout_take_state(struct plan_layout *layout, uint32_t bytes)
{
	uint32_t word = layout->state_words + 1;

	layout->state_words += bytes / 8;
	return word;
}

static uint32_t own_value_size(const struct map *map)
{
	return map->kind == MAP_PLAIN ? type_storage(map->value) : aggregation_size(map);
}

static uint32_t entry_limit(const struct map *map)
{
	uint32_t entries = map->max_entries ? map->max_entries : DEFAULT_MAP_ENTRIES;

	if (!map->key)
		return PENDING_EPOCHS;
	/* The last epoch's entries stay until user space has read them. */
	return map->is_reset && !map->evicts ? entries * 2 : entries;
}

static void add_hash_map(struct plan *plan, const struct map *map, const char *name,
			 uint32_t key_size, uint32_t value_size)
{
	vec_push(&plan->maps, { .name = name,
				.type = map->evicts ? BPF_MAP_TYPE_LRU_HASH : BPF_MAP_TYPE_HASH,
				.key_size = key_size,
				.value_size = value_size,
				.max_entries = entry_limit(map),
				.flags = map->evicts ? 0 : BPF_F_NO_PREALLOC });
}

static void shorten_key(struct plan *plan, const struct map *map, struct map_layout *laid)
{
	if (map->index >= MAPS_WITH_SHORT_KEYS ||
	    plan->script->maps.count + map->index >= MAPS_IN_A_GROUP)
		return;
	laid->kept_key = short_key_type(map->key, &plan->layout->arena);
	if (laid->kept_key == map->key)
		return;
	laid->long_keys = arena_printf(&plan->layout->arena, "map_%u_keys", map->index);
	add_hash_map(plan, map, laid->long_keys, laid->key_size, type_storage(map->key));
}

static struct map_layout lay_out_map(struct plan *plan, const struct map *map, uint32_t epoch_word,
				     bool is_only_fed)
{
	struct plan_layout *layout = plan->layout;
	uint32_t size = own_value_size(map), key_size = map->key ? type_storage(map->key) : 0;
	struct map_layout laid = { .value_size = size,
				   .present_offset = size,
				   .key_offset = size + 8,
				   .kept_key = map->key };

	if (!map->key && !map->is_reset) {
		laid.value_size += 8;
		laid.state_word = layout_take_state(layout, laid.value_size);
		if (map->kind != MAP_PLAIN)
			laid.present_offset = offsetof(struct aggregation, count);
		return laid;
	}
	laid.name = arena_printf(&layout->arena, "map_%u", map->index);
	laid.has_digest = map->key && needs_digest(map->key);
	laid.key_size = (map->is_reset ? 8 : 0) + (laid.has_digest ? DIGEST_SIZE : key_size);
	if (laid.has_digest && is_only_fed)
		shorten_key(plan, map, &laid);
	if (laid.has_digest)
		laid.value_size += 8 + type_storage(laid.kept_key);
	laid.state_word = epoch_word;
	add_hash_map(plan, map, laid.name, laid.key_size, laid.value_size);
	return laid;
}

static void note_looks(const struct node *node, bool *only_fed)
{
	if (!node)
		return;
	if (node->map && node->kind != NODE_MAP_SAMPLE && node->kind != NODE_ACTION)
		only_fed[node->map->index] = false;
	for (size_t i = 0; i < node->child_count; i++)
		note_looks(node->children[i], only_fed);
}

/* By map: whether it is an aggregation whose entries no kernel code will read or remove. */
static bool *find_maps_only_fed(const struct plan *plan)
{
	const struct script *script = plan->script;
	bool *only_fed = xcalloc(script->maps.count, sizeof(*only_fed));

	if (plan->options.may_be_extended && !script->is_internal)
		return only_fed;
	for (size_t i = 0; i < script->maps.count; i++) {
		const struct map *map = script->maps.items[i];

		only_fed[i] = map->kind != MAP_PLAIN && map->kind != MAP_TSERIES && !map->evicts;
	}
	vec_for_each(handler, &script->handlers) {
		note_looks((*handler)->predicate, only_fed);
		note_looks((*handler)->body, only_fed);
	}
	return only_fed;
}

void layout_add_new(struct plan *plan)
{
	struct plan_layout *layout = plan->layout;
	const struct script *script = plan->script;
	bool *only_fed = find_maps_only_fed(plan);

	for (size_t i = 0; i < script->maps.count; i++) {
		const struct map *map = script->maps.items[i];
		struct map_layout *laid;

		if (i == layout->maps.count)
			vec_push(
				&layout->maps,
				{ .is_pending = true,
				  .state_word = map->is_reset ? layout_take_state(layout, 8) : 0 });
		laid = &layout->maps.items[i];
		if (!laid->is_pending || map->is_pending)
			continue;
		*laid = lay_out_map(plan, map, laid->state_word, only_fed[i]);
		if (only_fed[i])
			lanes_lay_out(plan, map, laid);
	}
	free(only_fed);
	while (layout->dropped_words.count < script->actions.count) {
		const struct action *action = script->actions.items[layout->dropped_words.count];

		vec_push(&layout->fixed_sizes, action ? action_fixed_size(action) : 0);
		vec_push(&layout->dropped_words,
			 action && action_is_on_map(action) ? layout_take_state(layout, 8) : 0);
	}
}

uint32_t layout_failure(struct plan_layout *layout, struct failure failure)
{
	uintptr_t key[] = { (uintptr_t)failure.span.source, failure.span.start, failure.span.end,
			    failure.kind, (uintptr_t)failure.map };
	struct table_entry *entry = table_intern(&layout->failure_words, key, sizeof(key));

	if (!entry->value) {
		uint32_t word = layout_take_state(layout, 8);

		vec_push(&layout->failures, { failure, word });
		entry->value = arena_copy(&layout->arena, &word, sizeof(word));
	}
	return *(uint32_t *)entry->value;
}

void layout_free(struct plan_layout *layout)
{
	if (!layout)
		return;
	vec_free(&layout->maps);
	vec_free(&layout->failures);
	vec_free(&layout->dropped_words);
	vec_free(&layout->fixed_sizes);
	table_free(&layout->failure_words);
	arena_free(&layout->arena);
	free(layout);
}
