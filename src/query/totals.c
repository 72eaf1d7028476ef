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

/* One map on its way into the rows. */
struct tallying {
	const struct map *map;
	const struct columns *columns;
	size_t field_count;
	bool has_count, has_total;
	struct stacks *stacks;
	struct rows *rows;
	struct column_values read;
};

static bool add_entry(void *context, const struct map_entry *entry)
{
	struct tallying *from = context;
	struct column_values *read = &from->read;
	struct datum fields[2 * MAX_COLUMNS];
	struct tally tally = {
		.count = from->has_count ? entry->count : 0,
		.wraps = from->has_total ? entry->wraps : 0,
		.least = entry->least,
		.most = entry->most,
		.buckets = from->map->kind == MAP_HIST ? entry->buckets : NULL,
	};

	if (!entry->count)
		return false;
	if (from->has_total)
		tally.total = (struct sample){ entry->total, from->map->value->is_signed };
	for (size_t i = 0; i < from->field_count; i++)
		fields[i] = from->field_count == 1 ? entry->key : datum_part(entry->key, i);
	columns_read(from->columns, fields, from->stacks, read);
	rows_add(from->rows, read->values,
		 read->stack ? stacks_resolve(from->stacks, read->stack) : NULL, &tally);
	return false;
}

static int read_map_rows(const struct translation *translation, struct tracer *tracer,
			 const struct map *map, struct rows *rows, struct error *err)
{
	long tally_index = map_number(map, MAP_TALLY), sum_index = map_number(map, MAP_SUM_BESIDE);
	size_t index = tally_index < 0 ? sum_index : tally_index;
	struct tallying from = {
		.map = map,
		.has_count = tally_index >= 0,
		.has_total = map->kind != MAP_COUNT &&
			     (sum_index >= 0 || !has_separate_sum(translation->query)),
		.stacks = tracer_stacks(tracer),
		.rows = rows,
	};
	int result;

	if (index >= translation->layouts.count)
		return 0;
	from.columns = &translation->layouts.items[index]->columns;
	from.field_count = columns_field_count(from.columns, true);
	result = results_visit_entries(tracer_results(tracer), map, add_entry, &from, err);
	arena_free(&from.read.names);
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
