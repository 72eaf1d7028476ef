#include "output/sink.h"

#include <errno.h>

#include "base/clock.h"
#include "output/file.h"
#include "output/format.h"
#include "output/summary.h"

static const struct output_format *const formats[] = {
	&text_format,  &json_format,	 &folded_format,      &flamegraph_format,
	&pprof_format, &perfetto_format, &openmetrics_format,
};

static const struct output_format *find_format(const char *name, struct error *err)
{
	struct buffer known = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!name || !strcmp(name, formats[i]->name))
			return formats[i];
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		buffer_printf(&known, "%s%s", i ? ", " : "", formats[i]->name);
	error_set(err, EINVAL, "'%s' is not a format; choose one of %s", name, buffer_text(&known));
	buffer_free(&known);
	return NULL;
}

int sink_format_input(const char *name, enum format_input *input, struct error *err)
{
	const struct output_format *format = find_format(name, err);

	if (!format)
		return -EINVAL;
	*input = format->input;
	return 0;
}

static struct output *output_of(struct sink *sink)
{
	return (struct output *)sink;
}

/* Then there is no descriptor, and the writer is only a buffer. */
static bool replaces_file(const struct output *output)
{
	return output->writer.fd < 0;
}

void output_commit(struct output *output)
{
	struct error ignored;

	if (!replaces_file(output))
		writer_commit(&output->writer, &ignored);
}

static int output_flush(struct sink *sink, struct error *err)
{
	struct output *output = output_of(sink);

	return replaces_file(output) ? 0 : writer_flush(&output->writer, err);
}

static int output_attached(struct sink *sink, size_t sites, struct error *err)
{
	struct output *output = output_of(sink);

	output->attached_ns = clock_now();
	if (output->format->attached)
		output->format->attached(output, sites);
	else if (!output->options.is_replay)
		summary_say_attached(sites);
	return output_flush(sink, err);
}

static int output_event(struct sink *sink, const struct event *event, struct error *err)
{
	struct output *output = output_of(sink);

	if (!output->format->event)
		return 0;
	output->format->event(output, event);
	return writer_commit_event(&output->writer, err);
}

static int output_aggregate(struct sink *sink, const struct aggregate *aggregate, struct error *err)
{
	struct output *output = output_of(sink);
	int result;

	if (!output->format->aggregate || !(aggregate->is_final || output->format->shows_intervals))
		return 0;
	output->format->aggregate(output, aggregate);
	if (!replaces_file(output))
		return writer_flush(&output->writer, err);
	result = file_replace(output->options.path, output->out, err);
	output->out->length = 0;
	return result;
}

static int output_finish(struct sink *sink, const struct summary *given, struct error *err)
{
	struct output *output = output_of(sink);
	struct summary summary;
	int result;

	if (output->format->end)
		output->format->end(output);
	result = output_flush(sink, err);
	summary = summary_with_dropped(given, output->writer.dropped_events);
	if (!result && output->format->summary) {
		output->format->summary(output->out, &summary);
		result = writer_flush(&output->writer, err);
	}
	if (!result)
		result = writer_close(&output->writer, err);
	if (result || !output->format->summary)
		summary_say(&summary, output->options.aggregates ? "counted" : "printed");
	return result;
}

static void output_free(struct sink *sink)
{
	struct output *output = output_of(sink);
	struct error ignored;

	if (output->format->free)
		output->format->free(output->state);
	output->out->length = 0;
	writer_close(&output->writer, &ignored);
	free(output->state);
	free(output);
}

static int open_destination(struct output *output, struct error *err)
{
	const char *path = output->options.path;
	int result;

	if (output->format->replaces_file && file_is_replaceable(path)) {
		output->writer.fd = -1;
		return file_check_replaceable(path, err);
	}
	result = writer_open(&output->writer, path, err);
	if (!result && output->format->is_binary && output->writer.is_terminal)
		return error_set(err, EINVAL, "-f %s is not text; name a file for it with -o",
				 output->format->name);
	return result;
}

int sink_open(const struct sink_options *options, struct sink **sink, struct error *err)
{
	const struct output_format *format = find_format(options->format, err);
	struct output *output;
	int result;

	*sink = NULL;
	if (!format)
		return -EINVAL;
	output = xcalloc(1, sizeof(*output));
	*output = (struct output){
		.sink = { output_attached, output_event, output_aggregate, output_flush,
			  output_finish, output_free },
		.format = format,
		.options = *options,
		.out = &output->writer.pending,
		.state = xcalloc(1, format->state_size + 1),
	};
	result = open_destination(output, err);
	if (result) {
		output_free(&output->sink);
		return result;
	}
	if (format->begin)
		format->begin(output);
	*sink = &output->sink;
	return 0;
}
