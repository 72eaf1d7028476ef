#include "recording/reader.h"

#include <errno.h>

#include "recording/edits.h"
#include "recording/layout.h"
#include "recording/records.h"
#include "script/type.h"
#include "stack/raw.h"

#define FIELDS_OF_A_FRAME 7

struct reader {
	struct reader_options options;
	struct records records;
	struct recording recording;
	struct arena arena;
	VEC(const char *) texts;
	VEC(struct stack *) stacks;
	struct offline *offline;
	bool has_started, has_ended;

	struct event last; /* whose time and thread the next event builds on */
	struct buffer comm;
	struct edits edits;
	struct value values[MAX_ARGUMENTS + 1];
};

static uint64_t read_at_most(struct cursor *body, uint64_t most)
{
	uint64_t number = cursor_uleb128(body);

	if (number <= most)
		return number;
	cursor_fail(body);
	return 0;
}

static const void *read_blob(struct cursor *body, size_t *size)
{
	*size = read_at_most(body, cursor_left(body));
	return cursor_bytes(body, *size);
}

static const char *read_optional_text(struct reader *reader, struct cursor *body)
{
	uint64_t number = read_at_most(body, reader->texts.count);

	return number ? reader->texts.items[number - 1] : NULL;
}

static const char *read_text(struct reader *reader, struct cursor *body)
{
	const char *text = read_optional_text(reader, body);

	if (!text)
		cursor_fail(body);
	return text;
}

static void define_text(struct reader *reader, struct cursor *body)
{
	size_t size;
	const void *bytes = read_blob(body, &size);

	if (!body->failed)
		vec_push(&reader->texts, arena_copy(&reader->arena, bytes, size));
}

static void read_argument(struct reader *reader, struct cursor *body, size_t argument_count,
			  struct argument *argument)
{
	struct operand *operand = &argument->operand;
	uint64_t flags;

	argument->name = read_text(reader, body);
	argument->format = read_at_most(body, FORMAT_BYTES);
	operand->size = read_at_most(body, UINT8_MAX);
	flags = cursor_uleb128(body);
	operand->is_signed = flags & ARGUMENT_IS_SIGNED;
	operand->is_float = flags & ARGUMENT_IS_FLOAT;
	argument->length_argument = (int8_t)(read_at_most(body, argument_count) - 1);
	argument->length = read_at_most(body, MAX_BLOB_CAPACITY);
	operand->unavailable = read_optional_text(reader, body);
	operand->kind = operand->unavailable ? OPERAND_UNAVAILABLE : OPERAND_MEMORY;
	operand->base = operand->index = NO_REGISTER;
	operand->text = "";
	if (!operand->unavailable && (__builtin_popcount(operand->size) != 1 || operand->size > 8 ||
				      (operand->is_float && operand->size < 4)))
		cursor_fail(body);
}

static void define_probe(struct reader *reader, struct cursor *body)
{
	struct recorded_probe *probe = arena_new(&reader->arena, struct recorded_probe);
	struct event_shape *shape = &probe->shape;
	struct site *site = &probe->site;
	const char **names;

	shape->index = reader->recording.probes.count;
	shape->site = site;
	shape->probe = site->label = read_text(reader, body);
	site->provider = read_optional_text(reader, body);
	site->name = read_text(reader, body);
	site->kind = read_at_most(body, SITE_RETURN);
	shape->probe_index = read_at_most(body, UINT32_MAX);
	site->argument_count = read_at_most(body, MAX_ARGUMENTS);
	shape->has_retval = site->kind == SITE_RETURN;
	shape->value_count = site->argument_count + shape->has_retval;
	shape->names = names = arena_alloc(&reader->arena, shape->value_count + 1, sizeof(*names));
	site->arguments =
		arena_alloc(&reader->arena, shape->value_count + 1, sizeof(struct argument));
	for (size_t i = 0; i < shape->value_count; i++) {
		read_argument(reader, body, site->argument_count, &site->arguments[i]);
		names[i] = site->arguments[i].name;
	}
	site->retval = site->arguments[site->argument_count];
	site->home = cursor_left(body) ? read_at_most(body, UINT32_MAX) : 0;
	if (site->kind == SITE_USDT && !site->provider)
		cursor_fail(body);
	if (!body->failed)
		vec_push(&reader->recording.probes, probe);
}

