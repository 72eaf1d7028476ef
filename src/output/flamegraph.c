/*
 * A flame graph as one SVG file. It is whole without its script, which only adds zoom and search.
 * It grows downwards, so that the widest frames are in sight however deep the stacks are.
 *
 * Names appear only as XML text, never in the script, in a style or in an attribute. Each frame is
 * a nested <svg>, which clips its own label at any width of the window.
 */
#include <inttypes.h>

#include "base/embedded.h"
#include "base/escape.h"
#include "output/format.h"
#include "output/profile.h"
#include "output/render.h"

#define ROW_HEIGHT 18
#define TOP_MARGIN 62
#define BOTTOM_MARGIN 12
/* Narrower frames are left out, which bounds the file; their callers keep the weight. */
#define LEAST_SHARE (1.0 / 10000)

struct box {
	const char *name;
	size_t length, depth;
	uint64_t start, weight;
};

struct graph {
	const struct aggregate *aggregate;
	uint64_t total;
	VEC(struct box) open, boxes;
	size_t depth;
};

static void close_boxes(struct graph *graph, size_t depth, uint64_t position)
{
	for (; graph->open.count > depth; graph->open.count--) {
		struct box box = *vec_last(&graph->open);

		box.weight = position - box.start;
		if (box.depth && (double)box.weight <= (double)graph->total * LEAST_SHARE)
			continue;
		vec_push(&graph->boxes, box);
		if (box.depth > graph->depth)
			graph->depth = box.depth;
	}
}

/* The paths are sorted, so a box stays open for as long as they share it. */
static void lay_out(struct graph *graph, const struct profile *profile)
{
	uint64_t position = 0;

	vec_push(&graph->open, { .name = "all", .length = strlen("all") });
	vec_for_each(path, &profile->paths) {
		size_t depth = 1;

		for (const char *name = path->names; *name; depth++) {
			size_t length = strchrnul(name, PATH_SEPARATOR) - name;

			if (depth == graph->open.count ||
			    graph->open.items[depth].length != length ||
			    memcmp(graph->open.items[depth].name, name, length) != 0) {
				close_boxes(graph, depth, position);
				vec_push(&graph->open, { name, length, depth, position, 0 });
			}
			name += length + (name[length] != '\0');
		}
		close_boxes(graph, depth, position);
		position += path->weight;
	}
	close_boxes(graph, 0, position);
}

/* The text is escaped already, so only markup and the two code points that XML forbids remain. */
static void add_xml(struct buffer *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (length - i >= 3 && !memcmp(text + i, "\xef\xbf", 2) &&
		    (uint8_t)text[i + 2] >= 0xbe) {
			buffer_add_text(out, "\\xef\\xbf\\x");
			i += 2;
			render_hex_byte(out, text[i]);
		} else if (text[i] == '<' || text[i] == '>') {
			buffer_add_text(out, text[i] == '<' ? "&lt;" : "&gt;");
		} else if (text[i] == '&') {
			buffer_add_text(out, "&amp;");
		} else {
			buffer_add_byte(out, text[i]);
		}
	}
}

static void add_weight(struct buffer *out, const struct aggregate *aggregate, uint64_t weight)
{
	if (aggregate->is_latency) {
		render_duration(out, weight);
		return;
	}
	buffer_add_unsigned(out, weight);
	if (!aggregate->sum_text)
		buffer_add_text(out, weight == 1 ? " hit" : " hits");
}

/* Warm, and the same for a name wherever it appears. */
static void add_colour(struct buffer *out, const struct box *box)
{
	uint32_t hash = 0;

	for (size_t i = 0; i < box->length; i++)
		hash = (hash + (uint8_t)box->name[i]) * 0x9e3779b1;
	if (!box->depth || box->name[0] == '[')
		buffer_add_text(out, "#d4d4d4");
	else
		buffer_printf(out, "#%02x%02x%02x", 235 + (hash >> 8) % 21,
			      125 + (hash >> 24) % 100, 60 + (hash >> 16) % 45);
}

