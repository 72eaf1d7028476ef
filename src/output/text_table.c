/*
 * Aggregates as text. Each row is one line of aligned columns: the numbers, then the keys. A row's
 * stack and histogram follow its line.
 */
#include <inttypes.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/escape.h"
#include "output/histogram.h"
#include "output/render.h"
#include "output/text.h"

#define BAR_COLUMNS 40
/* One long string must not push every other row's next column out of sight. */
#define MAX_PADDED_COLUMNS 48
#define COMPACT_FRAMES 6

enum column_kind {
	COLUMN_COUNT,
	COLUMN_RATE,
	COLUMN_SUM,
	COLUMN_P50,
	COLUMN_P90,
	COLUMN_P99,
	COLUMN_MAX,
	/* These align to the left. */
	COLUMN_KEY,
	COLUMN_STACK,
};

struct column {
	enum column_kind kind;
	size_t key, width;
};

struct layout {
	const struct table_view *view;
	VEC(struct column) columns;
	struct buffer cell;
};

static size_t measure(const char *text, size_t length, size_t limit, size_t *columns)
{
	size_t at = 0;

	for (*columns = 0; at < length;) {
		ucs4_t point = (uint8_t)text[at];
		int size = point < 0x80
				   ? 1
				   : u8_mbtouc(&point, (const uint8_t *)text + at, length - at);
		size_t width = point < 0x80 ? 1 : abs(uc_width(point, "UTF-8"));

		if (*columns + width > limit)
			break;
		*columns += width;
		at += size;
	}
	return at;
}

size_t text_width(const char *text, size_t length)
{
	size_t columns;

	measure(text, length, SIZE_MAX, &columns);
	return columns;
}

size_t text_fit(const char *text, size_t length, size_t columns)
{
	return measure(text, length, columns, &columns);
}

static void add_title(struct buffer *out, const struct aggregate *aggregate,
		      const struct column *column)
{
	static const char *const titles[] = {
		[COLUMN_COUNT] = "count", [COLUMN_RATE] = "rate/s", [COLUMN_SUM] = "total",
		[COLUMN_P50] = "p50",	  [COLUMN_P90] = "p90",	    [COLUMN_P99] = "p99",
		[COLUMN_MAX] = "max",	  [COLUMN_STACK] = "stack",
	};

	if (column->kind == COLUMN_KEY) {
		escape_line(out, aggregate->key_names[column->key]);
	} else if (column->kind == COLUMN_SUM && !aggregate->is_latency) {
		buffer_add_text(out, "sum(");
		escape_line(out, aggregate->sum_text);
		buffer_add_byte(out, ')');
	} else {
		buffer_add_text(out, titles[column->kind]);
	}
}

static void add_cell(struct buffer *out, const struct table_view *view, const struct column *column,
		     size_t position)
{
	const struct aggregate_row *row = &view->aggregate->rows[position];

	switch (column->kind) {
	case COLUMN_COUNT:
		buffer_add_unsigned(out, row->count);
		break;
	case COLUMN_RATE:
		buffer_printf(out, "%.*f", view->rates[position] < 100, view->rates[position]);
		break;
	case COLUMN_SUM:
		if (view->aggregate->is_latency)
			render_duration(out, row->sum.bits);
		else
			render_value(out, &row->sum);
		break;
	case COLUMN_P50:
		render_duration(out, row->p50);
		break;
	case COLUMN_P90:
		render_duration(out, row->p90);
		break;
	case COLUMN_P99:
		render_duration(out, row->p99);
		break;
	case COLUMN_MAX:
		render_duration(out, row->max);
		break;
	case COLUMN_KEY:
		render_label(out, &row->keys[column->key]);
		break;
	case COLUMN_STACK:
		if (row->stack)
			render_callers(out, row->stack, COMPACT_FRAMES);
		break;
	}
}

static void choose_columns(struct layout *layout)
{
	const struct aggregate *aggregate = layout->view->aggregate;

	vec_push(&layout->columns, { .kind = COLUMN_COUNT });
	if (layout->view->rates)
		vec_push(&layout->columns, { .kind = COLUMN_RATE });
	if (aggregate->sum_text || aggregate->is_latency)
		vec_push(&layout->columns, { .kind = COLUMN_SUM });
	for (int kind = COLUMN_P50; aggregate->is_latency && kind <= COLUMN_MAX; kind++)
		vec_push(&layout->columns, { .kind = kind });
	for (size_t key = 0; key < aggregate->key_count; key++)
		vec_push(&layout->columns, { .kind = COLUMN_KEY, .key = key });
	if (aggregate->has_stack && layout->view->is_compact)
		vec_push(&layout->columns, { .kind = COLUMN_STACK });
}

#define TITLES SIZE_MAX

