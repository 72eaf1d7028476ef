/*
 * Traced strings are UTF-8 only as a rule. With PCRE2_MATCH_INVALID_UTF no match could cross a
 * stray byte, not even `.*`; so here each stands for the character of its number, as in Latin-1.
 */
#include "query/grep.h"

#include <errno.h>
#include <unistr.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/buffer.h"
#include "base/memory.h"

#define HEAP_LIMIT_KB (64 << 10) /* PCRE2's own is 20 GB */
#define UNKNOWN_CHARACTER "\xef\xbf\xbd"

struct grep {
	const char *option;
	pcre2_code *code;
	pcre2_match_context *limits;
	pcre2_match_data *match;
	bool asks_for_end; /* with \z or \Z, which PCRE2_NOTEOL does not reach */
	struct buffer mended;
};

static int word_failure(struct error *err, const char *option, const char *what, int code)
{
	PCRE2_UCHAR reason[256];

	pcre2_get_error_message(code, reason, sizeof(reason));
	return error_set(err, EINVAL, "%s: %s: %s; see pcre2pattern(3)", option, what, reason);
}

int grep_new(const char *option, const char *pattern, struct grep **grep, struct error *err)
{
	PCRE2_SIZE position;
	int reason;
	/* After \C, which can split a character, a match's behaviour is undefined. */
	pcre2_code *code =
		pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
			      PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C, &reason, &position, NULL);

	*grep = NULL;
	if (!code)
		return word_failure(err, option, pattern, reason);
	/* Where this fails, pcre2_match() interprets the pattern. */
	pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
	*grep = xcalloc(1, sizeof(**grep));
	**grep = (struct grep){
		.option = option,
		.code = code,
		.limits = pcre2_match_context_create(NULL),
		.match = pcre2_match_data_create(1, NULL),
		.asks_for_end = strcasestr(pattern, "\\z"),
	};
	if (!(*grep)->limits || !(*grep)->match)
		out_of_memory();
	pcre2_set_heap_limit((*grep)->limits, HEAP_LIMIT_KB);
	return 0;
}

void grep_free(struct grep *grep)
{
	if (!grep)
		return;
	pcre2_match_data_free(grep->match);
	pcre2_match_context_free(grep->limits);
	pcre2_code_free(grep->code);
	buffer_free(&grep->mended);
	free(grep);
}

/* The length of the valid start. */
static size_t valid_length(const char *bytes, size_t length)
{
	const uint8_t *invalid;
	size_t at = 0;

	for (uint64_t words[4]; at + sizeof(words) <= length; at += sizeof(words)) {
		memcpy(words, bytes + at, sizeof(words));
		if ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080ULL)
			break;
	}
	invalid = u8_check((const uint8_t *)bytes + at, length - at);
	return invalid ? (size_t)((const char *)invalid - bytes) : length;
}

static void mend(struct buffer *out, const char *bytes, size_t length)
{
	for (size_t at = 0; at < length; at++) {
		size_t valid = valid_length(bytes + at, length - at);

		buffer_add(out, bytes + at, valid);
		at += valid;
		if (at < length)
			out->length +=
				u8_uctomb((uint8_t *)buffer_reserve(out, 2), (uint8_t)bytes[at], 2);
	}
}

static int match(struct grep *grep, const struct value *value)
{
	uint32_t options = PCRE2_NO_UTF_CHECK | (value->is_truncated ? PCRE2_NOTEOL : 0);
	bool hides_end = value->is_truncated && grep->asks_for_end;
	const char *text = value->length ? value->bytes : "";
	size_t length = value->length;
	int result;

	if (hides_end || valid_length(text, length) < length) {
		grep->mended.length = 0;
		mend(&grep->mended, text, length);
		buffer_add_text(&grep->mended, hides_end ? UNKNOWN_CHARACTER : "");
		text = grep->mended.data;
		length = grep->mended.length;
	}
	result = pcre2_match(grep->code, (PCRE2_SPTR)text, length, 0, options, grep->match,
			     grep->limits);
	if (result != PCRE2_ERROR_JIT_STACKLIMIT)
		return result;
	/* Compiled patterns have a small stack; the interpreter uses the heap. */
	return pcre2_match(grep->code, (PCRE2_SPTR)text, length, 0, options | PCRE2_NO_JIT,
			   grep->match, grep->limits);
}

int grep_values(struct grep *grep, const struct value *values, size_t count, struct error *err)
{
	for (const struct value *value = values; value < values + count; value++) {
		int result;

		if (value->kind != VALUE_STRING && value->kind != VALUE_BYTES)
			continue;
		result = match(grep, value);
		if (result >= 0)
			return 1;
		if (result != PCRE2_ERROR_NOMATCH)
			return word_failure(err, grep->option,
					    "the pattern is too costly for a string", result);
	}
	return 0;
}
