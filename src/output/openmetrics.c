/*
 * Metrics for node_exporter's textfile collector.
 *
 * Traced values become labels, so their number is bounded: the first MAX_SERIES sets of keys get a
 * series for good, and all others share one. No set ever moves, so no counter ever falls.
 */
#include <ctype.h>
#include <inttypes.h>

#include "base/escape.h"
#include "base/table.h"
#include "output/file.h"
#include "output/format.h"
#include "output/histogram.h"
#include "output/render.h"

#define MAX_SERIES 200
#define MAX_LABEL_BYTES 200
#define OTHER_KEYS "(other)"

/* Latency has the same buckets in every file and at every time: from 1 us to 69 s. */
#define FIRST_LATENCY_BUCKET 10
#define END_LATENCY_BUCKET 37

struct series {
	uint64_t count;
	struct value sum;
	struct histogram histogram;
};

struct openmetrics {
	struct table series; /* by the text of their labels */
	struct buffer trace; /* the label that tells this file from others in its folder */
	struct buffer labels, text;
};

/* Empties `text`, which is valid UTF-8 on one line. */
static void add_label_value(struct buffer *out, struct buffer *text)
{
	size_t length = text->length;

	if (length > MAX_LABEL_BYTES)
		for (length = MAX_LABEL_BYTES; (text->data[length] & 0xc0) == 0x80;)
			length--;
	buffer_add_text(out, "=\"");
	for (size_t i = 0; i < length; i++) {
		if (text->data[i] == '"' || text->data[i] == '\\')
			buffer_add_byte(out, '\\');
		buffer_add_byte(out, text->data[i]);
	}
	buffer_add_text(out, length < text->length ? "...\"" : "\"");
	text->length = 0;
}

static void add_label_name(struct buffer *out, const char *name)
{
	static const char *const taken[] = { "le", "quantile", "trace", "job", "instance" };
	bool is_taken = !isalpha((uint8_t)name[0]);

	for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
		is_taken |= !strcmp(name, taken[i]);
	buffer_add_text(out, is_taken ? ",arg_" : ",");
	for (; *name; name++)
		buffer_add_byte(out, (char)(isalnum((uint8_t)*name) ? *name : '_'));
}

/* Without a row, those of the series that the others share. */
static void make_labels(struct openmetrics *metrics, const struct aggregate *aggregate,
			const struct aggregate_row *row)
{
	struct buffer *labels = &metrics->labels, *text = &metrics->text;

	labels->length = 0;
	buffer_add_buffer(labels, &metrics->trace);
	for (size_t i = 0; i < aggregate->key_count; i++) {
		add_label_name(labels, aggregate->key_names[i]);
		if (row)
			render_label(text, &row->keys[i]);
		else
			buffer_add_text(text, OTHER_KEYS);
		add_label_value(labels, text);
	}
	if (aggregate->has_stack) {
		add_label_name(labels, "stack");
		if (!row)
			buffer_add_text(text, OTHER_KEYS);
		else if (row->stack)
			render_callers(text, row->stack, SIZE_MAX);
		add_label_value(labels, text);
	}
}

static struct series *find_series(struct openmetrics *metrics, const struct aggregate *aggregate,
				  const struct aggregate_row *row)
{
	struct buffer *labels = &metrics->labels;
	struct table_entry *entry;

	make_labels(metrics, aggregate, row);
	if (metrics->series.entries.count >= MAX_SERIES &&
	    !table_get(&metrics->series, labels->data, labels->length))
		make_labels(metrics, aggregate, NULL);
	entry = table_intern(&metrics->series, labels->data, labels->length);
	if (!entry->value)
		entry->value = arena_new(&metrics->series.keys, struct series);
	return entry->value;
}

static void collect(struct openmetrics *metrics, const struct aggregate *aggregate)
{
	table_for_each(entry, &metrics->series)
		*(struct series *)entry->value = (struct series){ 0 };
	for (size_t i = 0; i < aggregate->row_count; i++) {
		const struct aggregate_row *row = &aggregate->rows[i];
		struct series *series = find_series(metrics, aggregate, row);

		series->count += row->count;
		series->sum.kind = row->sum.kind == VALUE_SIGNED ? VALUE_SIGNED : VALUE_UNSIGNED;
		series->sum.bits += row->sum.bits;
		histogram_add(&series->histogram, row);
	}
}

