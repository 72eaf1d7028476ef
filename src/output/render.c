#include "output/render.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/escape.h"

#define MAX_CACHED_STACK_BYTES (16 << 20)

void render_hex_byte(struct buffer *out, uint8_t byte)
{
	static const char digits[] = "0123456789abcdef";

	buffer_add(out, (char[]){ digits[byte >> 4], digits[byte & 15] }, 2);
}

double value_as_double(const struct value *value)
{
	union {
		uint64_t bits;
		double wide;
		float narrow;
	} number = { value->bits };

	switch (value->kind) {
	case VALUE_FLOAT32:
		return number.narrow;
	case VALUE_FLOAT64:
		return number.wide;
	case VALUE_SIGNED:
		return (double)(int64_t)value->bits;
	default:
		return (double)value->bits;
	}
}

/*
 * Most floats in a trace are of a size that 128 bits can work with exactly, and printf() takes a
 * microsecond. This tries more and more decimals, until no other float is as near to the text.
 */
static bool render_short_decimal(struct buffer *out, double size, bool is_narrow)
{
	int exponent, bits = is_narrow ? FLT_MANT_DIG : DBL_MANT_DIG;
	double fraction = frexp(size, &exponent);
	unsigned __int128 scaled = (uint64_t)ldexp(fraction, bits), scale = 1, one;

	if ((size && size < 1e-4) || size >= (is_narrow ? 1e7 : 1e15))
		return false;
	one = (unsigned __int128)1 << (bits - exponent);
	for (size_t decimals = 0;; decimals++, scale *= 10, scaled *= 10) {
		uint64_t digits = scaled >> (bits - exponent);
		unsigned __int128 rest = scaled & (one - 1);
		bool rounds_up = rest * 2 + digits % 2 > one;

		/* Below a power of two, floats lie twice as close. */
		if ((rounds_up ? (one - rest) * 2 : rest * (fraction == 0.5 ? 4 : 2)) >= scale)
			continue;
		digits += rounds_up;
		buffer_add_unsigned(out, scale > digits ? 0 : digits / (uint64_t)scale);
		buffer_add_byte(out, '.');
		buffer_add_digits(out, decimals ? digits : 0, decimals ?: 1);
		return true;
	}
}

static void render_long_decimal(struct buffer *out, double size, bool is_narrow)
{
	int digits = is_narrow ? FLT_DIG : DBL_DIG;
	char text[32];

	if (size < (is_narrow ? FLT_MIN : DBL_MIN))
		digits = 1;
	do
		snprintf(text, sizeof(text), "%.*g", digits++, size);
	while ((is_narrow ? strtof(text, NULL) : strtod(text, NULL)) != size);
	buffer_add_text(out, text);
	if (!strpbrk(text, ".e"))
		buffer_add_text(out, ".0");
}

void render_float(struct buffer *out, const struct value *value)
{
	double number = value_as_double(value);
	bool is_narrow = value->kind == VALUE_FLOAT32;

	if (isnan(number)) {
		buffer_add_text(out, "nan");
		return;
	}
	if (signbit(number))
		buffer_add_byte(out, '-');
	if (isinf(number))
		buffer_add_text(out, "inf");
	else if (!render_short_decimal(out, fabs(number), is_narrow))
		render_long_decimal(out, fabs(number), is_narrow);
}

static void render_address(struct buffer *out, uint64_t address)
{
	buffer_add_text(out, "0x");
	buffer_add_hex(out, address);
}

static void render_char(struct buffer *out, char byte)
{
	buffer_add_byte(out, '\'');
	if (byte == '\'' || byte == '\\')
		buffer_add_byte(out, '\\');
	escape_text(out, &byte, 1, ESCAPE_LINE);
	buffer_add_byte(out, '\'');
}

static void render_bytes(struct buffer *out, const struct value *value)
{
	buffer_add_byte(out, '[');
	for (size_t i = 0; i < value->length; i++) {
		if (i)
			buffer_add_byte(out, ' ');
		render_hex_byte(out, value->bytes[i]);
	}
	buffer_add_byte(out, ']');
}

