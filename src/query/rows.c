#include "query/rows.h"

#include "base/buffer.h"
#include "base/compare.h"
#include "base/ranking.h"
#include "base/table.h"
#include "bpf/buckets.h"
#include "script/buckets.h"

#define ROWS_FETCHED_AHEAD 8
#define KIND_BITS 4

struct filled_bucket {
	uint32_t index;
	uint64_t count;
};

struct row {
	const struct stack *stack;
	uint64_t count, least, most;
	__int128 total; /* sites differ in sign, so neither 64-bit type would do */
	VEC(struct filled_bucket) buckets; /* rising */
	struct value keys[];
};

struct rows {
	const struct query *query;
	const char *key_names[MAX_KEYS];
	unsigned int bucket_bits;
	uint64_t count;
	struct table by_identity;
	struct buffer identity;
	struct arena arena;
	struct arena view; /* of the last rows_aggregate() */
};

struct rows *rows_new(const struct query *query)
{
	struct rows *rows = xcalloc(1, sizeof(*rows));

	rows->query = query;
	rows->bucket_bits = query->is_latency ? LATENCY_BITS : HIST_BITS;
	for (size_t i = 0; i < query->key_count; i++)
		rows->key_names[i] = query->keys[i].name;
	return rows;
}

void rows_free(struct rows *rows)
{
	if (!rows)
		return;
	table_for_each(entry, &rows->by_identity)
		vec_free(&((struct row *)entry->value)->buckets);
	table_free(&rows->by_identity);
	buffer_free(&rows->identity);
	arena_free(&rows->arena);
	arena_free(&rows->view);
	free(rows);
}

static uint64_t widen_float(uint32_t bits)
{
	uint64_t wide_bits;
	float narrow;
	double wide;

	memcpy(&narrow, &bits, sizeof(narrow));
	wide = narrow;
	memcpy(&wide_bits, &wide, sizeof(wide));
	return wide_bits;
}

/* One spelling for equal values: a 7 is the same in any type, but -1 is not 2^64-1. */
static struct value plainest_form(struct value value)
{
	switch (value.kind) {
	case VALUE_SIGNED:
		return (struct value){ .kind = (int64_t)value.bits < 0 ? VALUE_SIGNED
								       : VALUE_UNSIGNED,
				       .bits = value.bits };
	case VALUE_UNSIGNED:
	case VALUE_HEX:
	case VALUE_CHAR:
		return (struct value){ .kind = VALUE_UNSIGNED, .bits = value.bits };
	case VALUE_FLOAT32:
		return (struct value){ .kind = VALUE_FLOAT64, .bits = widen_float(value.bits) };
	case VALUE_FLOAT64:
	case VALUE_NULL:
		return (struct value){ .kind = value.kind, .bits = value.bits };
	default:
		/* Each process has a symbol at an address of its own. */
		value.bits = value.kind == VALUE_SYMBOL && !value.length ? value.bits : 0;
		return value;
	}
}

static void spell_identity(struct rows *rows, const struct value *keys, const struct stack *stack)
{
	uintptr_t stack_identity = (uintptr_t)stack;

	rows->identity.length = 0;
	buffer_add(&rows->identity, &stack_identity, sizeof(stack_identity));
	for (size_t i = 0; i < rows->query->key_count; i++) {
		struct value key = plainest_form(keys[i]);
		uint64_t head[] = { key.length << 8 | key.kind << 1 | key.is_truncated, key.bits };

		buffer_add(&rows->identity, head, sizeof(head));
		buffer_add(&rows->identity, key.bytes, key.length);
	}
}

/* The row of the identity that was spelled last. */
static struct row *intern_row(struct rows *rows, const struct value *keys,
			      const struct stack *stack)
{
	struct table_entry *entry =
		table_intern(&rows->by_identity, rows->identity.data, rows->identity.length);
	struct row *row = entry->value;

	if (row)
		return row;
	entry->value = row = arena_alloc(
		&rows->arena, 1, sizeof(*row) + rows->query->key_count * sizeof(*row->keys));
	row->stack = stack;
	row->least = UINT64_MAX;
	for (size_t i = 0; i < rows->query->key_count; i++) {
		row->keys[i] = keys[i];
		if (keys[i].bytes)
			row->keys[i].bytes =
				arena_copy(&rows->arena, keys[i].bytes, keys[i].length);
	}
	return row;
}

static void fill_bucket(struct row *row, uint32_t index, uint64_t count)
{
	size_t place = row->buckets.count;

	while (place && row->buckets.items[place - 1].index >= index)
		place--;
	if (place == row->buckets.count || row->buckets.items[place].index != index) {
		vec_push(&row->buckets, { 0 });
		memmove(row->buckets.items + place + 1, row->buckets.items + place,
			(row->buckets.count - place - 1) * sizeof(*row->buckets.items));
		row->buckets.items[place] = (struct filled_bucket){ .index = index };
	}
	row->buckets.items[place].count += count;
}