static void add_family(struct buffer *out, const char *name, const char *type, const char *help)
{
	buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add_amount(struct buffer *out, const struct value *amount, bool is_latency)
{
	if (!is_latency) {
		render_value(out, amount);
		return;
	}
	buffer_add_unsigned(out, amount->bits / SECOND_NS);
	buffer_add_byte(out, '.');
	buffer_add_digits(out, amount->bits % SECOND_NS, 9);
}

static void add_histogram(struct buffer *out, const char *name, const struct table_entry *entry,
			  bool is_latency, size_t end)
{
	const struct series *series = entry->value;
	const char *labels = entry->key;
	uint64_t below = series->histogram.negative;

	for (size_t i = 0; i < end; i++) {
		below += series->histogram.counts[i];
		if (is_latency && i < FIRST_LATENCY_BUCKET)
			continue;
		buffer_printf(out, "%s_bucket{%s,le=\"", name, labels);
		add_amount(out, &(struct value){ .kind = VALUE_UNSIGNED, .bits = histogram_max(i) },
			   is_latency);
		buffer_printf(out, "\"} %" PRIu64 "\n", below);
	}
	buffer_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, series->count);
	buffer_printf(out, "%s_sum{%s} ", name, labels);
	add_amount(out, &series->sum, is_latency);
	buffer_printf(out, "\n%s_count{%s} %" PRIu64 "\n", name, labels, series->count);
}

static void add_histograms(struct buffer *out, const struct openmetrics *metrics, bool is_latency)
{
	const char *name = is_latency ? "sdtrace_latency_seconds" : "sdtrace_value";
	size_t end = 0;

	add_family(out, name, "histogram",
		   is_latency ? "Time from the start probe to the end probe."
			      : "Values of the --hist expression.");
	table_for_each(entry, &metrics->series) {
		const struct series *series = entry->value;

		if (series->histogram.end > end)
			end = series->histogram.end;
	}
	table_for_each(entry, &metrics->series)
		add_histogram(out, name, entry, is_latency, is_latency ? END_LATENCY_BUCKET : end);
}

static void add_sums(struct buffer *out, const struct openmetrics *metrics)
{
	/* A gauge, as a signed sum may fall. */
	add_family(out, "sdtrace_summed", "gauge", "Running total of the --sum expression.");
	table_for_each(entry, &metrics->series) {
		buffer_printf(out, "sdtrace_summed{%s} ", (const char *)entry->key);
		render_value(out, &((const struct series *)entry->value)->sum);
		buffer_add_byte(out, '\n');
	}
}

static void openmetrics_aggregate(struct output *output, const struct aggregate *aggregate)
{
	struct openmetrics *metrics = output->state;
	struct buffer *out = output->out;

	collect(metrics, aggregate);
	add_family(out, "sdtrace_hits_total", "counter",
		   "Probe hits, or spans, that were counted.");
	table_for_each(entry, &metrics->series)
		buffer_printf(out, "sdtrace_hits_total{%s} %" PRIu64 "\n", (const char *)entry->key,
			      ((const struct series *)entry->value)->count);
	if (aggregate->sum_text)
		add_sums(out, metrics);
	if (aggregate->hist_text || aggregate->is_latency)
		add_histograms(out, metrics, aggregate->is_latency);
	add_family(out, "sdtrace_lost_hits_total", "counter",
		   "Probe hits that could not be counted.");
	buffer_printf(out, "sdtrace_lost_hits_total{%s} %" PRIu64 "\n# EOF\n",
		      buffer_text(&metrics->trace), aggregate->lost);
}

static void openmetrics_begin(struct output *output)
{
	struct openmetrics *metrics = output->state;
	const char *path = output->options.path;
	const char *name = file_is_standard_stream(path) ? "sdtrace" : basename(path);
	char *suffix;

	escape_line(&metrics->text, name);
	suffix = strrchr(buffer_text(&metrics->text), '.');
	if (suffix && !strcmp(suffix, ".prom"))
		metrics->text.length = suffix - metrics->text.data;
	buffer_add_text(&metrics->trace, "trace");
	add_label_value(&metrics->trace, &metrics->text);
}

static void openmetrics_free(void *state)
{
	struct openmetrics *metrics = state;

	table_free(&metrics->series);
	buffer_free(&metrics->trace);
	buffer_free(&metrics->labels);
	buffer_free(&metrics->text);
}

const struct output_format openmetrics_format = {
	.name = "openmetrics",
	.input = FORMAT_TAKES_AGGREGATES,
	.state_size = sizeof(struct openmetrics),
	.shows_intervals = true,
	.replaces_file = true,
	.begin = openmetrics_begin,
	.aggregate = openmetrics_aggregate,
	.free = openmetrics_free,
};
