/* Values, frames and times as text, for all formats. What comes out is escaped, on one line. */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/memory.h"
#include "output/event.h"

/* For a person: "text", "cut"..., NULL, <unreadable: why>, 'c', 0x1f, [de ad]. */
void render_value(struct buffer *out, const struct value *value);

/* The same, but a whole string that cannot be mistaken for anything else has no quotes. */
void render_label(struct buffer *out, const struct value *value);

/* A VALUE_FLOAT32 or VALUE_FLOAT64: the shortest text that reads back the same; nan, inf. */
void render_float(struct buffer *out, const struct value *value);
/* Any number, roughly. */
double value_as_double(const struct value *value);

void render_hex_byte(struct buffer *out, uint8_t byte);

/* Three significant digits and a unit: 870ns, 1.25ms, 12.0s. */
void render_duration(struct buffer *out, uint64_t ns);

/* What tells a frame from others in a profile: its function, or else its file and offset. */
void render_frame_name(struct buffer *out, const struct frame *frame);

/* "leaf < caller < ...", of at most `limit` frames. */
void render_callers(struct buffer *out, const struct stack *stack, size_t limit);

bool stack_is_complete(const struct stack *stack);

/* Text that is made once for each shape or stack. Zeroed is empty. */
struct text_cache {
	VEC(struct buffer) texts;
	size_t stack_bytes;
};

void text_cache_grow(struct text_cache *cache, size_t index);
void text_cache_free(struct text_cache *cache);

/* Empty until the caller fills it. Valid until the next call. */
static inline struct buffer *text_cache_at(struct text_cache *cache, size_t index)
{
	if (index >= cache->texts.count)
		text_cache_grow(cache, index);
	return &cache->texts.items[index];
}

/* Appends the text that `render` makes of a stack, which is kept while the cache has room. */
void text_cache_add_stack(struct text_cache *cache, struct buffer *out, const struct stack *stack,
			  void (*render)(struct buffer *out, const struct stack *stack));

/* Appends one of several cached C strings, and returns the next. */
static inline const char *render_part(struct buffer *out, const char *part)
{
	size_t length = strlen(part);

	buffer_add(out, part, length);
	return part + length + 1;
}

/* The text for the thread of the last event. */
struct thread_text {
	uint32_t pid, tid;
	struct buffer comm, text;
};

/* Whether `text` has been emptied, as the event is of another thread than the last. */
bool thread_text_is_stale(struct thread_text *thread, const struct event *event);
void thread_text_free(struct thread_text *thread);

static inline void buffer_add_buffer(struct buffer *out, const struct buffer *text)
{
	buffer_add(out, text->data, text->length);
}
