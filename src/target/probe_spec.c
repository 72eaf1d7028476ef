/*
 * Colons separate the parts of a probe, but paths and C++ names contain them too. A USDT probe is
 * therefore taken apart from its end, and a function probe at the first colon after the last slash.
 * Double quotes protect any part.
 */
#include "target/probe_spec.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/cstring.h"

#define MAX_PROBE_TEXT 8192
#define SPELLINGS \
	"PROVIDER:NAME, FILE:PROVIDER:NAME, uprobe:FILE:FUNCTION or uretprobe:FILE:FUNCTION"

static char *find_unquoted(char *text, char wanted, bool last)
{
	bool is_quoted = false;
	char *found = NULL;

	for (; *text && (last || !found); text++) {
		if (*text == '"')
			is_quoted = !is_quoted;
		else if (*text == wanted && !is_quoted)
			found = text;
	}
	return found;
}

static char *unquote(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++)
		if (*from != '"')
			*to++ = *from;
	*to = '\0';
	return text;
}

/* Ends the text at `separator` and returns what followed it. */
static char *cut(char *separator)
{
	*separator = '\0';
	return separator + 1;
}

static bool take_prefix(char **text, const char *prefix)
{
	if (!has_prefix(*text, prefix))
		return false;
	*text += strlen(prefix);
	return true;
}

static bool parse_number(const char *text, uint64_t *number)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*text) || *end || errno)
		return false;
	*number = value;
	return true;
}

static const char *file_or_any(char *text)
{
	return *unquote(text) && strcmp(text, "*") != 0 ? text : NULL;
}

/* FILE@SOURCE:LINE[:COLUMN]. A path may have an @ too, but a source's name has a dot. */
static bool take_statement(char *text, struct probe_spec *spec)
{
	char *at = find_unquoted(text, '@', true),
	     *colon = at ? find_unquoted(at, ':', false) : NULL;
	char *dot = colon ? memrchr(at, '.', colon - at) : NULL, *column;

	if (!dot || strchr(dot, '/') || !isalpha((unsigned char)dot[1]) ||
	    !isdigit((unsigned char)colon[1]) || colon[strspn(colon, ":0123456789")])
		return false;
	spec->statement.line = strtoull(cut(colon), &column, 10);
	spec->statement.column = *column ? strtoull(column + 1, NULL, 10) : 0;
	spec->statement.source = unquote(cut(at));
	spec->file = file_or_any(text);
	return true;
}

/* Each of these returns NULL, or what is wrong. */
static const char *parse_function(char *text, struct probe_spec *spec)
{
	char *colon = find_unquoted(text, ':', false), *name, *plus;
	char *slash = *text == '"' ? NULL : find_unquoted(text, '/', true);

	if (take_statement(text, spec))
		return spec->kind == SITE_RETURN ? "a statement has no return; use uprobe:" : NULL;
	if (slash)
		colon = find_unquoted(slash, ':', false) ?: colon;
	if (!colon)
		return "a function probe needs a file and a function, as in uprobe:libc:malloc";
	name = cut(colon);
	spec->file = file_or_any(text);
	if (!has_prefix(name, "cpp::"))
		take_prefix(&name, "cpp:");
	plus = find_unquoted(name, '+', true);
	if (plus && isdigit((unsigned char)plus[1]) && !parse_number(cut(plus), &spec->offset))
		return "the offset after + is not a number";
	if (isdigit((unsigned char)*name)) {
		if (!parse_number(name, &spec->address))
			return "the address is not a number";
	} else {
		spec->name_is_quoted = *name == '"';
		spec->name = unquote(name);
		if (!*name)
			return "the function's name is missing";
	}
	if (spec->kind == SITE_RETURN && spec->offset)
		return "a return probe takes no offset; remove it, or use uprobe:";
	return NULL;
}

