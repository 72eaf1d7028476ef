/* Places in script text, and the messages that point at them. */
#include <errno.h>
#include <sys/param.h>

#include "base/similar.h"
#include "script/front.h"

#define MAX_WARNINGS 100
/* A longer line is shown around the span only. */
#define SHOWN_BEFORE 120
#define SHOWN_AFTER 160

const struct source *source_new(struct arena *arena, const char *name, const char *text,
				size_t length)
{
	struct source *source = arena_new(arena, struct source);

	if (length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3)) {
		text += 3;
		length -= 3;
	}
	source->name = arena_strdup(arena, name);
	source->text = arena_copy(arena, text, length);
	source->length = length;
	return source;
}

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

void span_position(struct span span, uint32_t *line, uint32_t *column)
{
	*line = *column = 1;
	for (uint32_t i = 0; i < span.start; i++) {
		if (span.source->text[i] == '\n') {
			++*line;
			*column = 1;
		} else if (!continues_character(span.source->text[i])) {
			++*column;
		}
	}
}

static void underline(struct span span, struct buffer *out)
{
	const char *text = span.source->text;
	size_t first = span.start, last = span.start;

	while (first && text[first - 1] != '\n' &&
	       (span.start - first < SHOWN_BEFORE || continues_character(text[first])) &&
	       span.start - first < SHOWN_BEFORE + 4)
		first--;
	while (last < span.source->length && text[last] != '\n' && text[last] != '\r' &&
	       last - span.start < SHOWN_AFTER)
		last++;

	buffer_add_byte(out, '\n');
	for (size_t i = first; i < last; i++)
		buffer_add(out, text[i] ? &text[i] : " ", 1);
	buffer_add_byte(out, '\n');
	for (size_t i = first; i < span.start; i++) {
		if (!continues_character(text[i]))
			buffer_add_byte(out, text[i] == '\t' ? '\t' : ' ');
	}
	buffer_add_byte(out, '~');
	for (size_t i = span.start + 1; i < MIN(span.end, last); i++) {
		if (!continues_character(text[i]))
			buffer_add_byte(out, '~');
	}
}

void span_describe(struct span span, bool underlined, struct buffer *out)
{
	uint32_t line, column;

	span_position(span, &line, &column);
	buffer_printf(out, "%s:%u:%u", span.source->name, line, column);
	if (underlined)
		underline(span, out);
}

int span_verror(struct span span, struct error *err, const char *format, va_list args)
{
	struct buffer text = { 0 };

	if (span.source) {
		span_describe(span, false, &text);
		buffer_add_text(&text, ": ");
	}
	buffer_vprintf(&text, format, args);
	if (span.source)
		underline(span, &text);
	error_set(err, EINVAL, "%s", buffer_text(&text));
	buffer_free(&text);
	return -EINVAL;
}

int span_error(struct span span, struct error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	span_verror(span, err, format, args);
	va_end(args);
	return -EINVAL;
}

void front_warn(struct script_front *front, struct span span, const char *message)
{
	struct table_entry *entry;
	struct error text;

	if (front->warnings.entries.count == MAX_WARNINGS)
		return;
	entry = table_intern(&front->warnings, &span, sizeof(span));
	if (entry->value)
		return;
	span_error(span, &text, "warning: %s", message);
	entry->value = arena_strdup(&front->arena, text.message);
}

const char *script_next_warning(struct script *script)
{
	struct script_front *front = script->front;

	if (front->warnings_taken == front->warnings.entries.count)
		return NULL;
	return front->warnings.entries.items[front->warnings_taken++].value;
}

static bool differs_by_a_swap(const char *a, const char *b)
{
	for (; *a && *a == *b; a++)
		b++;
	return a[0] && b[0] && a[0] == b[1] && a[1] == b[0] && !strcmp(a + 2, b + 2);
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
	size_t distance = differs_by_a_swap(suggestion->wanted, name)
				  ? 0
				  : edit_distance(suggestion->wanted, name);

	if (distance > (strlen(suggestion->wanted) + 1) / 3 || !strcmp(name, suggestion->wanted))
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = name;
		suggestion->distance = distance;
	}
}

void suggestion_offer_keys(struct suggestion *suggestion, const struct table *table)
{
	table_for_each(entry, table) {
		if (entry->value)
			suggestion_offer(suggestion, entry->key);
	}
}

const char *suggestion_text(const struct suggestion *suggestion, struct arena *arena)
{
	return suggestion->best ? arena_printf(arena, "; did you mean %s?", suggestion->best) : "";
}
