#include "runtime/runtime.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/open.h"
#include "runtime/maps.h"
#include "runtime/printf.h"
#include "runtime/shell.h"
#include "runtime/trials.h"
#include "runtime/trouble.h"
#include "script/script.h"

struct runtime {
	struct runtime_options options;
	const struct script *script;
	struct results *results;
	struct writer *writer;
	struct printer printer;
	struct flow flow;
	struct troubles troubles;
	struct trials trials;
	struct buffer text, contents; /* scratch */
	uint64_t lines;		      /* that probes have printed */
	uint64_t announced_loss;
};

struct runtime *runtime_new(const struct runtime_options *options, const struct script *script,
			    struct results *results, struct stacks *stacks, struct writer *writer)
{
	struct runtime *runtime = xcalloc(1, sizeof(*runtime));

	runtime->options = *options;
	runtime->script = script;
	runtime->results = results;
	runtime->writer = writer;
	printer_init(&runtime->printer, script, stacks, script_config(script)->str_trunc_trailer);
	runtime_update(runtime);
	return runtime;
}

void runtime_update(struct runtime *runtime)
{
	flow_follow(runtime->script, &runtime->flow);
}

void runtime_free(struct runtime *runtime)
{
	if (!runtime)
		return;
	printer_free(&runtime->printer);
	flow_free(&runtime->flow);
	troubles_free(&runtime->troubles);
	trials_free(&runtime->trials);
	buffer_free(&runtime->text);
	buffer_free(&runtime->contents);
	free(runtime);
}

/* A reader that has gone ends the run, and is no failure. */
static int stop_if_unread(int result)
{
	return result == -EPIPE ? LOOP_STOP : result;
}

static uint64_t traced_fields(const struct runtime *runtime, const struct action_record *record)
{
	return runtime->flow.traced_fields[record->action->index];
}

static void fill_format(struct runtime *runtime, const struct action_record *record, bool escapes,
			struct buffer *out)
{
	if (!printf_format(&runtime->printer, record->action->format, record->fields,
			   escapes ? traced_fields(runtime, record) : 0, out))
		troubles_add(&runtime->troubles, record->action->span,
			     "only the low 32 bits of a larger number were printed; write %ld, %lu "
			     "or %lx",
			     1);
}

/* NUL bytes pass: they separate the words of /proc/PID/cmdline, and no terminal acts on them. */
static void add_traced_text(const struct buffer *text, struct buffer *out)
{
	for (size_t at = 0; at < text->length; at++) {
		size_t length = strnlen(text->data + at, text->length - at);

		escape_text(out, text->data + at, length, ESCAPE_KEEP_LAYOUT);
		at += length;
		if (at < text->length)
			buffer_add_byte(out, 0);
	}
}

static void emit(struct runtime *runtime, const char *type, const struct buffer *text,
		 bool is_traced)
{
	struct buffer *out = &runtime->writer->pending;

	if (runtime->options.is_json) {
		buffer_add_text(out, "{\"type\": \"");
		buffer_add_text(out, type);
		buffer_add_text(out, "\", \"data\": ");
		escape_json(out, text->data, text->length);
		buffer_add_text(out, "}\n");
	} else if (is_traced) {
		add_traced_text(text, out);
	} else {
		buffer_add(out, text->data, text->length);
	}
}

static void run_printf(struct runtime *runtime, const struct action_record *record)
{
	if (!runtime->options.is_json) {
		fill_format(runtime, record, true, &runtime->writer->pending);
		return;
	}
	fill_format(runtime, record, false, &runtime->text);
	emit(runtime, "printf", &runtime->text, false);
}

/* After what is pending, so that a terminal shows the two streams in order. */
static int write_errors(struct runtime *runtime, const struct buffer *text, struct error *err)
{
	int result = writer_flush(runtime->writer, err);

	if (text->length)
		fwrite(text->data, 1, text->length, stderr);
	return result;
}