static void add_box(struct buffer *out, const struct graph *graph, const struct box *box)
{
	double scale = graph->total ? 100 / (double)graph->total : 0;
	double share = box->depth ? (double)box->weight * scale : 100;

	buffer_printf(out,
		      "<svg class=\"frame\" x=\"%.4f%%\" y=\"%zu\" width=\"%.4f%%\" height=\"%d\" "
		      "data-start=\"%" PRIu64 "\" data-weight=\"%" PRIu64 "\"><title>",
		      (double)box->start * scale, box->depth * ROW_HEIGHT, share, ROW_HEIGHT - 1,
		      box->start, box->weight);
	add_xml(out, box->name, box->length);
	buffer_add_text(out, " (");
	add_weight(out, graph->aggregate, box->weight);
	buffer_printf(out, ", %.2f%%)</title><rect width=\"100%%\" height=\"100%%\" fill=\"",
		      share);
	add_colour(out, box);
	buffer_add_text(out, "\"/><text x=\"4\" y=\"13\">");
	add_xml(out, box->name, box->length);
	buffer_add_text(out, "</text></svg>\n");
}

static void add_asset(struct buffer *out, const char *element, const char *name)
{
	for (const struct embedded_file *file = embedded_assets; file->name; file++)
		if (!strcmp(file->name, name))
			buffer_printf(out, "<%s><![CDATA[\n%s]]></%s>\n", element, file->data,
				      element);
}

static void add_heading(struct buffer *out, const struct graph *graph)
{
	const struct aggregate *aggregate = graph->aggregate;
	struct buffer heading = { 0 };

	if (aggregate->sum_text) {
		buffer_add_text(&heading, "sum(");
		escape_line(&heading, aggregate->sum_text);
		buffer_add_text(&heading, ") = ");
	}
	add_weight(&heading, aggregate, graph->total);
	if (aggregate->lost)
		buffer_printf(&heading, "; %" PRIu64 " hits were lost", aggregate->lost);
	buffer_add_text(out, "<text id=\"heading\" x=\"1%\" y=\"28\">sdtrace: ");
	add_xml(out, heading.data, heading.length);
	buffer_add_text(out, "</text>\n");
	buffer_free(&heading);
}

static void flamegraph_aggregate(struct output *output, const struct aggregate *aggregate)
{
	struct graph graph = { .aggregate = aggregate };
	struct profile profile = { 0 };
	struct buffer *out = output->out;
	size_t height;

	profile_build(&profile, aggregate);
	graph.total = profile.total;
	lay_out(&graph, &profile);
	height = TOP_MARGIN + (graph.depth + 1) * ROW_HEIGHT + BOTTOM_MARGIN;
	buffer_printf(out,
		      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%zu\">\n",
		      height);
	add_asset(out, "style", "flamegraph.css");
	buffer_add_text(out, "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n");
	add_heading(out, &graph);
	buffer_printf(out,
		      "<text id=\"matched\" x=\"73%%\" y=\"27\"/>\n"
		      "<text id=\"details\" x=\"1%%\" y=\"52\"/>\n"
		      "<svg id=\"frames\" x=\"1%%\" y=\"%d\" width=\"98%%\">\n",
		      TOP_MARGIN);
	for (size_t i = graph.boxes.count; i--;) {
		add_box(out, &graph, &graph.boxes.items[i]);
		output_commit(output);
	}
	buffer_add_text(out, "</svg>\n");
	add_asset(out, "script", "flamegraph.js");
	buffer_add_text(out, "</svg>\n");
	vec_free(&graph.open);
	vec_free(&graph.boxes);
	profile_free(&profile);
}

const struct output_format flamegraph_format = {
	.name = "flamegraph",
	.input = FORMAT_TAKES_STACK_COUNTS,
	.aggregate = flamegraph_aggregate,
};
