#include "recording/recorder.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/table.h"
#include "output/file.h"
#include "output/render.h"
#include "output/summary.h"
#include "output/writer.h"
#include "recording/edits.h"
#include "recording/layout.h"
#include "target/site.h"

/* From a shape's or stack's index to its number in the file, from 1; 0 until it is written. */
struct numbering {
	VEC(uint32_t) numbers;
};

struct recorder {
	struct sink sink;
	struct recorder_options options;
	struct writer writer;
	struct buffer body, text_body;
	uint64_t records, time_ns;
	struct table texts, sites;
	struct numbering shapes, stacks;
	uint32_t stack_count;
	struct thread_text thread;
	struct edits edits;
};

static struct recorder *recorder_of(struct sink *sink)
{
	return (struct recorder *)sink;
}

static uint32_t *number_of(struct numbering *numbering, uint32_t index)
{
	while (numbering->numbers.count <= index)
		vec_push(&numbering->numbers, 0);
	return &numbering->numbers.items[index];
}

static void add_blob(struct buffer *body, const void *bytes, size_t size)
{
	buffer_add_uleb128(body, size);
	buffer_add(body, bytes, size);
}

/* Empties `body`. */
static void add_record(struct recorder *recorder, struct buffer *body)
{
	uint32_t check = htole32(record_check(body->data, body->length, recorder->records++));

	add_blob(&recorder->writer.pending, body->data, body->length);
	buffer_add(&recorder->writer.pending, &check, sizeof(check));
	body->length = 0;
}

/* Refers to a text, which gets its record ahead of the one being made. */
static void add_text(struct recorder *recorder, const char *text)
{
	struct table *texts = &recorder->texts;
	size_t known = texts->entries.count;
	size_t number =
		text ? table_intern(texts, text, strlen(text)) - texts->entries.items + 1 : 0;

	if (text && number > known) {
		buffer_add_byte(&recorder->text_body, RECORD_TEXT);
		add_blob(&recorder->text_body, text, strlen(text));
		add_record(recorder, &recorder->text_body);
	}
	buffer_add_uleb128(&recorder->body, number);
}

static void add_argument(struct recorder *recorder, const char *name,
			 const struct argument *argument)
{
	const struct operand *operand = &argument->operand;
	struct buffer *body = &recorder->body;

	add_text(recorder, name);
	buffer_add_uleb128(body, argument->format);
	buffer_add_uleb128(body, operand->size);
	buffer_add_uleb128(body, (operand->is_signed ? ARGUMENT_IS_SIGNED : 0) |
					 (operand->is_float ? ARGUMENT_IS_FLOAT : 0));
	buffer_add_uleb128(body, argument->length_argument + 1);
	buffer_add_uleb128(body, argument->length);
	add_text(recorder, operand->kind == OPERAND_UNAVAILABLE ? operand->unavailable : NULL);
}

static uint32_t probe_number(struct recorder *recorder, const struct site *site,
			     uint32_t probe_index)
{
	struct table *sites = &recorder->sites;
	struct buffer *body = &recorder->body;
	size_t known = sites->entries.count;
	uintptr_t identity = (uintptr_t)site;
	size_t number = table_intern(sites, &identity, sizeof(identity)) - sites->entries.items + 1;

	if (number <= known)
		return number;
	buffer_add_byte(body, RECORD_PROBE);
	add_text(recorder, site->label);
	add_text(recorder, site->provider);
	add_text(recorder, site->name);
	buffer_add_uleb128(body, site->kind);
	buffer_add_uleb128(body, probe_index);
	buffer_add_uleb128(body, site->argument_count);
	for (size_t i = 0; i < site->argument_count; i++)
		add_argument(recorder, site->arguments[i].name, &site->arguments[i]);
	if (site->kind == SITE_RETURN)
		add_argument(recorder, "retval", &site->retval);
	buffer_add_uleb128(body, site->home);
	add_record(recorder, body);
	return number;
}

void recorder_declare(struct sink *sink, const struct site *site, uint32_t probe_index)
{
	probe_number(recorder_of(sink), site, probe_index);
}