static void define_stack(struct reader *reader, struct cursor *body)
{
	struct stack *stack = arena_new(&reader->arena, struct stack);
	struct frame *frames;

	stack->index = reader->stacks.count;
	stack->end = read_text(reader, body);
	stack->frame_count = read_at_most(body, cursor_left(body) / FIELDS_OF_A_FRAME);
	stack->frames = frames =
		arena_alloc(&reader->arena, stack->frame_count + 1, sizeof(*frames));
	for (struct frame *frame = frames; frame < frames + stack->frame_count; frame++) {
		uint64_t flags = cursor_uleb128(body);

		frame->is_inlined = flags & FRAME_IS_INLINED;
		frame->is_python = flags & FRAME_IS_PYTHON;
		frame->function = read_optional_text(reader, body);
		frame->file = read_optional_text(reader, body);
		frame->offset = cursor_uleb128(body);
		frame->function_offset = cursor_uleb128(body);
		frame->source = read_optional_text(reader, body);
		frame->line = read_at_most(body, UINT32_MAX);
	}
	vec_push(&reader->stacks, stack);
}

static int define_file(struct reader *reader, struct cursor *body, struct error *err)
{
	struct raw_file file = { .id = read_at_most(body, UINT32_MAX) };

	file.path = read_text(reader, body);
	file.build_id = read_blob(body, &file.build_id_size);
	file.contents = read_blob(body, &file.contents_size);
	if (!reader->offline)
		cursor_fail(body);
	return body->failed ? 0 : offline_add_file(reader->offline, &file, err);
}

static void define_function(struct reader *reader, struct cursor *body)
{
	struct raw_function function = { .id = read_at_most(body, UINT32_MAX) };

	function.start = cursor_uleb128(body);
	function.size = cursor_uleb128(body);
	function.name = read_blob(body, &function.name_size);
	if (body->failed || !reader->offline || !offline_add_function(reader->offline, &function))
		cursor_fail(body);
}

static int read_start(struct reader *reader, struct cursor *body, struct error *err)
{
	struct recording *recording = &reader->recording;
	uint64_t flags;

	recording->sites = cursor_uleb128(body);
	recording->start_ns = cursor_uleb128(body);
	recording->wall_offset_ns = (int64_t)zigzag_decode(cursor_uleb128(body));
	flags = cursor_uleb128(body);
	recording->has_stacks = flags & START_HAS_STACKS;
	recording->has_lines = flags & (START_HAS_LINES | START_HAS_SAMPLES);
	if (reader->has_started)
		cursor_fail(body);
	reader->has_started = true;
	if (body->failed || !(flags & START_HAS_SAMPLES))
		return 0;
	return offline_new(reader->options.sysroot,
			   reader->options.with_lines || (flags & START_HAS_LINES),
			   &reader->offline, err);
}

static void read_end(struct reader *reader, struct cursor *body)
{
	reader->recording.end_ns = cursor_uleb128(body);
	reader->recording.filtered = cursor_uleb128(body);
	reader->recording.lost = cursor_uleb128(body);
	reader->has_ended = true;
}

static inline void read_value(struct cursor *body, struct value *value)
{
	uint8_t tag = cursor_u8(body);
	uint64_t bits = cursor_uleb128(body);

	if ((tag & VALUE_KIND_MASK) > VALUE_ERROR) {
		cursor_fail(body);
		tag = VALUE_NULL;
	}
	*value = (struct value){
		.kind = tag & VALUE_KIND_MASK,
		.is_truncated = tag & VALUE_IS_TRUNCATED,
		.bits = (tag & VALUE_KIND_MASK) == VALUE_SIGNED ? zigzag_decode(bits) : bits,
	};
	if (value_has_bytes(value))
		value->bytes = read_blob(body, &value->length);
}

static void read_thread(struct reader *reader, struct cursor *body)
{
	struct event *last = &reader->last;

	last->pid = read_at_most(body, UINT32_MAX);
	last->tid = read_at_most(body, UINT32_MAX);
	read_value(body, &last->comm);
	if (body->failed)
		return;
	reader->comm.length = 0;
	buffer_add(&reader->comm, last->comm.bytes, last->comm.length);
	last->comm.bytes = buffer_text(&reader->comm);
}

