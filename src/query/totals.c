#include "query/totals.h"

#include <inttypes.h>

#include "query/delivery.h"
#include "query/pairing.h"

/* The N of a map that is called `prefix`N, or -1. */
static long map_number(const struct map *map, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(map->name, prefix, length) ? -1 : strtol(map->name + length, NULL, 10);
}

static int add_counter(struct results *results, const struct map *map, unsigned int weight,
		       uint64_t *total, struct error *err)
{
	struct map_contents contents = { 0 };
	int result = results_read_map(results, map, EPOCH_NOW, &contents, err);

	vec_for_each(entry, &contents.entries)
		*total += map->kind == MAP_COUNT ? weight * entry->count
						 : datum_bits(datum_part(entry->value, OPEN_DEPTH));
	map_contents_free(&contents);
	return result;
}

static int read_counters(const struct translation *translation, struct results *results,
			 struct totals *totals, struct error *err)
{
	unsigned int weight = hits_per_count(translation->query);
	const struct {
		const char *name;
		unsigned int weight;
		uint64_t *total;
	} counters[] = {
		{ COUNT_FILTERED, weight, &totals->filtered },
		{ COUNT_UNREADABLE, weight, &totals->lost_unreadable },
		{ COUNT_SURPLUS, weight, &totals->surplus },
		{ COUNT_FORGOTTEN, weight, &totals->lost_table },
		{ COUNT_UNPAIRABLE, 1, &totals->lost_unreadable },
		{ COUNT_UNMATCHED, 1, &totals->unmatched_ends },
		{ COUNT_ABANDONED, 1, &totals->unmatched_starts },
		{ MAP_OPEN, 1, &totals->unmatched_starts },
	};
	int result = 0;

	vec_for_each(map, &translation->script->maps)
		for (size_t i = 0; !result && i < ARRAY_SIZE(counters); i++)
			if (!strcmp((*map)->name, counters[i].name))
				result = add_counter(results, *map, counters[i].weight,
						     counters[i].total, err);
	return result;
}

/* A failure in any other map shows later, as a forgotten start. */
static void count_full_maps(const struct query *query, struct results *results,
			    struct totals *totals)
{
	struct failures failures = { 0 };

	results_failures(results, &failures);
	vec_for_each(failure, &failures) {
		if (failure->kind != FAILURE_MAP_FULL)
			continue;
		if (map_number(failure->map, MAP_TALLY) >= 0)
			totals->lost_table += hits_per_count(query) * failure->count;
		else if (!strcmp(failure->map->name, MAP_OPEN))
			totals->lost_table += failure->count;
	}
	vec_free(&failures);
}

int totals_read(const struct translation *translation, struct tracer *tracer, struct totals *totals,
		struct error *err)
{
	const struct query *query = translation->query;
	struct results *results = tracer_results(tracer);
	struct hit_counters counters = results_counters(results);

	*totals =
		(struct totals){ .hits = counters.finished, .lost_scratch = counters.lost_scratch };
	/* When the kernel aggregates, the ring carries only the news that -n is reached. */
	if (!aggregates_in_kernel(query))
		totals->lost_ring = hits_per_count(query) * counters.lost_ring;
	count_full_maps(query, results, totals);
	return read_counters(translation, results, totals, err);
}

uint64_t totals_lost(const struct totals *totals)
{
	return totals->lost_ring + totals->lost_scratch + totals->lost_table +
	       totals->lost_unreadable;
}

static void explain_loss(uint64_t count, const char *cause_and_remedy)
{
	if (count)
		notice("lost %" PRIu64 " of the hits because %s", count, cause_and_remedy);
}

void totals_explain_losses(const struct totals *totals, const struct query *query)
{
	explain_loss(totals->lost_ring,
		     "they came faster than the output took them; raise "
		     "--buffer-size, write to a file, or use --filter or --count-by");
	explain_loss(totals->lost_scratch,
		     "too many threads were inside probes at once; probe fewer sites");
	explain_loss(totals->lost_unreadable,
		     "memory that --filter, --sum, --hist or --pair-by needs could not be read; "
		     "print the events to see which argument it is");
	explain_full_table(query, totals->lost_table);
}

static void add_entry(const struct layout *layout, struct stacks *stacks, struct datum key,
		      const struct tally *tally, struct rows *rows)
{
	size_t field_count = columns_field_count(&layout->columns, true);
	struct datum fields[2 * MAX_COLUMNS];
	struct column_values read;

	read.names = (struct arena){ 0 };
	for (size_t i = 0; i < field_count; i++)
		fields[i] = field_count == 1 ? key : datum_part(key, i);
	columns_read(&layout->columns, fields, stacks, &read);
	rows_add(rows, read.values, read.stack ? stacks_resolve(stacks, read.stack) : NULL, tally);
	arena_free(&read.names);
}

static int read_map_rows(const struct translation *translation, struct tracer *tracer,
			 const struct map *map, struct rows *rows, struct error *err)
{
	long tally_index = map_number(map, MAP_TALLY), sum_index = map_number(map, MAP_SUM_BESIDE);
	size_t index = tally_index < 0 ? sum_index : tally_index;
	struct map_contents contents = { 0 };
	const struct layout *layout;
	bool has_total;
	int result;

	if (index >= translation->layouts.count)
		return 0;
	layout = translation->layouts.items[index];
	has_total =
		map->kind != MAP_COUNT && (sum_index >= 0 || !has_separate_sum(translation->query));
	result = results_read_map(tracer_results(tracer), map, EPOCH_NOW, &contents, err);
	vec_for_each(entry, &contents.entries) {
		struct tally tally = {
			.count = tally_index < 0 ? 0 : entry->count,
			.least = entry->least,
			.most = entry->most,
			.buckets = map->kind == MAP_HIST ? entry->buckets : NULL,
		};

		if (has_total)
			tally.total = (struct sample){ entry->total, map->value->is_signed };
		if (entry->count)
			add_entry(layout, tracer_stacks(tracer), entry->key, &tally, rows);
	}
	map_contents_free(&contents);
	return result;
}

int totals_read_rows(const struct translation *translation, struct tracer *tracer,
		     struct rows *rows, struct error *err)
{
	int result = 0;

	vec_for_each(map, &translation->script->maps)
		if (!result)
			result = read_map_rows(translation, tracer, *map, rows, err);
	return result;
}
