#include "runtime/trouble.h"

#include <inttypes.h>

#include "base/escape.h"
#include "script/script.h"

struct trouble {
	struct span span;
	const char *message;
	uint64_t count;
};

void troubles_add(struct troubles *troubles, struct span span, const char *message, uint64_t count)
{
	struct buffer key = { 0 };
	struct table_entry *entry;
	struct trouble *trouble;

	buffer_add(&key, &span, sizeof(span));
	buffer_add_text(&key, message);
	entry = table_intern(&troubles->by_place, key.data, key.length);
	buffer_free(&key);
	if (!entry->value)
		entry->value = arena_new(&troubles->arena, struct trouble);
	trouble = entry->value;
	trouble->span = span;
	trouble->message = (const char *)entry->key + sizeof(span);
	trouble->count += count;
}

static const char *describe_failure(const struct failure *failure, struct arena *arena)
{
	switch (failure->kind) {
	case FAILURE_READ:
		return "a value could not be read from the target; check the address";
	case FAILURE_MAP_FULL:
		return arena_printf(arena,
				    "%s is full, so an update was lost; delete old keys, or raise "
				    "max_map_keys or the size that it is declared with",
				    failure->map->name);
	case FAILURE_DIVISION:
		return "division by zero, for which / gives 1 and % gives 0";
	case FAILURE_INDEX:
		return "the index is out of range, which gives 0";
	case FAILURE_TEST:
		return "this depends on a value that could not be read, so nothing that it guards "
		       "was run";
	case FAILURE_LOOP_LIMIT:
		break;
	}
	return "the loop was stopped at the limit on iterations";
}

void troubles_collect(struct troubles *troubles, struct results *results)
{
	struct failures failures = { 0 };

	results_failures(results, &failures);
	vec_for_each(failure, &failures)
		troubles_add(troubles, failure->span, describe_failure(failure, &troubles->arena),
			     failure->count);
	vec_free(&failures);
}

void place_json(struct span span, struct buffer *out)
{
	uint32_t line, column;

	span_position(span, &line, &column);
	buffer_add_text(out, ", \"filename\": ");
	escape_json_text(out, span.source->name);
	buffer_printf(out, ", \"line\": %u, \"col\": %u}\n", line, column);
}

static int compare_places(const void *left_trouble, const void *right_trouble)
{
	const struct trouble *left = left_trouble, *right = right_trouble;

	if (left->span.start != right->span.start)
		return left->span.start < right->span.start ? -1 : 1;
	return strcmp(left->message, right->message);
}

void troubles_report(const struct troubles *troubles, struct buffer *json)
{
	VEC(struct trouble) sorted = { 0 };

	table_for_each(entry, &troubles->by_place)
		vec_push(&sorted, *(const struct trouble *)entry->value);
	vec_sort(&sorted, compare_places);
	vec_for_each(trouble, &sorted) {
		struct error worded;

		span_error(trouble->span, &worded, "%" PRIu64 " time%s: %s", trouble->count,
			   trouble->count == 1 ? "" : "s", trouble->message);
		notice("%s", worded.message);
		if (!json)
			continue;
		buffer_add_text(json, "{\"type\": \"runtime_error\", \"msg\": ");
		escape_json_text(json, trouble->message);
		buffer_printf(json, ", \"count\": %" PRIu64, trouble->count);
		place_json(trouble->span, json);
	}
	vec_free(&sorted);
}

void troubles_free(struct troubles *troubles)
{
	table_free(&troubles->by_place);
	arena_free(&troubles->arena);
}