static int run_message(struct runtime *runtime, const struct action_record *record,
		       struct error *err)
{
	bool is_error = record->action->kind == ACTION_ERRORF;
	struct buffer *text = &runtime->text, *out = &runtime->writer->pending;

	runtime->trials.has_error |= is_error;
	if (!is_error && runtime->options.hides_warnings)
		return 0;
	if (runtime->options.is_json) {
		fill_format(runtime, record, false, text);
		buffer_printf(out, "{\"type\": \"%s\", \"msg\": ", is_error ? "errorf" : "warnf");
		escape_json(out, text->data, text->length);
		place_json(record->action->span, out);
		return 0;
	}
	span_describe(record->action->span, false, text);
	buffer_add_text(text, is_error ? ": ERROR: " : ": WARNING: ");
	fill_format(runtime, record, true, text);
	if (text->data[text->length - 1] != '\n')
		buffer_add_byte(text, '\n');
	return write_errors(runtime, text, err);
}

static int build_command(struct runtime *runtime, const struct action_record *record,
			 struct shell_command *command, struct error *err)
{
	const struct format *format = record->action->format;
	struct buffer *text = &runtime->text;

	for (size_t i = 0;; i++) {
		const struct conversion *conversion = &format->conversions[i];

		shell_add_code(command, conversion->text, conversion->text_length);
		if (i == format->argument_count)
			return 0;
		if (value_is_unreadable(record->fields[i]))
			return error_set(err, EFAULT, "one of its arguments could not be read");
		text->length = 0;
		printf_convert(&runtime->printer, conversion, record->fields[i], false, text);
		if (!(traced_fields(runtime, record) >> i & 1) ||
		    !strchr("src", conversion->letter))
			shell_add_code(command, text->data, text->length);
		else if (shell_add_data(command, text->data, text->length, err))
			return -EINVAL;
	}
}

/* A command that was given something traced may print it, so its output counts as traced too. */
static int run_system(struct runtime *runtime, const struct action_record *record,
		      struct error *err)
{
	bool is_traced = traced_fields(runtime, record);
	struct shell_command command = { 0 };
	struct buffer errors = { 0 };
	struct error cause;
	int result = writer_flush(runtime->writer, err);

	if (result)
		return result;
	if (build_command(runtime, record, &command, &cause) ||
	    shell_run(&command, &runtime->contents, is_traced ? &errors : NULL, &cause)) {
		error_set(&cause, EINVAL, "the command was not run: %s", cause.message);
		troubles_add(&runtime->troubles, record->action->span, cause.message, 1);
	} else {
		emit(runtime, "syscall", &runtime->contents, is_traced);
		runtime->text.length = 0;
		add_traced_text(&errors, &runtime->text);
		result = write_errors(runtime, &runtime->text, err);
	}
	shell_command_free(&command);
	buffer_free(&errors);
	return result;
}

static void run_cat(struct runtime *runtime, const struct action_record *record)
{
	uint64_t limit = script_config(runtime->script)->max_cat_bytes;
	int fd, result;

	fill_format(runtime, record, false, &runtime->text);
	fd = open_regular_file(-1, buffer_text(&runtime->text));
	result = fd < 0 ? fd : buffer_read(&runtime->contents, fd, limit);
	if (fd >= 0)
		close(fd);
	if (result)
		notice("cat() cannot read '%s': %s", runtime->text.data, strerror(-result));
	emit(runtime, "cat", &runtime->contents, traced_fields(runtime, record));
}

static void run_time(struct runtime *runtime, const struct action *action)
{
	printer_time(&runtime->printer, action->text ? action->text : "%H:%M:%S\n",
		     (int64_t)clock_read(CLOCK_REALTIME), &runtime->text);
	emit(runtime, "time", &runtime->text, false);
}

