#include "base/escape.h"

#include <stdbool.h>
#include <unistr.h>

#define BLOCK_SIZE 16

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

/* How many bytes at a block's start are is_plain(). Both machines are little-endian. */
static inline size_t plain_in_block(const char *bytes)
{
	int8_t block __attribute__((vector_size(BLOCK_SIZE)));
	uint64_t halves[2];

	memcpy(&block, bytes, sizeof(block));
	block = (block < ' ') | (block == 0x7f) | (block == '"') | (block == '\\');
	memcpy(halves, &block, sizeof(halves));
	if (!(halves[0] | halves[1]))
		return BLOCK_SIZE;
	return (halves[0] ? __builtin_ctzll(halves[0]) : 64 + __builtin_ctzll(halves[1])) / 8;
}

static size_t skip_plain_ascii(const char *bytes, size_t at, size_t length)
{
	for (; at + BLOCK_SIZE <= length; at += BLOCK_SIZE) {
		size_t count = plain_in_block(bytes + at);

		if (count < BLOCK_SIZE)
			return at + count;
	}
	if (length >= BLOCK_SIZE && plain_in_block(bytes + length - BLOCK_SIZE) == BLOCK_SIZE)
		return length;
	while (at < length && is_plain(bytes[at]))
		at++;
	return at;
}

/* What a terminal acts on instead of showing, reordering of the line included. */
static bool is_control(ucs4_t point)
{
	return point < ' ' || (point >= 0x7f && point <= 0x9f) ||
	       (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

/* Copies the leading text that no style escapes, and returns its length. */
static size_t copy_plain(struct buffer *out, const char *bytes, size_t length)
{
	size_t at = skip_plain_ascii(bytes, 0, length);

	while (at < length && (uint8_t)bytes[at] >= 0x80) {
		ucs4_t point;
		int size = u8_mbtoucr(&point, (const uint8_t *)bytes + at, length - at);

		if (size < 0 || is_control(point))
			break;
		at += size;
		if (at < length && (uint8_t)bytes[at] < 0x80)
			at = skip_plain_ascii(bytes, at, length);
	}
	buffer_add(out, bytes, at);
	return at;
}

static const char *short_escape(uint8_t byte)
{
	switch (byte) {
	case '\n':
		return "\\n";
	case '\t':
		return "\\t";
	case '\r':
		return "\\r";
	case '"':
		return "\\\"";
	case '\\':
		return "\\\\";
	default:
		return NULL;
	}
}

static bool passes(char byte, enum escape_style style)
{
	if (byte == '"' || byte == '\\')
		return style != ESCAPE_QUOTED;
	return style == ESCAPE_KEEP_LAYOUT && (byte == '\n' || byte == '\t');
}

static void add_code(struct buffer *out, const char *prefix, uint32_t code, int digits)
{
	buffer_add_text(out, prefix);
	while (digits--)
		buffer_add_byte(out, "0123456789abcdef"[code >> digits * 4 & 15]);
}

void escape_text(struct buffer *out, const char *bytes, size_t length, enum escape_style style)
{
	for (size_t at = 0;
	     at < length && (at += copy_plain(out, bytes + at, length - at)) < length; at++) {
		if (passes(bytes[at], style))
			buffer_add_byte(out, bytes[at]);
		else if (short_escape(bytes[at]))
			buffer_add(out, short_escape(bytes[at]), 2);
		else
			add_code(out, "\\x", (uint8_t)bytes[at], 2);
	}
}

void escape_json(struct buffer *out, const char *bytes, size_t length)
{
	buffer_add_byte(out, '"');
	for (size_t at = 0;
	     at < length && (at += copy_plain(out, bytes + at, length - at)) < length;) {
		ucs4_t point;
		int size = u8_mbtoucr(&point, (const uint8_t *)bytes + at, length - at);

		if (short_escape(bytes[at]))
			buffer_add(out, short_escape(bytes[at]), 2);
		else
			add_code(out, "\\u", size < 0 ? 0xfffd : point, 4);
		at += size < 0 ? 1 : size;
	}
	buffer_add_byte(out, '"');
}

void escape_json_member(struct buffer *out, const char *key, const char *text)
{
	buffer_add_text(out, key);
	if (text)
		escape_json_text(out, text);
	else
		buffer_add_text(out, "null");
}
