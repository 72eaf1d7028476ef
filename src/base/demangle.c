#include "base/demangle.h"

#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/buffer.h"

/* Back references let a short symbol stand for gigabytes of text. */
#define LONGEST_NAME 16384

struct spelling {
	struct buffer text;
	jmp_buf too_long;
};

static void append(const char *text, size_t length, void *context)
{
	struct spelling *spelling = context;

	if (spelling->text.length + length > LONGEST_NAME)
		longjmp(spelling->too_long, 1);
	buffer_add(&spelling->text, text, length);
}

/* The callback interfaces keep their state on the stack, so they can be left by a jump. */
static bool spell(const char *symbol, int options, struct spelling *spelling)
{
	if (setjmp(spelling->too_long))
		return false;
	/* Rust's older scheme is valid C++ too, so it goes first. */
	if (rust_demangle_callback(symbol, options, append, spelling))
		return true;
	spelling->text.length = 0;
	return cplus_demangle_v3_callback(symbol, options, append, spelling);
}

char *demangle(const char *symbol, bool with_parameters)
{
	struct spelling spelling;

	if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
		return NULL;
	spelling.text = (struct buffer){ 0 };
	if (!spell(symbol, DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0), &spelling)) {
		buffer_free(&spelling.text);
		return NULL;
	}
	buffer_add_byte(&spelling.text, '\0');
	return spelling.text.data;
}
