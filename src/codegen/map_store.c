#include "codegen/map_store.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/compare.h"
#include "bpf/hit.h"
#include "codegen/lanes.h"
#include "script/buckets.h"

#define BATCH_BYTES (1 << 20)
#define SMALLEST_BATCH 64
/* A hit that waits for a page can take any time; past this it is taken to be stuck. */
#define LONGEST_WAIT_US 2000000
#define WAIT_STEP_US 50

/* One pass over a hash map. The bytes are the visitor's only until it returns. */
struct walk {
	struct results *results;
	const struct map *map;
	const struct map_layout *layout;
	int fd;
	uint64_t epoch; /* of the entries to visit; EPOCH_NOW visits all */
	void (*visit)(struct walk *walk, const char *key, const char *value);
	void *context;
	void *sum; /* room for a value, in a map with lanes */
};

static uint64_t word_at(const char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static uint64_t load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static const struct map_layout *layout_of(const struct results *results, const struct map *map)
{
	return &results->plan->layout->maps.items[map->index];
}

static uint64_t current_epoch(const struct results *results, const struct map *map)
{
	return load(&results->state[layout_of(results, map)->state_word]);
}

/* A hit that began before an epoch was raised may still add to the old one. */
static void wait_for_hits_in_flight(const struct results *results)
{
	unsigned int waited = 0;

	for (uint32_t slot = 0; slot < results->plan->scratch_slots; slot++) {
		const struct hit_counters *counters = &results->counters[slot];
		uint64_t entered = load(&counters->entered);

		for (; load(&counters->finished) < entered && load(&counters->entered) == entered &&
		       waited < LONGEST_WAIT_US;
		     waited += WAIT_STEP_US)
			usleep(WAIT_STEP_US);
	}
}

static int walk_entries(struct walk *walk, struct error *err)
{
	const struct map_layout *layout = walk->layout;
	uint32_t batch = BATCH_BYTES / (layout->key_size + layout->value_size) + SMALLEST_BATCH;
	char *keys = xreallocarray(NULL, batch, layout->key_size);
	char *values = xreallocarray(NULL, batch, layout->value_size);
	uint32_t position;
	int status = 0;

	for (uint32_t *from = NULL; !status; from = &position) {
		uint32_t count = batch;

		status =
			bpf_map_lookup_batch(walk->fd, from, &position, keys, values, &count, NULL);
		if (status && status != -ENOENT)
			break;
		for (size_t i = 0; i < count; i++) {
			const char *key = keys + i * layout->key_size;

			if (walk->epoch == EPOCH_NOW || word_at(key) == walk->epoch)
				walk->visit(walk, key, values + i * layout->value_size);
		}
	}
	free(keys);
	free(values);
	if (status == -ENOENT)
		return 0;
	return error_set(err, -status, "cannot read %s: %s", walk->map->name, strerror(-status));
}

static struct walk start_walk(struct results *results, const struct map *map, uint64_t epoch)
{
	struct walk walk = { .results = results,
			     .map = map,
			     .layout = layout_of(results, map),
			     .fd = -1,
			     .epoch = EPOCH_NOW };

	if (walk.layout->name)
		walk.fd = results->access.fd(results->access.context, walk.layout->name);
	if (!map->is_reset)
		return walk;
	walk.epoch = epoch == EPOCH_NOW ? current_epoch(results, map) : epoch;
	if (walk.epoch < current_epoch(results, map))
		wait_for_hits_in_flight(results);
	return walk;
}

/* A blob keeps only its length, as 100,000 keys of 4 KiB capacity would not fit otherwise. */
static struct datum keep(struct arena *arena, const struct type *type, const char *bytes)
{
	size_t size = type_storage(type);

	if (type_is_blob(type) && ((const struct blob *)bytes)->length < type->size)
		size = sizeof(struct blob) + ((const struct blob *)bytes)->length;
	return (struct datum){ .type = type, .bytes = arena_copy(arena, bytes, size) };
}

static void read_aggregation(const struct map *map, const struct aggregation *stored,
			     struct map_entry *entry, struct arena *arena)
{
	bool is_signed = map->value && map->value->is_signed;

	entry->count = stored->count;
	if (map->kind == MAP_COUNT)
		return;
	if (entry->count) {
		entry->least = order_key(~stored->least, is_signed);
		entry->most = order_key(stored->most, is_signed);
	}
	entry->total = stored->total;
	if (map->kind == MAP_MIN || map->kind == MAP_MAX)
		entry->total = map->kind == MAP_MIN ? entry->least : entry->most;
	if (map_bucket_count(map))
		entry->buckets = arena_copy(arena, stored->buckets, map_bucket_count(map) * 8UL);
	if (series_slot_count(map))
		entry->slots = arena_copy(arena, stored->buckets,
					  series_slot_count(map) * sizeof(struct series_slot));
}

static bool was_zeroed(const struct walk *walk)
{
	return table_get(&walk->results->zeroed, &walk->map->index, sizeof(walk->map->index));
}

static void add_entry(struct walk *walk, const char *key, const char *value)
{
	const struct map_layout *layout = walk->layout;
	struct map_contents *contents = walk->context;
	const struct map *map = walk->map;
	const struct aggregation *whole = walk->sum ?: (const void *)value;
	struct map_entry entry = { 0 };

	if (walk->sum) {
		memcpy(walk->sum, value, aggregation_size(map));
		lanes_add_to(walk->results, map, key, walk->sum);
	}
	/* An entry is added a moment before its key and its first sample. */
	if (map->kind != MAP_PLAIN && !whole->count && !was_zeroed(walk))
		return;
	if ((layout->has_digest || (!layout->name && map->kind == MAP_PLAIN)) &&
	    !word_at(value + layout->present_offset))
		return;
	if (map->key)
		entry.key = keep(&contents->arena, map->key,
				 layout->has_digest ? value + layout->key_offset
						    : key + (map->is_reset ? 8 : 0));
	if (map->kind == MAP_PLAIN)
		entry.value = keep(&contents->arena, map->value, value);
	else
		read_aggregation(map, whole, &entry, &contents->arena);
	vec_push(&contents->entries, entry);
}

int results_read_map(struct results *results, const struct map *map, uint64_t epoch,
		     struct map_contents *contents, struct error *err)
{
	struct walk walk = start_walk(results, map, epoch);

	*contents = (struct map_contents){ 0 };
	if (walk.layout->is_pending)
		return 0;
	walk.visit = add_entry;
	walk.context = contents;
	if (walk.layout->lanes.first_word)
		walk.sum = arena_alloc(&contents->arena, 1,
				       sizeof(struct aggregation) + aggregation_size(map));
	if (walk.layout->name)
		return walk_entries(&walk, err);
	add_entry(&walk, "", (const char *)&results->state[walk.layout->state_word]);
	return 0;
}

void results_read_entry(const struct action_record *record, struct map_contents *contents)
{
	struct map_entry entry = { .key = record->fields[1] };

	*contents = (struct map_contents){ 0 };
	read_aggregation(record->action->map, record->fields[0].bytes, &entry, &contents->arena);
	if (entry.count)
		vec_push(&contents->entries, entry);
}

void map_contents_free(struct map_contents *contents)
{
	vec_free(&contents->entries);
	arena_free(&contents->arena);
}

static void remove_entry(struct walk *walk, const char *key, const char *value)
{
	(void)value;
	bpf_map_delete_elem(walk->fd, key);
}

struct removal {
	entry_test test;
	void *context;
};

static void remove_if_chosen(struct walk *walk, const char *key, const char *value)
{
	const struct removal *removal = walk->context;
	struct map_contents one = { 0 };
	struct walk reading = *walk;

	reading.context = &one;
	add_entry(&reading, key, value);
	if (one.entries.count && removal->test(removal->context, one.entries.items))
		remove_entry(walk, key, value);
	map_contents_free(&one);
}

int results_remove_entries(struct results *results, const struct map *map, entry_test test,
			   void *context, struct error *err)
{
	struct walk walk = start_walk(results, map, EPOCH_NOW);

	walk.visit = remove_if_chosen;
	walk.context = &(struct removal){ test, context };
	return walk.layout->is_pending ? 0 : walk_entries(&walk, err);
}

/* The key moves to the next epoch, unless a probe has used it there already. */
static void zero_entry(struct walk *walk, const char *key, const char *value)
{
	const struct map_layout *layout = walk->layout;
	char *new_value = walk->context, *new_key = new_value + layout->value_size;

	memcpy(new_value, value, layout->value_size);
	memset(new_value, 0, layout->present_offset);
	memcpy(new_key, key, layout->key_size);
	if (walk->map->is_reset) {
		uint64_t epoch = walk->epoch + 1;

		memcpy(new_key, &epoch, sizeof(epoch));
		remove_entry(walk, key, value);
	}
	bpf_map_update_elem(walk->fd, new_key, new_value,
			    walk->map->is_reset ? BPF_NOEXIST : BPF_EXIST);
}

static bool has_value(const struct walk *walk)
{
	struct map_contents contents;
	struct error none; /* the state needs no system call */
	bool is_there;

	results_read_map(walk->results, walk->map, EPOCH_NOW, &contents, &none);
	is_there = contents.entries.count;
	map_contents_free(&contents);
	return is_there;
}

static void reset_in_state(struct walk *walk, bool keeps_keys)
{
	uint64_t *words = &walk->results->state[walk->layout->state_word];
	bool is_plain = walk->map->kind == MAP_PLAIN;
	bool stays = keeps_keys && has_value(walk);

	lanes_clear(walk->results, walk->map, EPOCH_NOW);
	memset(words, 0, walk->layout->value_size);
	if (is_plain)
		words[walk->layout->present_offset / 8] = stays;
	table_intern(&walk->results->zeroed, &walk->map->index, sizeof(walk->map->index))->value =
		stays ? walk->results : NULL;
}

int store_reset(struct results *results, const struct map *map, uint64_t epoch, bool keeps_keys,
		struct error *err)
{
	struct walk walk = start_walk(results, map, epoch);
	int status;

	if (walk.layout->is_pending)
		return 0;
	if (!walk.layout->name) {
		reset_in_state(&walk, keeps_keys);
		return 0;
	}
	if (keeps_keys)
		table_intern(&results->zeroed, &map->index, sizeof(map->index))->value = results;
	lanes_clear(results, map, walk.epoch);
	walk.visit = keeps_keys ? zero_entry : remove_entry;
	walk.context = xcalloc(1, walk.layout->value_size + walk.layout->key_size);
	status = walk_entries(&walk, err);
	free(walk.context);
	return status;
}

static void note_epoch(struct walk *walk, const char *key, const char *value)
{
	(void)value;
	table_intern(walk->context, key, sizeof(uint64_t));
}

static int compare_epochs(const void *left, const void *right)
{
	return COMPARE(word_at(left), word_at(right));
}

int store_past_epochs(struct results *results, const struct map *map, struct epochs *epochs,
		      struct error *err)
{
	struct walk walk = start_walk(results, map, 0);
	uint64_t now = current_epoch(results, map);
	struct table seen = { 0 };
	int status;

	if (walk.layout->is_pending)
		return 0;
	walk.epoch = EPOCH_NOW;
	walk.visit = note_epoch;
	walk.context = &seen;
	status = walk_entries(&walk, err);
	table_for_each(entry, &seen)
		if (word_at(entry->key) < now)
			vec_push(epochs, word_at(entry->key));
	vec_sort(epochs, compare_epochs);
	table_free(&seen);
	return status;
}
