#include "output/json.h"

#include <math.h>

#include "base/escape.h"
#include "output/format.h"
#include "output/render.h"

struct json {
	struct thread_text thread;
	struct text_cache stacks;
	/* By shape: for each value, and for the end, the text before it and a NUL. */
	struct text_cache shapes;
};

static void add_float(struct buffer *out, const struct value *value)
{
	double number = value_as_double(value);

	if (isnan(number))
		buffer_add_text(out, "\"NaN\"");
	else if (isinf(number))
		buffer_add_text(out, number < 0 ? "\"-Infinity\"" : "\"Infinity\"");
	else
		render_float(out, value);
}

/* A byte above 127 is no UTF-8, so it stands for the code point of its number. */
static void add_char(struct buffer *out, uint8_t byte)
{
	if (byte < 0x80) {
		escape_json(out, (const char *)&byte, 1);
		return;
	}
	buffer_add_text(out, "\"\\u00");
	render_hex_byte(out, byte);
	buffer_add_byte(out, '"');
}

void json_value(struct buffer *out, const struct value *value)
{
	switch (value->kind) {
	case VALUE_SIGNED:
		buffer_add_signed(out, (int64_t)value->bits);
		break;
	case VALUE_UNSIGNED:
	case VALUE_HEX:
		buffer_add_unsigned(out, value->bits);
		break;
	case VALUE_CHAR:
		add_char(out, value->bits);
		break;
	case VALUE_FLOAT32:
	case VALUE_FLOAT64:
		add_float(out, value);
		break;
	case VALUE_SYMBOL:
		if (!value->length) {
			buffer_add_text(out, "\"0x");
			buffer_add_hex(out, value->bits);
			buffer_add_byte(out, '"');
			break;
		}
		/* fall through */
	case VALUE_STRING:
		escape_json(out, value->bytes, value->length);
		break;
	case VALUE_BYTES:
		buffer_add_byte(out, '"');
		for (size_t i = 0; i < value->length; i++)
			render_hex_byte(out, value->bytes[i]);
		buffer_add_byte(out, '"');
		break;
	case VALUE_NULL:
	case VALUE_ERROR:
		buffer_add_text(out, "null");
		break;
	}
}

static void add_name(struct buffer *out, const char *name)
{
	escape_json_text(out, name);
	buffer_add_byte(out, ':');
}

void json_marks(struct buffer *out, const char *const *names, const struct value *values,
		size_t count)
{
	size_t errors = 0, cut = 0;

	for (size_t i = 0; i < count; i++) {
		if (values[i].kind != VALUE_ERROR)
			continue;
		buffer_add_text(out, errors++ ? "," : ",\"errors\":{");
		add_name(out, names[i]);
		escape_json(out, values[i].bytes, values[i].length);
	}
	if (errors)
		buffer_add_byte(out, '}');
	for (size_t i = 0; i < count; i++) {
		if (!values[i].is_truncated)
			continue;
		buffer_add_text(out, cut++ ? "," : ",\"truncated\":[");
		escape_json_text(out, names[i]);
	}
	if (cut)
		buffer_add_byte(out, ']');
}

static inline void add_number(struct buffer *out, const char *before, uint64_t number)
{
	buffer_add_text(out, before);
	buffer_add_unsigned(out, number);
}

static void add_string(struct buffer *out, const char *before, const char *text)
{
	buffer_add_text(out, before);
	if (text)
		escape_json_text(out, text);
	else
		buffer_add_text(out, "null");
}

static void add_frame(struct buffer *out, const struct frame *frame)
{
	add_string(out, "{\"function\":", frame->function);
	add_string(out, ",\"file\":", frame->file);
	if (frame->is_python)
		buffer_add_text(out, ",\"language\":\"python\"");
	else
		add_number(out, ",\"offset\":", frame->offset);
	if (frame->source)
		add_string(out, ",\"source\":", frame->source);
	if (frame->source || frame->is_python)
		add_number(out, ",\"line\":", frame->line);
	buffer_add_text(out, frame->is_inlined ? ",\"inlined\":true}" : "}");
}

static void add_stack(struct buffer *out, const struct stack *stack)
{
	buffer_add_text(out, "\"stack\":[");
	for (size_t i = 0; i < stack->frame_count; i++) {
		if (i)
			buffer_add_byte(out, ',');
		add_frame(out, &stack->frames[i]);
	}
	add_string(out, "],\"stack_end\":", stack->end);
}

static void describe_shape(struct buffer *out, const struct event_shape *shape)
{
	size_t arguments = shape->value_count - shape->has_retval;

	add_string(out, ",\"probe\":", shape->probe);
	buffer_add_text(out, ",\"args\":{");
	for (size_t i = 0; i < arguments; i++) {
		if (i)
			buffer_add_byte(out, ',');
		add_name(out, shape->names[i]);
		buffer_add_byte(out, '\0');
	}
	buffer_add_byte(out, '}');
	if (shape->has_retval)
		buffer_add(out, ",\"retval\":", sizeof(",\"retval\":"));
	buffer_add_byte(out, '\0');
}

