#include "runtime/maps.h"

#include "base/escape.h"
#include "runtime/histogram.h"
#include "runtime/series.h"
#include "script/buckets.h"

/* An entry, with every other that has a key that reads the same. */
struct row {
	struct map_entry entry; /* `total` also holds a plain map's integer */
	__int128 rank;		/* the number that rows are sorted by, and most kinds show */
	const char *key;	/* raw text */
	size_t key_length;
};

struct listing {
	struct printer *printer;
	const struct map_view *view;
	const struct map *map;
	VEC(struct row) rows;
	struct arena arena;
};

static bool is_histogram(const struct map *map)
{
	return map->kind == MAP_HIST || map->kind == MAP_LHIST;
}

static bool is_chart(const struct map *map)
{
	return is_histogram(map) || map->kind == MAP_TSERIES;
}

static bool holds_numbers(const struct map *map)
{
	return map->kind != MAP_PLAIN ||
	       (map->value->kind == TYPE_INTEGER && !map->value->enumerator_count);
}

static __int128 widen(const struct map *map, uint64_t bits)
{
	return map->value->is_signed ? (__int128)(int64_t)bits : (__int128)bits;
}

static __int128 rank_of(const struct map *map, const struct map_entry *entry)
{
	if (!holds_numbers(map))
		return 0;
	if (map->kind == MAP_COUNT || is_chart(map))
		return entry->count;
	if (map->kind == MAP_AVG || map->kind == MAP_STATS)
		return entry->count ? widen(map, entry->total) / (__int128)entry->count : 0;
	return widen(map, entry->total);
}

/* Whether keys that differ in the kernel may read the same: addresses and times. */
static bool is_spelled_late(const struct type *type)
{
	for (size_t i = 0; type->kind == TYPE_TUPLE && i < type->member_count; i++)
		if (is_spelled_late(type->members[i].type))
			return true;
	return type->kind == TYPE_STACK || type->kind == TYPE_SYMBOL ||
	       type->kind == TYPE_TIMESTAMP;
}

/* Two values that were assigned cannot be made one, so those stay apart. */
static bool merges(const struct map_view *view)
{
	const struct map *map = view->map;

	return map->key && is_spelled_late(map->key) && map->kind != MAP_TSERIES &&
	       (map->kind != MAP_PLAIN || (holds_numbers(map) && !view->flow.is_assigned));
}

static void merge(struct listing *listing, struct map_entry *into, const struct map_entry *entry)
{
	const struct map *map = listing->map;
	uint32_t bucket_count = map_bucket_count(map);

	if (map->kind != MAP_MIN && map->kind != MAP_MAX)
		into->total += entry->total;
	else if (entry->count &&
		 (!into->count ||
		  (widen(map, entry->total) < widen(map, into->total)) == (map->kind == MAP_MIN)))
		into->total = entry->total;
	into->count += entry->count;
	if (bucket_count) {
		uint64_t *sums = arena_alloc(&listing->arena, bucket_count, sizeof(*sums));

		for (uint32_t i = 0; i < bucket_count; i++)
			sums[i] = into->buckets[i] + entry->buckets[i];
		into->buckets = sums;
	}
}

static void spell_key_part(const struct listing *listing, struct datum part, struct buffer *out)
{
	bool is_number = part.type->kind == TYPE_INTEGER || part.type->kind == TYPE_POINTER;

	if (listing->view->is_json && is_number && !part.is_unreadable)
		value_json(listing->printer, part, out);
	else
		value_raw(listing->printer, part, out);
}

/* @m[a, b] is shown without the brackets of its tuple. */
static void spell_key(const struct listing *listing, struct datum key, struct buffer *out)
{
	if (key.type->kind != TYPE_TUPLE || !key.type->member_count || key.type->members[0].name) {
		spell_key_part(listing, key, out);
		return;
	}
	for (size_t i = 0; i < key.type->member_count; i++) {
		if (i)
			buffer_add_text(out, listing->view->is_json ? "," : ", ");
		spell_key_part(listing, datum_part(key, i), out);
	}
}