/* Leaves the text of a cell, or of a title, in layout->cell and returns its width. */
static size_t fill_cell(struct layout *layout, const struct column *column, size_t position)
{
	layout->cell.length = 0;
	if (position == TITLES)
		add_title(&layout->cell, layout->view->aggregate, column);
	else
		add_cell(&layout->cell, layout->view, column, position);
	return text_width(layout->cell.data, layout->cell.length);
}

static bool is_padded(const struct layout *layout, const struct column *column)
{
	return column->kind < COLUMN_KEY || column != vec_last(&layout->columns);
}

static void measure_columns(struct layout *layout, size_t row_count)
{
	vec_for_each(column, &layout->columns) {
		if (!is_padded(layout, column))
			continue;
		column->width = fill_cell(layout, column, TITLES);
		for (size_t i = 0; i < row_count; i++) {
			size_t width = fill_cell(layout, column, i);

			if (width > column->width && width <= MAX_PADDED_COLUMNS)
				column->width = width;
		}
	}
}

static void add_line(struct buffer *out, struct layout *layout, size_t position)
{
	bool is_bold = layout->view->has_colour && position == TITLES;

	text_colour(out, is_bold, COLOUR_BOLD);
	vec_for_each(column, &layout->columns) {
		size_t width = fill_cell(layout, column, position);
		size_t padding = width < column->width ? column->width - width : 0;

		if (column != layout->columns.items)
			buffer_add_text(out, "  ");
		if (column->kind < COLUMN_KEY)
			buffer_add_repeated(out, ' ', padding);
		buffer_add_buffer(out, &layout->cell);
		if (column->kind >= COLUMN_KEY)
			buffer_add_repeated(out, ' ', padding);
	}
	text_colour(out, is_bold, COLOUR_PLAIN);
	buffer_add_byte(out, '\n');
}

static const char *bound_text(struct buffer *text, uint64_t bound, bool is_latency)
{
	text->length = 0;
	if (is_latency)
		render_duration(text, bound);
	else
		buffer_add_unsigned(text, bound);
	return buffer_text(text);
}

/* Ends the line of a bucket. Any count at all shows as a mark. */
static void add_bar(struct buffer *out, uint64_t count, uint64_t most)
{
	size_t length = count ? (size_t)((double)count / (double)most * BAR_COLUMNS) : 0;

	if (count && !length)
		length = 1;
	buffer_printf(out, "  %*" PRIu64 " |", (int)digit_count(most), count);
	buffer_add_repeated(out, '#', length);
	buffer_add_repeated(out, ' ', BAR_COLUMNS - length);
	buffer_add_text(out, "|\n");
}

static void add_histogram(struct buffer *out, struct layout *layout,
			  const struct aggregate_row *row)
{
	bool is_latency = layout->view->aggregate->is_latency;
	struct histogram histogram = { 0 };
	uint64_t most;
	int width;

	histogram_add(&histogram, row);
	most = histogram.negative;
	for (size_t i = histogram.first; i < histogram.end; i++)
		if (histogram.counts[i] > most)
			most = histogram.counts[i];
	width = is_latency || !histogram.end ? 0
					     : (int)digit_count(histogram_max(histogram.end - 1));
	if (width < 6)
		width = 6;
	if (histogram.negative) {
		buffer_printf(out, "    %*s", 2 * width + 4, "below 0");
		add_bar(out, histogram.negative, most);
	}
	for (size_t i = histogram.first; i < histogram.end; i++) {
		buffer_printf(out, "    %*s .. ", width,
			      bound_text(&layout->cell, histogram_min(i), is_latency));
		buffer_printf(out, "%-*s", width,
			      bound_text(&layout->cell, histogram_max(i), is_latency));
		add_bar(out, histogram.counts[i], most);
	}
}

void text_table(struct buffer *out, const struct table_view *view)
{
	const struct aggregate *aggregate = view->aggregate;
	size_t row_count =
		aggregate->row_count < view->row_limit ? aggregate->row_count : view->row_limit;
	struct layout layout = { .view = view };

	choose_columns(&layout);
	measure_columns(&layout, row_count);
	add_line(out, &layout, TITLES);
	for (size_t i = 0; i < row_count; i++) {
		const struct aggregate_row *row = &aggregate->rows[i];
		bool has_details = !view->is_compact && (row->stack || row->bucket_count);

		add_line(out, &layout, i);
		if (has_details && row->stack)
			text_stack(out, row->stack);
		if (has_details && row->bucket_count)
			add_histogram(out, &layout, row);
		if (has_details && i + 1 < row_count)
			buffer_add_byte(out, '\n');
		if (view->output)
			output_commit(view->output);
	}
	vec_free(&layout.columns);
	buffer_free(&layout.cell);
}