static void json_event(struct output *output, const struct event *event)
{
	struct json *json = output->state;
	const struct event_shape *shape = event->shape;
	struct buffer *out = output->out, *parts = text_cache_at(&json->shapes, shape->index);
	const char *part;

	if (!parts->length)
		describe_shape(parts, shape);
	if (thread_text_is_stale(&json->thread, event)) {
		add_number(&json->thread.text, ",\"pid\":", event->pid);
		add_number(&json->thread.text, ",\"tid\":", event->tid);
		buffer_add_text(&json->thread.text, ",\"comm\":");
		json_value(&json->thread.text, &event->comm);
	}
	add_number(out, "{\"type\":\"event\",\"time_ns\":", event->time_ns);
	buffer_add_buffer(out, &json->thread.text);
	part = parts->data;
	for (size_t i = 0; i < shape->value_count; i++) {
		part = render_part(out, part);
		json_value(out, &event->values[i]);
	}
	render_part(out, part);
	if (event->is_span)
		add_number(out, ",\"duration_ns\":", event->duration_ns);
	json_marks(out, shape->names, event->values, shape->value_count);
	if (event->stack) {
		buffer_add_byte(out, ',');
		text_cache_add_stack(&json->stacks, out, event->stack, add_stack);
	}
	buffer_add_text(out, "}\n");
}

static void add_buckets(struct buffer *out, const struct aggregate_row *row)
{
	buffer_add_text(out, ",\"buckets\":[");
	for (size_t i = 0; i < row->bucket_count; i++) {
		const struct bucket *bucket = &row->buckets[i];

		if (i)
			buffer_add_byte(out, ',');
		if (bucket->is_negative) {
			buffer_add_text(out, "{\"min\":-9223372036854775808,\"max\":-1");
		} else {
			add_number(out, "{\"min\":", bucket->min);
			add_number(out, ",\"max\":", bucket->max);
		}
		add_number(out, ",\"count\":", bucket->count);
		buffer_add_byte(out, '}');
	}
	buffer_add_byte(out, ']');
}

static void add_row(struct buffer *out, const struct aggregate *aggregate,
		    const struct aggregate_row *row)
{
	buffer_add_text(out, "{\"type\":\"aggregate\",\"key\":{");
	for (size_t i = 0; i < aggregate->key_count; i++) {
		if (i)
			buffer_add_byte(out, ',');
		add_name(out, aggregate->key_names[i]);
		json_value(out, &row->keys[i]);
	}
	if (row->stack) {
		if (aggregate->key_count)
			buffer_add_byte(out, ',');
		add_stack(out, row->stack);
	}
	add_number(out, "},\"count\":", row->count);
	if (aggregate->sum_text || aggregate->is_latency) {
		buffer_add_text(out, ",\"sum\":");
		json_value(out, &row->sum);
	}
	if (aggregate->is_latency) {
		add_number(out, ",\"unit\":\"ns\",\"p50\":", row->p50);
		add_number(out, ",\"p90\":", row->p90);
		add_number(out, ",\"p99\":", row->p99);
		add_number(out, ",\"max\":", row->max);
	}
	if (aggregate->hist_text || aggregate->is_latency)
		add_buckets(out, row);
	json_marks(out, aggregate->key_names, row->keys, aggregate->key_count);
}

static void json_aggregate(struct output *output, const struct aggregate *aggregate)
{
	struct buffer *out = output->out;

	for (size_t i = 0; i < aggregate->row_count; i++) {
		add_row(out, aggregate, &aggregate->rows[i]);
		if (output->options.has_interval) {
			add_number(out, ",\"time_ns\":", aggregate->time_ns);
			buffer_add_text(out, ",\"final\":");
			buffer_add_text(out, aggregate->is_final ? "true" : "false");
		}
		buffer_add_text(out, "}\n");
		output_commit(output);
	}
}

static void json_attached(struct output *output, size_t sites)
{
	add_number(output->out, "{\"type\":\"attached\",\"sites\":", sites);
	buffer_add_text(output->out, "}\n");
}

static void json_summary(struct buffer *out, const struct summary *summary)
{
	add_number(out, "{\"type\":\"summary\",\"hits\":", summary->hits);
	add_number(out, ",\"printed\":", summary->printed);
	add_number(out, ",\"filtered\":", summary->filtered);
	add_number(out, ",\"lost\":", summary->lost);
	if (summary->has_pairs) {
		add_number(out, ",\"unmatched_starts\":", summary->unmatched_starts);
		add_number(out, ",\"unmatched_ends\":", summary->unmatched_ends);
	}
	buffer_add_text(out, summary->is_cut ? ",\"cut\":true}\n" : "}\n");
}

static void json_free(void *state)
{
	struct json *json = state;

	thread_text_free(&json->thread);
	text_cache_free(&json->stacks);
	text_cache_free(&json->shapes);
}

const struct output_format json_format = {
	.name = "json",
	.state_size = sizeof(struct json),
	.shows_intervals = true,
	.attached = json_attached,
	.summary = json_summary,
	.event = json_event,
	.aggregate = json_aggregate,
	.free = json_free,
};