static void add_tally(struct rows *rows, struct row *row, const struct tally *tally)
{
	rows->count += tally->count;
	row->count += tally->count;
	row->total += tally->total.is_signed ? (__int128)(int64_t)tally->total.bits
					     : (__int128)tally->total.bits;
	row->total += tally->wraps * ((__int128)1 << 64);
	if (tally->least < row->least)
		row->least = tally->least;
	if (tally->most > row->most)
		row->most = tally->most;
	for (uint32_t i = 0, count = hist_bucket_count(rows->bucket_bits);
	     tally->buckets && i < count; i++)
		if (tally->buckets[i])
			fill_bucket(row, i, tally->buckets[i]);
}

void rows_add(struct rows *rows, const struct value *keys, const struct stack *stack,
	      const struct tally *tally)
{
	spell_identity(rows, keys, stack);
	add_tally(rows, intern_row(rows, keys, stack), tally);
}

static struct value event_argument(const struct event *event, const char *name)
{
	const struct event_shape *shape = event->shape;
	int position = argument_position(name);

	for (size_t i = 0; i < shape->value_count; i++)
		if (!strcmp(shape->names[i], name))
			return event->values[i];
	if (position >= 0 && (size_t)position + shape->has_retval < shape->value_count)
		return event->values[position];
	return value_of_text(VALUE_ERROR, NO_SUCH_ARGUMENT);
}

static struct value event_key(const struct event *event, const struct query_key *key)
{
	switch (key->kind) {
	case KEY_PROBE:
		return value_of_text(VALUE_STRING, event->shape->probe);
	case KEY_PID:
		return (struct value){ .kind = VALUE_UNSIGNED, .bits = event->pid };
	case KEY_TID:
		return (struct value){ .kind = VALUE_UNSIGNED, .bits = event->tid };
	case KEY_COMM:
		return event->comm;
	default:
		return event_argument(event, key->name);
	}
}

bool rows_add_event(struct rows *rows, const struct event *event, struct sample sum,
		    struct sample hist)
{
	const struct query *query = rows->query;
	const struct stack *stack = query->has_stack ? event->stack : NULL;
	struct value keys[MAX_KEYS] = { 0 };
	struct row *row;

	for (size_t i = 0; i < query->key_count; i++)
		keys[i] = event_key(event, &query->keys[i]);
	spell_identity(rows, keys, stack);
	if (rows->by_identity.entries.count >= query->key_limit &&
	    !table_get(&rows->by_identity, rows->identity.data, rows->identity.length))
		return false;
	if (query->is_latency)
		hist = (struct sample){ .bits = event->duration_ns };
	row = intern_row(rows, keys, stack);
	add_tally(rows, row,
		  &(struct tally){ .count = 1,
				   .total = query->sum ? sum : hist,
				   .least = hist.bits,
				   .most = hist.bits });
	if (hist.is_signed && (int64_t)hist.bits < 0)
		fill_bucket(row, 0, 1);
	else if (query->hist || query->is_latency)
		fill_bucket(row, hist_bucket(hist.bits, rows->bucket_bits), 1);
	return true;
}

uint64_t rows_count(const struct rows *rows)
{
	return rows->count;
}

/* The middle of the bucket that holds the nearest rank. */
static uint64_t percentile(const struct row *row, unsigned int percent)
{
	uint64_t rank = (row->count * percent + 99) / 100, seen = 0;

	if (rank == row->count)
		return row->most;
	vec_for_each(bucket, &row->buckets) {
		uint64_t start, middle;

		seen += bucket->count;
		if (seen < rank || !bucket->index)
			continue;
		start = hist_bucket_start(bucket->index, LATENCY_BITS);
		middle = start + (hist_bucket_start(bucket->index + 1, LATENCY_BITS) - start) / 2;
		return middle < row->least ? row->least : middle > row->most ? row->most : middle;
	}
	return row->most;
}

/* People get a bucket for each power of two; the finer ones are for the percentiles. */
static void view_buckets(struct rows *rows, const struct row *row, struct aggregate_row *view)
{
	struct bucket *buckets = arena_alloc(&rows->view, row->buckets.count, sizeof(*buckets));
	uint64_t previous = UINT64_MAX;
	size_t count = 0;

	vec_for_each(fine, &row->buckets) {
		uint64_t index = 0;

		if (fine->index)
			index = hist_bucket(hist_bucket_start(fine->index, rows->bucket_bits), 0);
		if (index != previous && !index)
			buckets[count++].is_negative = true;
		else if (index != previous)
			buckets[count++] =
				(struct bucket){ .min = hist_bucket_start(index, 0),
						 .max = hist_bucket_start(index + 1, 0) - 1 };
		buckets[count - 1].count += fine->count;
		previous = index;
	}
	view->buckets = buckets;
	view->bucket_count = count;
}