static uint32_t shape_number(struct recorder *recorder, const struct event_shape *shape)
{
	uint32_t *number = number_of(&recorder->shapes, shape->index);

	if (!*number)
		*number = probe_number(recorder, shape->site, shape->probe_index);
	return *number;
}

static uint32_t stack_number(struct recorder *recorder, const struct stack *stack)
{
	uint32_t *number = number_of(&recorder->stacks, stack->index);
	struct buffer *body = &recorder->body;

	if (*number)
		return *number;
	buffer_add_byte(body, RECORD_STACK);
	add_text(recorder, stack->end);
	buffer_add_uleb128(body, stack->frame_count);
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		buffer_add_uleb128(body, (frame->is_inlined ? FRAME_IS_INLINED : 0) |
						 (frame->is_python ? FRAME_IS_PYTHON : 0));
		add_text(recorder, frame->function);
		add_text(recorder, frame->file);
		buffer_add_uleb128(body, frame->offset);
		buffer_add_uleb128(body, frame->function_offset);
		add_text(recorder, frame->source);
		buffer_add_uleb128(body, frame->line);
	}
	add_record(recorder, body);
	return *number = ++recorder->stack_count;
}

static void add_new_files(struct recorder *recorder)
{
	struct buffer *body = &recorder->body;
	const struct raw_file *file;

	while ((file = stacks_next_raw_file(recorder->options.raw_stacks))) {
		buffer_add_byte(body, RECORD_FILE);
		buffer_add_uleb128(body, file->id);
		add_text(recorder, file->path);
		add_blob(body, file->build_id, file->build_id_size);
		add_blob(body, file->contents, file->contents_size);
		add_record(recorder, body);
	}
}

static void add_new_functions(struct recorder *recorder, const struct event *event)
{
	struct buffer *body = &recorder->body;
	struct raw_function function;

	while (stacks_next_raw_function(recorder->options.raw_stacks, event->sample,
					event->sample_size, &function)) {
		buffer_add_byte(body, RECORD_FUNCTION);
		buffer_add_uleb128(body, function.id);
		buffer_add_uleb128(body, function.start);
		buffer_add_uleb128(body, function.size);
		add_blob(body, function.name, MIN(function.name_size, MAX_RECORD_SIZE / 2));
		add_record(recorder, body);
	}
}

static void add_value(struct buffer *body, const struct value *value)
{
	buffer_add_byte(body, (char)(value->kind | (value->is_truncated ? VALUE_IS_TRUNCATED : 0)));
	buffer_add_uleb128(body,
			   value->kind == VALUE_SIGNED ? zigzag_encode(value->bits) : value->bits);
	if (value_has_bytes(value))
		add_blob(body, value->bytes, value->length);
}

static int recorder_event(struct sink *sink, const struct event *event, struct error *err)
{
	struct recorder *recorder = recorder_of(sink);
	struct buffer *body = &recorder->body;
	uint32_t shape = shape_number(recorder, event->shape);
	uint32_t stack = event->stack ? stack_number(recorder, event->stack) : 0;
	bool has_thread = thread_text_is_stale(&recorder->thread, event);

	if (event->sample) {
		add_new_files(recorder);
		add_new_functions(recorder, event);
	}
	buffer_add_byte(body, RECORD_EVENT);
	buffer_add_uleb128(body, (has_thread ? EVENT_HAS_THREAD : 0) |
					 (stack ? EVENT_HAS_STACK : 0) |
					 (event->sample ? EVENT_HAS_EDITS : 0) |
					 (event->task ? EVENT_HAS_TASK : 0) |
					 (event->frame ? EVENT_HAS_FRAME : 0));
	buffer_add_uleb128(body, shape);
	buffer_add_uleb128(body, zigzag_encode(event->time_ns - recorder->time_ns));
	recorder->time_ns = event->time_ns;
	if (has_thread) {
		buffer_add_uleb128(body, event->pid);
		buffer_add_uleb128(body, event->tid);
		add_value(body, &event->comm);
	}
	for (size_t i = 0; i < event->shape->value_count; i++)
		add_value(body, &event->values[i]);
	if (stack)
		buffer_add_uleb128(body, stack);
	if (event->task)
		buffer_add_uleb128(body, event->task);
	if (event->frame)
		buffer_add_uleb128(body, event->frame);
	if (event->sample)
		edits_write(&recorder->edits, event->tid, event->sample, event->sample_size, body);
	add_record(recorder, body);
	return writer_commit_event(&recorder->writer, err);
}