void render_value(struct buffer *out, const struct value *value)
{
	switch (value->kind) {
	case VALUE_SIGNED:
		buffer_add_signed(out, (int64_t)value->bits);
		break;
	case VALUE_UNSIGNED:
		buffer_add_unsigned(out, value->bits);
		break;
	case VALUE_HEX:
		render_address(out, value->bits);
		break;
	case VALUE_CHAR:
		render_char(out, (char)value->bits);
		break;
	case VALUE_FLOAT32:
	case VALUE_FLOAT64:
		render_float(out, value);
		break;
	case VALUE_STRING:
		buffer_add_byte(out, '"');
		escape_text(out, value->bytes, value->length, ESCAPE_QUOTED);
		buffer_add_byte(out, '"');
		break;
	case VALUE_BYTES:
		render_bytes(out, value);
		break;
	case VALUE_SYMBOL:
		if (value->length)
			escape_text(out, value->bytes, value->length, ESCAPE_LINE);
		else
			render_address(out, value->bits);
		break;
	case VALUE_NULL:
		buffer_add_text(out, "NULL");
		break;
	case VALUE_ERROR:
		buffer_add_text(out, value->length ? "<unreadable: " : "<unreadable");
		escape_text(out, value->bytes, value->length, ESCAPE_LINE);
		buffer_add_byte(out, '>');
		break;
	}
	if (value->is_truncated)
		buffer_add_text(out, "...");
}

static bool starts_with(const struct value *value, const char *prefix)
{
	return value->length >= strlen(prefix) && !memcmp(value->bytes, prefix, strlen(prefix));
}

void render_label(struct buffer *out, const struct value *value)
{
	if (value->kind != VALUE_STRING || value->is_truncated || !value->length ||
	    starts_with(value, "\"") || starts_with(value, "<unreadable") ||
	    (value->length == strlen("NULL") && starts_with(value, "NULL")))
		render_value(out, value);
	else
		escape_text(out, value->bytes, value->length, ESCAPE_LINE);
}

void render_duration(struct buffer *out, uint64_t ns)
{
	static const char *const units[] = { "us", "ms", "s" };
	uint64_t step = 10, digits; /* the worth of the last digit */
	size_t scale = 0, decimals;

	if (ns < 1000) {
		buffer_add_unsigned(out, ns);
		buffer_add_text(out, "ns");
		return;
	}
	while ((digits = ns / step + (ns % step >= step / 2)) >= 1000 && step < SECOND_NS) {
		step *= 10;
		scale++;
	}
	decimals = 2 - scale % 3;
	buffer_add_unsigned(out, decimals == 2 ? digits / 100 : decimals ? digits / 10 : digits);
	if (decimals)
		buffer_add_byte(out, '.');
	buffer_add_digits(out, digits, decimals);
	buffer_add_text(out, units[scale / 3]);
}

void render_frame_name(struct buffer *out, const struct frame *frame)
{
	if (frame->function && *frame->function) {
		escape_line(out, frame->function);
		if (frame->is_python && frame->file) {
			buffer_add_text(out, " (");
			escape_line(out, basename(frame->file));
			buffer_add_byte(out, ')');
		}
		return;
	}
	if (frame->file) {
		escape_line(out, basename(frame->file));
		buffer_add_byte(out, '+');
	}
	render_address(out, frame->offset);
}

void render_callers(struct buffer *out, const struct stack *stack, size_t limit)
{
	for (size_t i = 0; i < stack->frame_count; i++) {
		if (i)
			buffer_add_text(out, " < ");
		if (i == limit) {
			buffer_add_text(out, "...");
			break;
		}
		render_frame_name(out, &stack->frames[i]);
	}
}

bool stack_is_complete(const struct stack *stack)
{
	return !strcmp(stack->end, STACK_END_COMPLETE);
}

void text_cache_grow(struct text_cache *cache, size_t index)
{
	while (cache->texts.count <= index)
		vec_push(&cache->texts, { 0 });
}

void text_cache_add_stack(struct text_cache *cache, struct buffer *out, const struct stack *stack,
			  void (*render)(struct buffer *out, const struct stack *stack))
{
	struct buffer *text = text_cache_at(cache, stack->index);

	if (!text->length && cache->stack_bytes < MAX_CACHED_STACK_BYTES) {
		render(text, stack);
		cache->stack_bytes += text->capacity;
	}
	if (text->length)
		buffer_add_buffer(out, text);
	else
		render(out, stack);
}

void text_cache_free(struct text_cache *cache)
{
	vec_for_each(text, &cache->texts)
		buffer_free(text);
	vec_free(&cache->texts);
}

bool thread_text_is_stale(struct thread_text *thread, const struct event *event)
{
	const struct value *comm = &event->comm;

	if (thread->tid == event->tid && thread->pid == event->pid && comm->length &&
	    comm->kind == VALUE_STRING && thread->comm.length == comm->length &&
	    !memcmp(thread->comm.data, comm->bytes, comm->length))
		return false;
	thread->pid = event->pid;
	thread->tid = event->tid;
	thread->text.length = thread->comm.length = 0;
	if (comm->kind == VALUE_STRING)
		buffer_add(&thread->comm, comm->bytes, comm->length);
	return true;
}

void thread_text_free(struct thread_text *thread)
{
	buffer_free(&thread->comm);
	buffer_free(&thread->text);
}