static struct value view_total(__int128 total)
{
	if (total < INT64_MIN || total > UINT64_MAX)
		return value_of_text(VALUE_ERROR, "the sum does not fit in 64 bits");
	return (struct value){ .kind = total < 0 ? VALUE_SIGNED : VALUE_UNSIGNED,
			       .bits = (uint64_t)total };
}

static int compare_keys(const struct value *left, const struct value *right)
{
	struct value a = plainest_form(*left), b = plainest_form(*right);
	size_t common = a.length < b.length ? a.length : b.length;
	int order = common ? memcmp(a.bytes, b.bytes, common) : 0;

	if (a.kind != b.kind)
		return COMPARE(a.kind, b.kind);
	if (a.bits != b.bits)
		return COMPARE(a.bits, b.bits);
	return order ? order : COMPARE(a.length, b.length);
}

/* Largest first; then by key, so that the order does not depend on the kernel's hashing. */
static int compare_rows(const void *left, const void *right, const void *context)
{
	const struct row *a = left, *b = right;
	const struct query *query = context;
	int order = (query->sum ? COMPARE(b->total, a->total) : 0) ?: COMPARE(b->count, a->count);

	for (size_t i = 0; !order && i < query->key_count; i++)
		order = compare_keys(&a->keys[i], &b->keys[i]);
	return order || !a->stack || !b->stack ? order : COMPARE(a->stack->index, b->stack->index);
}

/* How many bytes the first keys that are strings all begin with, as paths and queries do. */
static size_t shared_start(const struct rows *rows)
{
	const struct value *first = NULL;
	size_t shared = 0;

	table_for_each(entry, &rows->by_identity) {
		const struct value *key = ((const struct row *)entry->value)->keys;
		size_t same = 0;

		if (!rows->query->key_count || key->kind != VALUE_STRING)
			continue;
		if (!first)
			shared = (first = key)->length;
		while (same < shared && same < key->length &&
		       key->bytes[same] == first->bytes[same])
			same++;
		shared = same;
	}
	return shared;
}

/* As much of compare_keys() as fits in a word. */
static uint64_t rank_key(const struct value *value, size_t shared)
{
	const uint64_t largest = UINT64_MAX >> KIND_BITS;
	struct value key = plainest_form(*value);

	for (size_t i = shared; key.kind == VALUE_STRING && i < shared + 7; i++)
		key.bits = key.bits << 8 | (i < key.length ? (uint8_t)key.bytes[i] : 0);
	return (uint64_t)key.kind << (64 - KIND_BITS) | (key.bits < largest ? key.bits : largest);
}

static struct ranked rank_row(const struct query *query, const struct row *row, size_t shared)
{
	if (!query->sum)
		return (struct ranked){ ~row->count,
					query->key_count ? rank_key(row->keys, shared) : 0, row };
	if (row->total <= INT64_MIN || row->total >= INT64_MAX)
		return (struct ranked){ row->total < 0 ? UINT64_MAX : 0, 0, row };
	return (struct ranked){ (uint64_t)(INT64_MAX - row->total), ~row->count, row };
}

static struct aggregate_row view_row(struct rows *rows, const struct row *row)
{
	/* Formats then read memory in order. */
	struct aggregate_row view = {
		.keys = arena_copy(&rows->view, row->keys,
				   rows->query->key_count * sizeof(*row->keys)),
		.stack = row->stack,
		.count = row->count,
		.sum = view_total(row->total),
	};

	view_buckets(rows, row, &view);
	if (rows->query->is_latency) {
		view.p50 = percentile(row, 50);
		view.p90 = percentile(row, 90);
		view.p99 = percentile(row, 99);
		view.max = row->most;
	}
	return view;
}

static void prefetch_row(const struct row *row)
{
	__builtin_prefetch(row);
	__builtin_prefetch(&row->buckets);
	__builtin_prefetch(row->keys + 1);
}

struct aggregate rows_aggregate(struct rows *rows)
{
	const struct query *query = rows->query;
	VEC(struct ranked) order = { 0 };
	size_t shared = shared_start(rows), count;
	struct aggregate_row *views;

	table_for_each(entry, &rows->by_identity)
		if (((struct row *)entry->value)->count)
			vec_push(&order, rank_row(query, entry->value, shared));
	count = order.count;
	ranking_sort(order.items, count, compare_rows, query);
	arena_free(&rows->view);
	views = arena_alloc(&rows->view, count, sizeof(*views));
	for (size_t i = 0; i < count; i++) {
		if (i + ROWS_FETCHED_AHEAD < count)
			prefetch_row(order.items[i + ROWS_FETCHED_AHEAD].item);
		views[i] = view_row(rows, order.items[i].item);
	}
	vec_free(&order);
	return (struct aggregate){
		.key_names = rows->key_names,
		.key_count = query->key_count,
		.has_stack = query->has_stack,
		.is_latency = query->is_latency,
		.sum_text = query->sum,
		.hist_text = query->hist,
		.rows = views,
		.row_count = count,
	};
}
