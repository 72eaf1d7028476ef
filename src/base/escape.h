/* Traced bytes become text here, and nowhere else. */
#pragma once

#include <stddef.h>

#include "base/buffer.h"

enum escape_style {
	ESCAPE_LINE,	    /* stays on one line */
	ESCAPE_QUOTED,	    /* the same, and escapes " and \ for use between quotes */
	ESCAPE_KEEP_LAYOUT, /* newline and tab pass */
};

/* Keeps printable UTF-8. Controls (C0, C1, bidi) and invalid bytes become \n, \t or \xNN. */
void escape_text(struct buffer *out, const char *bytes, size_t length, enum escape_style style);

static inline void escape_line(struct buffer *out, const char *text)
{
	escape_text(out, text, strlen(text), ESCAPE_LINE);
}

/* A JSON string with its quotes. Each invalid byte becomes U+FFFD. */
void escape_json(struct buffer *out, const char *bytes, size_t length);

static inline void escape_json_text(struct buffer *out, const char *text)
{
	escape_json(out, text, strlen(text));
}

/* Adds `key` as it is, punctuation included, and then the text as a JSON string, or null. */
void escape_json_member(struct buffer *out, const char *key, const char *text);