static void run_join(struct runtime *runtime, const struct action_record *record)
{
	const struct action *action = record->action;
	bool is_json = runtime->options.is_json;
	struct buffer *text = &runtime->text;

	for (size_t i = 0; i < action->field_count; i++) {
		struct datum word = record->fields[i];
		bool is_unreadable = value_is_unreadable(word);

		if (!is_unreadable && (((const struct blob *)word.bytes)->flags & BLOB_NULL))
			break;
		if (i)
			buffer_add_text(text, action->text ? action->text : " ");
		(is_json ? value_raw : value_text)(&runtime->printer, word, text);
		if (is_unreadable)
			break;
	}
	if (!is_json)
		buffer_add_byte(text, '\n');
	emit(runtime, "join", text, false);
}

static void print_value(struct runtime *runtime, const struct action_record *record)
{
	struct buffer *out = &runtime->writer->pending;

	if (runtime->options.is_json) {
		buffer_add_text(out, "{\"type\": \"value\", \"data\": ");
		value_json(&runtime->printer, record->fields[0], out);
		buffer_add_byte(out, '}');
	} else if (traced_fields(runtime, record)) {
		value_text(&runtime->printer, record->fields[0], out);
	} else {
		value_raw(&runtime->printer, record->fields[0], out);
	}
	buffer_add_byte(out, '\n');
}

/* `action` is NULL at the end of the run. */
static int print_map(struct runtime *runtime, const struct map *map, const struct action *action,
		     uint64_t epoch, struct buffer *out, struct error *err)
{
	struct map_view view = {
		.map = map,
		.flow = runtime->flow.maps[map->index],
		.top = action ? action->top : 0,
		.divisor = action ? action->divisor : 0,
		.is_json = runtime->options.is_json,
	};
	struct map_contents contents = { 0 };
	int result = results_read_map(runtime->results, map, epoch, &contents, err);

	if (!result)
		map_print(&runtime->printer, &view, &contents, out);
	map_contents_free(&contents);
	return result;
}

static void print_entry(struct runtime *runtime, const struct action_record *record)
{
	struct map_view view = { .map = record->action->map, .is_json = runtime->options.is_json };
	struct map_contents contents;

	results_read_entry(record, &contents);
	map_print(&runtime->printer, &view, &contents, &runtime->writer->pending);
	map_contents_free(&contents);
}

static int carry_out(struct runtime *runtime, const struct action_record *record, struct error *err)
{
	const struct action *action = record->action;

	runtime->text.length = runtime->contents.length = 0;
	switch (action->kind) {
	case ACTION_PRINTF:
		run_printf(runtime, record);
		break;
	case ACTION_ERRORF:
	case ACTION_WARNF:
		return run_message(runtime, record, err);
	case ACTION_SYSTEM:
		return run_system(runtime, record, err);
	case ACTION_CAT:
		run_cat(runtime, record);
		break;
	case ACTION_TIME:
		run_time(runtime, action);
		break;
	case ACTION_JOIN:
		run_join(runtime, record);
		break;
	case ACTION_PRINT_VALUE:
		print_value(runtime, record);
		break;
	case ACTION_PRINT_ENTRY:
		print_entry(runtime, record);
		break;
	case ACTION_PRINT_MAP:
		return print_map(runtime, action->map, action, record->epoch,
				 &runtime->writer->pending, err);
	case ACTION_TRIAL_BEGIN:
	case ACTION_TEST_END:
	case ACTION_BENCH_END:
		trials_take(&runtime->trials, record, &runtime->writer->pending);
		return writer_flush(runtime->writer, err);
	case ACTION_EMIT:
	case ACTION_CLEAR:
	case ACTION_ZERO:
		break;
	}
	return 0;
}

int runtime_action(void *context, const struct action_record *record, struct error *err)
{
	struct runtime *runtime = context;
	const struct buffer *out = &runtime->writer->pending;
	bool is_counted = runtime->options.line_limit && record->site;
	size_t start = out->length;
	int result;

	if (is_counted && runtime->lines >= runtime->options.line_limit)
		return LOOP_STOP;
	result = carry_out(runtime, record, err);
	if (runtime->trials.is_running)
		trials_withhold(&runtime->trials, &runtime->writer->pending);
	if (is_counted && out->length > start && out->data[out->length - 1] == '\n')
		runtime->lines++;
	if (!result)
		result = writer_commit(runtime->writer, err);
	if (!result && is_counted && runtime->lines >= runtime->options.line_limit)
		return LOOP_STOP;
	return stop_if_unread(result);
}

