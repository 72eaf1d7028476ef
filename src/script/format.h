/* The formats of printf(), errorf(), warnf(), fail(), system() and cat(), parsed once. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "script/type.h"

#define MAX_FORMAT_WIDTH 65536

#define CONVERSION_FLAG_CHARACTERS "-+ #0" /* in the order of the flags */

enum conversion_flag {
	CONVERSION_LEFT = 1,	  /* - */
	CONVERSION_PLUS = 2,	  /* + */
	CONVERSION_SPACE = 4,	  /* a space */
	CONVERSION_ALTERNATE = 8, /* # */
	CONVERSION_ZEROES = 16,	  /* 0 */
};

/* A conversion, and the text that comes before it. */
struct conversion {
	const char *text; /* with %% reduced to % */
	uint32_t text_length;
	char letter;  /* one of diuoxXcpsrfFeEgGaA; 0 after the last conversion */
	char variant; /* of %r: x, h or 0 */
	uint8_t flags;
	uint8_t size; /* the bytes that a length modifier asks for, or 0 */
	uint32_t width;
	int32_t precision; /* or -1 */
};

struct format {
	/* One for each argument, and one more for the text that ends the format. */
	const struct conversion *conversions;
	size_t argument_count;
};

/* The text has had its backslash escapes undone. A % that starts no conversion is plain text. */
int format_parse(const char *text, size_t length, struct arena *arena, const struct format **format,
		 struct error *err);

int format_check_count(const struct format *format, size_t argument_count, struct error *err);

/* Arguments need no conversion: each type that passes is printed as it is. */
int format_check_argument(const struct format *format, size_t index, const struct type *type,
			  struct error *err);