static int recorder_flush(struct sink *sink, struct error *err)
{
	return writer_flush(&recorder_of(sink)->writer, err);
}

static int recorder_attached(struct sink *sink, size_t sites, struct error *err)
{
	struct recorder *recorder = recorder_of(sink);
	struct buffer *body = &recorder->body;
	int result;

	buffer_add_byte(body, RECORD_START);
	buffer_add_uleb128(body, sites);
	buffer_add_uleb128(body, clock_now());
	buffer_add_uleb128(body, zigzag_encode(recorder->options.wall_offset_ns));
	buffer_add_uleb128(body, (recorder->options.has_stacks ? START_HAS_STACKS : 0) |
					 (recorder->options.has_lines ? START_HAS_LINES : 0) |
					 (recorder->options.raw_stacks ? START_HAS_SAMPLES : 0));
	add_record(recorder, body);
	result = recorder_flush(sink, err);
	if (!result)
		summary_say_attached(sites);
	return result;
}

static int recorder_aggregate(struct sink *sink, const struct aggregate *aggregate,
			      struct error *err)
{
	(void)sink;
	(void)aggregate;
	return error_set(err, EINVAL, "a recording holds events; aggregate them with 'report'");
}

static int recorder_finish(struct sink *sink, const struct summary *given, struct error *err)
{
	struct recorder *recorder = recorder_of(sink);
	struct buffer *body = &recorder->body;
	struct summary summary;
	int result;

	buffer_add_byte(body, RECORD_END);
	buffer_add_uleb128(body, clock_now());
	buffer_add_uleb128(body, given->filtered);
	buffer_add_uleb128(body, given->lost);
	add_record(recorder, body);
	buffer_add_text(&recorder->writer.pending, RECORDING_TRAILER);
	result = writer_close(&recorder->writer, err);
	summary = summary_with_dropped(given, recorder->writer.dropped_events);
	summary_say(&summary, "recorded");
	return result;
}

static void recorder_free(struct sink *sink)
{
	struct recorder *recorder = recorder_of(sink);
	struct error ignored;

	/* A run that never started leaves an empty file, which the next may use. */
	recorder->writer.pending.length = 0;
	writer_close(&recorder->writer, &ignored);
	buffer_free(&recorder->body);
	buffer_free(&recorder->text_body);
	table_free(&recorder->texts);
	table_free(&recorder->sites);
	vec_free(&recorder->shapes.numbers);
	vec_free(&recorder->stacks.numbers);
	thread_text_free(&recorder->thread);
	edits_release(&recorder->edits);
	free(recorder);
}

int recorder_open(const struct recorder_options *options, struct sink **sink, struct error *err)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	int result;

	*sink = NULL;
	recorder->sink = (struct sink){ recorder_attached, recorder_event,  recorder_aggregate,
					recorder_flush,	   recorder_finish, recorder_free };
	recorder->options = *options;
	result = writer_open_as(&recorder->writer, options->path,
				options->overwrites ? FILE_OVERWRITE_PRIVATE : FILE_KEEP, err);
	if (!result && recorder->writer.is_terminal)
		result = error_set(err, EINVAL, "a recording is not text; name a file with -o");
	if (result) {
		recorder_free(&recorder->sink);
		return result;
	}
	buffer_add_text(&recorder->writer.pending, RECORDING_MAGIC);
	buffer_add_byte(&recorder->writer.pending,
			options->raw_stacks ? RECORDING_MAJOR_WITH_EDITS : RECORDING_MAJOR);
	buffer_add_byte(&recorder->writer.pending, RECORDING_MINOR);
	*sink = &recorder->sink;
	return 0;
}