static const char *parse_usdt(char *text, bool is_prefixed, struct probe_spec *spec)
{
	char *colon = find_unquoted(text, ':', true);

	if (!colon && !is_prefixed)
		return "write " SPELLINGS;
	spec->provider = "*";
	spec->name = unquote(colon ? cut(colon) : text);
	if (!*spec->name)
		return "the name is missing; write * for all of them";
	if (!colon)
		return NULL;
	colon = find_unquoted(text, ':', true);
	if (colon && !strchr(colon, '/')) {
		if (*unquote(cut(colon)))
			spec->provider = colon + 1;
		spec->file = file_or_any(text);
	} else if (is_prefixed || strchr(text, '/')) {
		spec->file = file_or_any(text);
		spec->file_may_be_provider = spec->file && !strchr(spec->file, '/');
	} else if (*unquote(text)) {
		spec->provider = text;
	}
	return NULL;
}

static const char *parse_place(char *text, struct probe_spec *spec)
{
	/* With only two parts, "u" is a provider's name. */
	bool may_abbreviate = find_unquoted(text, ':', false) != find_unquoted(text, ':', true);
	bool is_prefixed;

	spec->kind = SITE_ENTRY;
	if (take_prefix(&text, "uprobe:") || (may_abbreviate && take_prefix(&text, "u:")))
		return parse_function(text, spec);
	spec->kind = SITE_RETURN;
	if (take_prefix(&text, "uretprobe:") || (may_abbreviate && take_prefix(&text, "ur:")))
		return parse_function(text, spec);
	spec->kind = SITE_USDT;
	is_prefixed = take_prefix(&text, "usdt:") || (may_abbreviate && take_prefix(&text, "U:"));
	return parse_usdt(text, is_prefixed, spec);
}

static const char *parse_text(char *text, struct probe_spec *spec, struct arena *arena,
			      struct error *err)
{
	char *open = find_unquoted(text, '(', true), *end = text + strlen(text);
	size_t quotes = 0;

	for (const char *at = text; *at; at++)
		quotes += *at == '"';
	if (quotes % 2)
		return "a quote is not closed";
	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	if (open && end[-1] == ')') {
		end[-1] = '\0';
		if (argument_list_parse(cut(open), &spec->arguments, arena, err))
			return err->message;
		while (open > text && open[-1] == ' ')
			*--open = '\0';
	} else if (open && !strpbrk(open, ")/")) {
		return "its argument list has no ')'; put the whole probe in single quotes";
	}
	return parse_place(text, spec);
}

int probe_spec_parse(const char *text, struct probe_spec *spec, struct arena *arena,
		     struct error *err)
{
	const char *problem;

	if (strlen(text) > MAX_PROBE_TEXT)
		return error_set(err, EINVAL, "a probe's text is longer than the limit of %d bytes",
				 MAX_PROBE_TEXT);
	*spec = (struct probe_spec){ .text = arena_strdup(arena, text) };
	problem = parse_text(arena_strdup(arena, text), spec, arena, err);
	return problem ? error_set(err, EINVAL, "bad probe '%s': %s", text, problem) : 0;
}

bool is_glob(const char *text)
{
	return strpbrk(text, "*?[");
}

/* A dash between brackets is a range. */
static const char *without_dashes(const char *text, struct buffer *out)
{
	bool in_brackets = false;

	if (!strchr(text, '-'))
		return text;
	for (; *text; text++) {
		in_brackets = *text == '[' || (in_brackets && *text != ']');
		if (*text == '-' && !in_brackets)
			buffer_add_text(out, "__");
		else
			buffer_add_byte(out, *text);
	}
	return buffer_text(out);
}

bool probe_name_matches(const char *pattern, const char *name)
{
	struct buffer plain_pattern = { 0 }, plain_name = { 0 };
	bool matches;

	if (!strcmp(pattern, "*"))
		return true;
	matches = !fnmatch(without_dashes(pattern, &plain_pattern),
			   without_dashes(name, &plain_name), 0);
	buffer_free(&plain_pattern);
	buffer_free(&plain_name);
	return matches;
}
