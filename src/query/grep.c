#include "query/grep.h"

#include <errno.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/memory.h"

struct grep {
	pcre2_code *code;
	pcre2_match_data *match;
};

static int word_failure(struct error *err, const char *what, int code)
{
	PCRE2_UCHAR reason[256];

	pcre2_get_error_message(code, reason, sizeof(reason));
	return error_set(err, EINVAL, "--grep: %s: %s; see pcre2pattern(3)", what, reason);
}

int grep_new(const char *pattern, struct grep **grep, struct error *err)
{
	/* Traced strings are UTF-8 only as a rule. */
	uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF;
	PCRE2_SIZE position;
	int reason;
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options,
					 &reason, &position, NULL);

	*grep = NULL;
	if (!code)
		return word_failure(err, pattern, reason);
	pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
	*grep = xcalloc(1, sizeof(**grep));
	(*grep)->code = code;
	(*grep)->match = pcre2_match_data_create(1, NULL);
	return 0;
}

void grep_free(struct grep *grep)
{
	if (!grep)
		return;
	pcre2_match_data_free(grep->match);
	pcre2_code_free(grep->code);
	free(grep);
}

static int match(struct grep *grep, const struct value *value, uint32_t options)
{
	return pcre2_match(grep->code, (PCRE2_SPTR)(value->length ? value->bytes : ""),
			   value->length, 0, options | (value->is_truncated ? PCRE2_NOTEOL : 0),
			   grep->match, NULL);
}

int grep_values(struct grep *grep, const struct value *values, size_t count, struct error *err)
{
	for (const struct value *value = values; value < values + count; value++) {
		int result;

		if (value->kind != VALUE_STRING && value->kind != VALUE_BYTES)
			continue;
		result = match(grep, value, 0);
		/* Compiled patterns have a small stack; the interpreter uses the heap. */
		if (result == PCRE2_ERROR_JIT_STACKLIMIT)
			result = match(grep, value, PCRE2_NO_JIT);
		if (result >= 0)
			return 1;
		if (result != PCRE2_ERROR_NOMATCH)
			return word_failure(err, "the pattern is too costly for a string", result);
	}
	return 0;
}
