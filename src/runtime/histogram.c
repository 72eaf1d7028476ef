#include "runtime/histogram.h"

#include <inttypes.h>

#include "bpf/buckets.h"
#include "runtime/value.h"
#include "script/buckets.h"

#define LABEL_WIDTH 16
#define BAR_WIDTH 52

/* Wide enough for both lhist()'s negative bounds and the end of hist()'s last bucket. */
struct range {
	__int128 start, end; /* the end is not included */
	bool has_start, has_end;
};

static __int128 lhist_bound(const struct map *map, uint32_t steps)
{
	__int128 bound = map->low + (__int128)steps * map->step;

	return bound < map->high ? bound : map->high;
}

static struct range bucket_range(const struct map *map, uint32_t bucket)
{
	bool is_last = bucket + 1 == map_bucket_count(map);
	struct range range = { .has_start = bucket > 0, .has_end = true };

	if (map->kind == MAP_LHIST) {
		range.start = bucket ? lhist_bound(map, bucket - 1) : 0;
		range.end = lhist_bound(map, bucket);
		range.has_end = !is_last;
	} else if (bucket) {
		range.start = hist_bucket_start(bucket, map->hist_bits);
		range.end =
			is_last ? (__int128)1 << 64 : hist_bucket_start(bucket + 1, map->hist_bits);
	}
	return range;
}

/* hist() abbreviates only what still shows its k bits; lhist() only steps of whole kibibytes. */
static void add_short_bound(const struct map *map, __int128 bound, struct buffer *out)
{
	const char *suffixes = map->kind == MAP_HIST ? "KMGTPE" : "KM";
	__int128 least = map->kind == MAP_HIST ? 1024 << map->hist_bits : 1024;
	size_t scale = 0;

	if (map->kind == MAP_LHIST && map->step % 1024)
		suffixes = "";
	for (; suffixes[scale] && bound >= least && bound % 1024 == 0; scale++)
		bound /= 1024;
	value_wide_number(bound, out);
	if (scale)
		buffer_add_byte(out, suffixes[scale - 1]);
}

static void add_label(const struct map *map, struct range range, struct buffer *out)
{
	if (range.has_start) {
		buffer_add_byte(out, '[');
		add_short_bound(map, range.start, out);
	} else {
		buffer_add_text(out, "(...");
	}
	if (map->kind == MAP_HIST && range.has_start && range.end == range.start + 1) {
		buffer_add_byte(out, ']');
		return;
	}
	buffer_add_text(out, ", ");
	if (range.has_end)
		add_short_bound(map, range.end, out);
	else
		buffer_add_text(out, "...");
	buffer_add_byte(out, ')');
}

struct extent {
	uint32_t first, end;
	uint64_t largest_count;
};

static struct extent find_extent(const struct map *map, const uint64_t *counts)
{
	uint32_t bucket_count = map_bucket_count(map);
	struct extent extent = { 0 };

	for (uint32_t i = 0; i < bucket_count; i++) {
		if (!counts[i])
			continue;
		if (!extent.end)
			extent.first = i;
		extent.end = i + 1;
		if (counts[i] > extent.largest_count)
			extent.largest_count = counts[i];
	}
	return extent;
}

void histogram_text(const struct map *map, const uint64_t *counts, uint64_t divisor,
		    struct buffer *out)
{
	struct extent extent = find_extent(map, counts);

	for (uint32_t i = extent.first; i < extent.end; i++) {
		size_t bar = (unsigned __int128)counts[i] * BAR_WIDTH / extent.largest_count;
		size_t label_end = out->length + LABEL_WIDTH;

		add_label(map, bucket_range(map, i), out);
		if (out->length < label_end)
			buffer_add_repeated(out, ' ', label_end - out->length);
		buffer_printf(out, "%8" PRIu64 " |", counts[i] / divisor);
		buffer_add_repeated(out, '@', bar);
		buffer_add_repeated(out, ' ', BAR_WIDTH - bar);
		buffer_add_text(out, "|\n");
	}
}

void histogram_json(const struct map *map, const uint64_t *counts, uint64_t divisor,
		    struct buffer *out)
{
	struct extent extent = find_extent(map, counts);

	buffer_add_byte(out, '[');
	for (uint32_t i = extent.first; i < extent.end; i++) {
		struct range range = bucket_range(map, i);

		buffer_add_text(out, i == extent.first ? "{" : ", {");
		if (range.has_start) {
			buffer_add_text(out, "\"min\": ");
			value_wide_number(range.start, out);
			buffer_add_text(out, ", ");
		}
		if (range.has_end) {
			buffer_add_text(out, "\"max\": ");
			value_wide_number(range.end - 1, out);
			buffer_add_text(out, ", ");
		}
		buffer_printf(out, "\"count\": %" PRIu64 "}", counts[i] / divisor);
	}
	buffer_add_byte(out, ']');
}