int runtime_attached(void *context, size_t sites, struct error *err)
{
	struct runtime *runtime = context;
	size_t count = sites;

	if (runtime->options.is_quiet)
		return 0;
	vec_for_each(handler, &runtime->script->handlers)
		count += (*handler)->timed != NULL;
	if (!runtime->options.is_json) {
		fprintf(stderr, "Attached %zu probe%s\n", count, count == 1 ? "" : "s");
		return 0;
	}
	buffer_printf(
		&runtime->writer->pending,
		"{\"type\": \"attached_probes\", \"count\": %zu, \"data\": {\"probes\": %zu}}\n",
		count, count);
	return stop_if_unread(writer_flush(runtime->writer, err));
}

static void announce_loss(struct runtime *runtime)
{
	struct hit_counters counters = results_counters(runtime->results);
	uint64_t lost = counters.lost_ring + counters.lost_scratch - runtime->announced_loss;

	if (!lost)
		return;
	runtime->announced_loss += lost;
	if (runtime->options.is_json)
		buffer_printf(&runtime->writer->pending,
			      "{\"type\": \"lost_events\", \"count\": %" PRIu64
			      ", \"data\": {\"events\": %" PRIu64 "}}\n",
			      lost, lost);
	else
		fprintf(stderr, "Lost %" PRIu64 " events\n", lost);
}

int runtime_flush(void *context, struct error *err)
{
	struct runtime *runtime = context;

	announce_loss(runtime);
	if (runtime->options.holds_output)
		return 0;
	return stop_if_unread(writer_flush(runtime->writer, err));
}

static int compare_names(const void *left, const void *right)
{
	return strcmp((*(struct map *const *)left)->name, (*(struct map *const *)right)->name);
}

static int print_all_maps(struct runtime *runtime, struct error *err)
{
	VEC(struct map *) maps = { 0 };
	struct buffer *text = &runtime->text;
	int result = 0;

	vec_for_each(map, &runtime->script->maps)
		vec_push(&maps, *map);
	vec_sort(&maps, compare_names);
	text->length = 0;
	for (size_t i = 0; !result && i < maps.count; i++)
		result = print_map(runtime, maps.items[i], NULL, EPOCH_NOW, text, err);
	if (text->length && !runtime->options.is_json)
		buffer_add_text(&runtime->writer->pending, "\n\n");
	buffer_add(&runtime->writer->pending, text->data, text->length);
	vec_free(&maps);
	return result;
}

int runtime_tick(void *context, struct error *err)
{
	int result = print_all_maps(context, err);

	return result ? result : runtime_flush(context, err);
}

static int report_troubles(struct runtime *runtime, struct error *err)
{
	if (!runtime->options.hides_warnings) {
		troubles_collect(&runtime->troubles, runtime->results);
		troubles_report(&runtime->troubles,
				runtime->options.is_json ? &runtime->writer->pending : NULL);
	}
	if (runtime->announced_loss)
		notice("%" PRIu64 " events were lost in all; print less, aggregate in a map, or "
		       "raise --buffer-size",
		       runtime->announced_loss);
	return writer_flush(runtime->writer, err);
}

int runtime_finished(void *context, struct error *err)
{
	struct runtime *runtime = context;
	int result = 0;

	announce_loss(runtime);
	trials_print(&runtime->trials, runtime->options.is_json, &runtime->writer->pending);
	if (script_config(runtime->script)->print_maps_on_exit)
		result = print_all_maps(runtime, err);
	if (!result)
		result = writer_flush(runtime->writer, err);
	if (!result || result == -EPIPE)
		result = report_troubles(runtime, err);
	return result == -EPIPE ? 0 : result;
}

bool runtime_has_failed_tests(const struct runtime *runtime)
{
	return runtime->trials.failed;
}
