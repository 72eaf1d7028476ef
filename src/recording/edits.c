#include "recording/edits.h"

#include <sys/param.h>

#include "base/memory.h"
#include "bpf/stack.h"

#define WORD sizeof(uint64_t)

struct run {
	size_t from, size;
};

/* The whole words that the sample has in common with the earlier one from there on. */
static struct run common_run(const struct buffer *earlier, size_t from, const char *rest,
			     size_t rest_size)
{
	size_t most = from < earlier->length ? MIN(earlier->length - from, rest_size) : 0, size = 0;

	while (size + WORD <= most && !memcmp(earlier->data + from + size, rest + size, WORD))
		size += WORD;
	return (struct run){ from, size };
}

/* A sample's head lines up with the earlier one's start, and its stack with the end. */
static struct run longest_run(const struct buffer *earlier, const char *sample, size_t size,
			      size_t at)
{
	struct run by_start = common_run(earlier, at, sample + at, size - at), by_end;

	if (size == earlier->length)
		return by_start;
	by_end = common_run(earlier, at + earlier->length - size, sample + at, size - at);
	return by_end.size > by_start.size ? by_end : by_start;
}

void edits_write(struct edits *edits, uint32_t tid, const void *sample, size_t size,
		 struct buffer *body)
{
	struct buffer *earlier = &edits->slots[tid % SAMPLE_SLOTS];
	size_t written = 0, at = 0;

	buffer_add_uleb128(body, tid % SAMPLE_SLOTS);
	buffer_add_uleb128(body, size);
	while (written < size) {
		struct run run = { 0 };

		while (at < size && !(run = longest_run(earlier, sample, size, at)).size)
			at = MIN(at + WORD, size);
		buffer_add_uleb128(body, at - written);
		buffer_add(body, (const char *)sample + written, at - written);
		buffer_add_uleb128(body, run.size);
		buffer_add_uleb128(body, run.size ? run.from : 0);
		written = at += run.size;
	}
	earlier->length = 0;
	buffer_add(earlier, sample, size);
}

static void apply_edit(struct cursor *body, const struct buffer *earlier, size_t size,
		       struct buffer *sample)
{
	struct cursor fresh = cursor_slice(body, cursor_uleb128(body));
	size_t fresh_size = cursor_left(&fresh), copied = cursor_uleb128(body);
	size_t from = cursor_uleb128(body);

	if (body->failed || from > earlier->length || copied > earlier->length - from ||
	    fresh_size + copied > size - sample->length) {
		cursor_fail(body);
		return;
	}
	buffer_add(sample, fresh.at, fresh_size);
	if (copied)
		buffer_add(sample, earlier->data + from, copied);
}

const void *edits_read(struct edits *edits, struct cursor *body, size_t *size)
{
	uint64_t slot = cursor_uleb128(body);
	struct buffer sample = edits->spare, *earlier = &edits->slots[slot % SAMPLE_SLOTS];

	*size = cursor_uleb128(body);
	if (slot >= SAMPLE_SLOTS || *size > RAW_STACK_BYTES)
		cursor_fail(body);
	sample.length = 0;
	while (!body->failed && sample.length < *size)
		apply_edit(body, earlier, *size, &sample);
	edits->spare = *earlier;
	*earlier = sample;
	return buffer_text(earlier);
}

void edits_release(struct edits *edits)
{
	for (size_t slot = 0; slot < SAMPLE_SLOTS; slot++)
		buffer_free(&edits->slots[slot]);
	buffer_free(&edits->spare);
}
