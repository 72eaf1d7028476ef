#include "base/escape.h"

#include <stdbool.h>
#include <unistr.h>

#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\';
}

static bool is_plain_word(uint64_t word)
{
	uint64_t quote = word ^ EACH_BYTE('"'), backslash = word ^ EACH_BYTE('\\');
	uint64_t flagged = word | (word + EACH_BYTE(1)) | (word - EACH_BYTE(' ')) |
			   (quote - EACH_BYTE(1)) | (backslash - EACH_BYTE(1));

	return !(flagged & EACH_BYTE(0x80));
}

/* Copies the leading ASCII that no style escapes, and returns its length. */
static size_t copy_plain(struct buffer *out, const char *bytes, size_t length)
{
	size_t count = 0;

	for (uint64_t word; count + sizeof(word) <= length; count += sizeof(word)) {
		memcpy(&word, bytes + count, sizeof(word));
		if (!is_plain_word(word))
			break;
	}
	while (count < length && is_plain(bytes[count]))
		count++;
	buffer_add(out, bytes, count);
	return count;
}

/* What a terminal acts on instead of showing, reordering of the line included. */
static bool is_control(ucs4_t point)
{
	return point < ' ' || (point >= 0x7f && point <= 0x9f) ||
	       (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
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

void escape_text(struct buffer *out, const char *bytes, size_t length, enum escape_style style)
{
	for (size_t at = 0;
	     at < length && (at += copy_plain(out, bytes + at, length - at)) < length;) {
		ucs4_t point;
		int size = u8_mbtoucr(&point, (const uint8_t *)bytes + at, length - at);

		if (passes(bytes[at], style)) {
			buffer_add_byte(out, bytes[at++]);
		} else if (short_escape(bytes[at])) {
			buffer_add_text(out, short_escape(bytes[at++]));
		} else if (size < 0 || is_control(point)) {
			buffer_add_text(out, (uint8_t)bytes[at] < 0x10 ? "\\x0" : "\\x");
			buffer_add_hex(out, (uint8_t)bytes[at++]);
		} else {
			buffer_add(out, bytes + at, size);
			at += size;
		}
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
			buffer_add_text(out, short_escape(bytes[at]));
		else if (size < 0)
			buffer_add_text(out, "\\ufffd");
		else if (is_control(point))
			buffer_printf(out, "\\u%04x", point);
		else
			buffer_add(out, bytes + at, size);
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
