/* Fills in a parsed format. This runs for every line that a script prints. */
#pragma once

#include "runtime/value.h"
#include "script/format.h"

/*
 * Appends one converted value; with `escapes`, control characters become text. Returns false if
 * the conversion has no length modifier and the integer needed more than its 32 bits.
 */
bool printf_convert(struct printer *printer, const struct conversion *conversion,
		    struct datum value, bool escapes, struct buffer *out);

/* The same for a whole format. Bit N of `escaped` is for field N. */
bool printf_format(struct printer *printer, const struct format *format, const struct datum *fields,
		   uint64_t escaped, struct buffer *out);