static void gather(struct listing *listing, const struct map_contents *contents)
{
	const struct map *map = listing->map;
	bool is_merging = merges(listing->view);
	struct table seen = { 0 };
	struct buffer key = { 0 };

	/* The table points at rows, so they must not move. */
	listing->rows.items =
		arena_alloc(&listing->arena, contents->entries.count, sizeof(struct row));
	vec_for_each(entry, &contents->entries) {
		struct row *row = &listing->rows.items[listing->rows.count];

		row->entry = *entry;
		if (map->kind == MAP_PLAIN && holds_numbers(map))
			row->entry.total = datum_bits(entry->value);
		key.length = 0;
		if (map->key)
			spell_key(listing, entry->key, &key);
		if (is_merging) {
			struct table_entry *same =
				table_intern(&seen, buffer_text(&key), key.length);

			if (same->value) {
				merge(listing, same->value, &row->entry);
				continue;
			}
			same->value = &row->entry;
		}
		row->key = arena_copy(&listing->arena, buffer_text(&key), key.length);
		row->key_length = key.length;
		listing->rows.count++;
	}
	vec_for_each(row, &listing->rows)
		row->rank = rank_of(map, &row->entry);
	table_free(&seen);
	buffer_free(&key);
}

static int compare_rows(const void *left_row, const void *right_row)
{
	const struct row *left = left_row, *right = right_row;

	if (left->rank != right->rank)
		return left->rank < right->rank ? -1 : 1;
	if (is_spelled_late(left->entry.key.type))
		return strcmp(left->key, right->key);
	return value_compare(left->entry.key, right->entry.key);
}

static void add_stats(const struct listing *listing, const struct row *row, uint64_t divisor,
		      struct buffer *out)
{
	bool is_json = listing->view->is_json;

	buffer_add_text(out, is_json ? "{\"count\": " : "count ");
	buffer_add_unsigned(out, row->entry.count);
	buffer_add_text(out, is_json ? ", \"average\": " : ", average ");
	value_wide_number(row->rank / divisor, out);
	buffer_add_text(out, is_json ? ", \"total\": " : ", total ");
	value_wide_number(widen(listing->map, row->entry.total), out);
	buffer_add_text(out, is_json ? "}" : "");
}

static void add_value(const struct listing *listing, const struct row *row, struct buffer *out)
{
	const struct map_view *view = listing->view;
	const struct map *map = listing->map;
	uint64_t divisor = view->divisor ? view->divisor : 1;

	if (is_histogram(map))
		(view->is_json ? histogram_json : histogram_text)(map, row->entry.buckets, divisor,
								  out);
	else if (map->kind == MAP_TSERIES)
		(view->is_json ? series_json : series_text)(listing->printer, map, row->entry.slots,
							    divisor, out);
	else if (map->kind == MAP_STATS)
		add_stats(listing, row, divisor, out);
	else if (holds_numbers(map) && !row->entry.value.is_unreadable)
		value_wide_number(row->rank / divisor, out);
	else if (view->is_json)
		value_json(listing->printer, row->entry.value, out);
	else
		(view->flow.holds_traced ? value_text : value_raw)(listing->printer,
								   row->entry.value, out);
}

static void add_text(const struct listing *listing, struct buffer *out)
{
	const struct map *map = listing->map;

	vec_for_each(row, &listing->rows) {
		buffer_add_text(out, map->name);
		if (map->key) {
			buffer_add_byte(out, '[');
			escape_text(out, row->key, row->key_length, ESCAPE_KEEP_LAYOUT);
			buffer_add_byte(out, ']');
		}
		buffer_add_text(out, is_chart(map) ? ":\n" : ": ");
		add_value(listing, row, out);
		buffer_add_byte(out, '\n');
	}
	if (map->kind == MAP_STATS || map->kind == MAP_AVG)
		buffer_add_byte(out, '\n');
}

static void add_json(const struct listing *listing, struct buffer *out)
{
	const struct map *map = listing->map;
	const char *type = is_histogram(map) ? "hist" : "map";

	if (map->kind == MAP_STATS || map->kind == MAP_AVG)
		type = "stats";
	else if (map->kind == MAP_TSERIES)
		type = "tseries";
	buffer_printf(out, "{\"type\": \"%s\", \"data\": {\"%s\": %s", type, map->name,
		      map->key ? "{" : "");
	vec_for_each(row, &listing->rows) {
		if (row != listing->rows.items)
			buffer_add_text(out, ", ");
		if (map->key) {
			escape_json(out, row->key, row->key_length);
			buffer_add_text(out, ": ");
		}
		add_value(listing, row, out);
	}
	buffer_add_text(out, map->key ? "}}}\n" : "}}\n");
}

void map_print(struct printer *printer, const struct map_view *view,
	       const struct map_contents *contents, struct buffer *out)
{
	struct listing listing = { .printer = printer, .view = view, .map = view->map };

	if (!contents->entries.count)
		return;
	gather(&listing, contents);
	vec_sort(&listing.rows, compare_rows);
	if (view->top && view->top < listing.rows.count) {
		listing.rows.items += listing.rows.count - view->top;
		listing.rows.count = view->top;
	}
	(view->is_json ? add_json : add_text)(&listing, out);
	arena_free(&listing.arena);
}
