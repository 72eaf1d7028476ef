/*
 * The tracefs backend's decoder. The input is a header, and then perf records. The header can move
 * one field of one event, as another kernel's `format` file might.
 */
#include "tests/unit/fake_tracefs.h"

struct header {
	uint16_t string_limit, offset;
	uint8_t format, field, unused[2];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void move_field(struct fake_tracefs *fake, const struct header *header)
{
	size_t number = header->format % fake->formats.all.count;
	struct buffer text = { 0 }, moved = { 0 };
	const char *at;

	fake_tracefs_describe(fake, number, &text);
	at = buffer_text(&text);
	for (int i = 0; at && i < header->field; i++)
		at = strstr(at + 1, "offset:");
	if (at && header->field) {
		buffer_printf(&moved, "%.*soffset:%u%s", (int)(at - text.data), text.data,
			      header->offset, strchr(at, ';'));
		if (!formats_parse(&fake->formats.all.items[number], &moved))
			abort();
	}
	buffer_free(&moved);
	buffer_free(&text);
}

static void check_event(const struct event *event, const struct site *site, uint32_t string_limit)
{
	struct buffer copy = { 0 };

	buffer_add(&copy, event->comm.bytes, event->comm.length);
	for (size_t i = 0; i < site->argument_count; i++) {
		const struct value *value = &event->values[i];

		if (value_has_bytes(value))
			buffer_add(&copy, value->bytes, value->length);
		if (value->kind != VALUE_ERROR && value->length > string_limit)
			abort();
	}
	buffer_free(&copy);
}

/* Each record gets memory of its own, so that a read past its end is seen. */
static void decode_all(struct fake_tracefs *fake, const uint8_t *data, size_t size)
{
	struct perf_event_header header;

	for (; size >= sizeof(header); data += header.size, size -= header.size) {
		const struct site *site;
		struct event event;
		void *record;

		memcpy(&header, data, sizeof(header));
		if (header.size < sizeof(header) || header.size > size)
			return;
		record = memcpy(xcalloc(1, header.size), data, header.size);
		if (decoder_take(&fake->decoder, record, header.misc >> 15, &event, &site) && site)
			check_event(&event, site, fake->formats.string_limit);
		free(record);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fake_tracefs *fake;
	struct header header;

	if (size < sizeof(header))
		return 0;
	memcpy(&header, data, sizeof(header));
	fake = fake_tracefs_new(header.string_limit ?: 1);
	move_field(fake, &header);
	decode_all(fake, data + sizeof(header), size - sizeof(header));
	fake_tracefs_free(fake);
	return 0;
}