static void read_event(struct reader *reader, struct cursor *body, struct event *event)
{
	uint64_t flags = cursor_uleb128(body);
	uint64_t probe = read_at_most(body, reader->recording.probes.count);

	reader->last.time_ns += zigzag_decode(cursor_uleb128(body));
	if (flags & EVENT_HAS_THREAD)
		read_thread(reader, body);
	/* Named and unwound stacks are numbered apart, so a recording has only one kind. */
	if (!probe || !reader->has_started ||
	    (flags & (reader->offline ? EVENT_HAS_STACK : EVENT_HAS_SAMPLE | EVENT_HAS_EDITS))) {
		cursor_fail(body);
		return;
	}
	*event = reader->last;
	event->shape = &reader->recording.probes.items[probe - 1]->shape;
	event->values = reader->values;
	for (size_t i = 0; i < event->shape->value_count; i++)
		read_value(body, &reader->values[i]);
	if (flags & EVENT_HAS_STACK) {
		uint64_t stack = read_at_most(body, reader->stacks.count);

		event->stack = stack ? reader->stacks.items[stack - 1] : NULL;
	}
	if (flags & EVENT_HAS_SAMPLE)
		event->sample = read_blob(body, &event->sample_size);
	if (flags & EVENT_HAS_TASK)
		event->task = cursor_uleb128(body);
	if (flags & EVENT_HAS_FRAME)
		event->frame = cursor_uleb128(body);
	if (flags & EVENT_HAS_EDITS)
		event->sample = edits_read(&reader->edits, body, &event->sample_size);
}

/* Returns the record's kind, or 0 at a cut. A later minor version may add kinds and fields. */
static int read_record(struct reader *reader, struct event *event, struct error *err)
{
	struct cursor body;
	int result = records_next(&reader->records, &body, err), kind;

	if (result <= 0) {
		reader->recording.is_cut = !result;
		return result;
	}
	kind = cursor_u8(&body);
	if (kind == RECORD_EVENT)
		read_event(reader, &body, event);
	else if (kind == RECORD_TEXT)
		define_text(reader, &body);
	else if (kind == RECORD_PROBE)
		define_probe(reader, &body);
	else if (kind == RECORD_STACK)
		define_stack(reader, &body);
	else if (kind == RECORD_FILE)
		result = define_file(reader, &body, err);
	else if (kind == RECORD_FUNCTION)
		define_function(reader, &body);
	else if (kind == RECORD_START)
		result = read_start(reader, &body, err);
	else if (kind == RECORD_END)
		read_end(reader, &body);
	if (body.failed || !kind)
		return records_damaged(&reader->records, "a record is malformed", err);
	if (kind == RECORD_END)
		result = records_expect_end(&reader->records, err);
	return result < 0 ? result : kind;
}

int reader_next(struct reader *reader, struct event *event, struct error *err)
{
	while (!reader->has_ended && !reader->recording.is_cut) {
		int kind = read_record(reader, event, err);

		if (kind < 0 || kind == RECORD_EVENT)
			return kind < 0 ? kind : 1;
	}
	return 0;
}

bool reader_has_caught_up(const struct reader *reader)
{
	return reader->records.at == reader->records.window.length;
}

int reader_unwind(struct reader *reader, struct event *event, struct error *err)
{
	if (!event->sample)
		return 0;
	return offline_unwind(reader->offline, event->sample, event->sample_size, &event->stack,
			      err);
}

int reader_open(const struct reader_options *options, struct reader **opened, struct error *err)
{
	struct reader *reader = xcalloc(1, sizeof(*reader));
	int result = records_init(&reader->records, options->fd, options->name, err);
	struct event unused;

	reader->options = *options;
	reader->last.comm.kind = VALUE_NULL;
	while (result >= 0 && !reader->has_started && !reader->has_ended &&
	       !reader->recording.is_cut)
		result = read_record(reader, &unused, err);
	if (result < 0)
		reader_free(reader);
	*opened = result < 0 ? NULL : reader;
	return result < 0 ? result : 0;
}

const struct recording *reader_recording(const struct reader *reader)
{
	return &reader->recording;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	records_release(&reader->records);
	offline_free(reader->offline);
	vec_free(&reader->recording.probes);
	vec_free(&reader->texts);
	vec_free(&reader->stacks);
	buffer_free(&reader->comm);
	edits_release(&reader->edits);
	arena_free(&reader->arena);
	free(reader);
}
