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

/* A JSON string with its quotes. Each invalid byte becomes U+FFFD. */
void escape_json(struct buffer *out, const char *bytes, size_t length);

static inline void escape_json_text(struct buffer *out, const char *text)
{
	escape_json(out, text, strlen(text));
}
