#include "runtime/series.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "script/buckets.h"

/* The columns after the first. */
#define PLOT_WIDTH 52

struct series {
	const struct map *map;
	const struct series_slot *slots;
	uint64_t divisor;
	uint64_t first, end; /* the numbers of the intervals to show */
	__int128 least, most;
	int64_t tai_offset_ns;
	int digits; /* of a second */
};

/* False if the interval has no samples. */
static bool value_in(const struct series *series, uint64_t interval, __int128 *value)
{
	const struct map *map = series->map;
	const struct series_slot *slot = &series->slots[interval % series_slot_count(map)];
	struct series_cell cell = slot->sides[slot->stamp & 1];
	enum map_kind kind = map->series.kind;

	if (slot->stamp / 2 != interval || !cell.count)
		return false;
	if (kind == MAP_MIN || kind == MAP_MAX)
		cell.value = order_key(kind == MAP_MIN ? ~cell.value : cell.value,
				       map->value->is_signed);
	*value = map->value->is_signed ? (__int128)(int64_t)cell.value : (__int128)cell.value;
	if (kind == MAP_AVG)
		*value /= cell.count;
	*value /= series->divisor;
	return true;
}

static struct series open_series(const struct map *map, const struct series_slot *slots,
				 uint64_t divisor)
{
	int64_t offset = (int64_t)(clock_read(CLOCK_TAI) - clock_read(CLOCK_REALTIME));
	struct series series = { .map = map, .slots = slots, .divisor = divisor };
	const int64_t second = SECOND_NS;

	series.tai_offset_ns = (offset + second / 2) / second * second;
	for (int64_t unit = second; map->series.interval_ns % unit; unit /= 1000)
		series.digits += 3;
	for (uint32_t i = 0; i < series_slot_count(map); i++)
		series.end = MAX(series.end, slots[i].stamp / 2 + 1);
	series.first = series.end;
	for (uint64_t back = 1; back <= MIN((uint64_t)map->series.length, series.end); back++) {
		bool is_latest = series.first == series.end;
		__int128 value;

		if (!value_in(&series, series.end - back, &value))
			continue;
		series.first = series.end - back;
		series.least = is_latest ? value : MIN(series.least, value);
		series.most = is_latest ? value : MAX(series.most, value);
	}
	return series;
}

static void add_time(struct printer *printer, const struct series *series, uint64_t interval,
		     const char *format, struct buffer *out)
{
	uint64_t ns = interval * series->map->series.interval_ns;

	printer_time(printer, format, (int64_t)ns - series->tai_offset_ns, out);
	if (!series->digits)
		return;
	buffer_printf(out, ".%09" PRIu64, (uint64_t)(ns % SECOND_NS));
	out->length -= 9 - series->digits;
}

static size_t column_of(const struct series *series, __int128 value)
{
	if (series->least == series->most)
		return PLOT_WIDTH / 2;
	return (value - series->least) * PLOT_WIDTH / (series->most - series->least);
}

static void add_line(char edge, char filler, struct buffer *out)
{
	buffer_add_byte(out, edge);
	buffer_add_repeated(out, filler, PLOT_WIDTH - 1);
	buffer_add_byte(out, edge);
}

static void add_scale(const struct series *series, int margin, struct buffer *out)
{
	size_t last_column = out->length + margin + PLOT_WIDTH;

	buffer_add_repeated(out, ' ', margin);
	value_wide_number(series->least, out);
	buffer_add_repeated(out, ' ', last_column - out->length);
	value_wide_number(series->most, out);
	buffer_add_byte(out, '\n');
}

static void add_plot(const struct series *series, uint64_t interval, struct buffer *out)
{
	size_t start = out->length;
	__int128 value;

	add_line('|', ' ', out);
	if (series->least < 0 && series->most > 0)
		out->data[start + column_of(series, 0)] = '.';
	buffer_add_byte(out, ' ');
	if (value_in(series, interval, &value)) {
		out->data[start + column_of(series, value)] = '*';
		value_wide_number(value, out);
	} else {
		buffer_add_byte(out, '-');
	}
}

void series_text(struct printer *printer, const struct map *map, const struct series_slot *slots,
		 uint64_t divisor, struct buffer *out)
{
	static const char *const headings[] = { "hh:mm:ss", "hh:mm:ss.ms", "hh:mm:ss.us",
						"hh:mm:ss.ns" };
	struct series series = open_series(map, slots, divisor);
	int margin = (int)sizeof("hh:mm:ss") + (series.digits ? series.digits + 1 : 0);

	if (series.first == series.end)
		return;
	add_scale(&series, margin, out);
	buffer_printf(out, "%-*s", margin, headings[series.digits / 3]);
	add_line('|', '_', out);
	buffer_add_byte(out, '\n');
	for (uint64_t interval = series.first; interval < series.end; interval++) {
		add_time(printer, &series, interval, "%H:%M:%S", out);
		buffer_add_byte(out, ' ');
		add_plot(&series, interval, out);
		buffer_add_byte(out, '\n');
	}
	buffer_add_repeated(out, ' ', margin);
	add_line('v', '_', out);
	buffer_add_byte(out, '\n');
	add_scale(&series, margin, out);
}

void series_json(struct printer *printer, const struct map *map, const struct series_slot *slots,
		 uint64_t divisor, struct buffer *out)
{
	struct series series = open_series(map, slots, divisor);
	__int128 value;

	buffer_add_byte(out, '[');
	for (uint64_t interval = series.first; interval < series.end; interval++) {
		if (!value_in(&series, interval, &value))
			continue;
		buffer_add_text(out, interval == series.first ? "{" : ", {");
		buffer_add_text(out, "\"interval_start\": \"");
		add_time(printer, &series, interval, "%Y-%m-%dT%H:%M:%S", out);
		buffer_add_text(out, "\", \"value\": ");
		value_wide_number(value, out);
		buffer_add_byte(out, '}');
	}
	buffer_add_byte(out, ']');
}
