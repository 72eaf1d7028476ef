#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/escape.h"

#define ELLIPSIS "[...]"

int error_set(struct error *err, int code, const char *format, ...)
{
	const int half = sizeof(err->message) / 2 - sizeof(ELLIPSIS);
	struct buffer text = { 0 };
	int kept_errno = errno;
	va_list args;

	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);
	/* What is too long is a quotation; the cause and the remedy stand around it. */
	if (text.length < sizeof(err->message))
		snprintf(err->message, sizeof(err->message), "%s", buffer_text(&text));
	else
		snprintf(err->message, sizeof(err->message), "%.*s" ELLIPSIS "%s", half, text.data,
			 buffer_text(&text) + text.length - half);
	buffer_free(&text);
	errno = kept_errno;
	return -code;
}

const char *error_remedy(int code)
{
	switch (code) {
	case EMFILE:
		return "; raise the limit on open files (ulimit -n)";
	case ENFILE:
		return "; raise the machine's limit on open files (sysctl fs.file-max)";
	case ENOMEM:
		return "; raise the memory limit, or ask for smaller maps and buffers";
	default:
		return "";
	}
}

int error_from_errno(struct error *err, const char *format, ...)
{
	int code = errno ? errno : EIO;
	struct error what;
	va_list args;

	va_start(args, format);
	vsnprintf(what.message, sizeof(what.message), format, args);
	va_end(args);
	return error_set(err, code, "%s: %s%s", what.message, strerror(code), error_remedy(code));
}

void notice(const char *format, ...)
{
	struct buffer raw = { 0 }, line = { 0 };
	va_list args;

	va_start(args, format);
	buffer_vprintf(&raw, format, args);
	va_end(args);
	buffer_add_text(&line, "sdtrace: ");
	escape_text(&line, raw.data, raw.length, ESCAPE_KEEP_LAYOUT);
	buffer_add_byte(&line, '\n');
	fwrite(line.data, 1, line.length, stderr);
	buffer_free(&raw);
	buffer_free(&line);
}
