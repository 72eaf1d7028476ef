#include "query/query.h"

#include <ctype.h>
#include <errno.h>

#include "base/cstring.h"
#include "base/memory.h"
#include "script/script.h"

int argument_position(const char *name)
{
	size_t digits = has_prefix(name, "arg") ? strspn(name + 3, "0123456789") : 0;

	if (!digits || digits > 2 || name[3 + digits])
		return -1;
	return (int)strtol(name + 3, NULL, 10);
}

static char *trim(char *text)
{
	size_t length;

	text += strspn(text, " \t");
	for (length = strlen(text); length && isspace((unsigned char)text[length - 1]); length--)
		text[length - 1] = '\0';
	return text;
}

static int add_key(struct query *query, const char *name, struct error *err)
{
	static const struct query_key builtins[] = {
		{ KEY_PROBE, "probe" },
		{ KEY_PID, "pid" },
		{ KEY_TID, "tid" },
		{ KEY_COMM, "comm" },
	};
	struct query_key key = { KEY_ARGUMENT, name };

	query->has_keys = true;
	if (!strcmp(name, "stack")) {
		query->has_stack = true;
		return 0;
	}
	if (!is_identifier(name))
		return error_set(err, EINVAL,
				 "--count-by: '%s' is not a key; give argument names, retval, "
				 "probe, pid, tid, comm or stack, with commas between them",
				 name);
	for (size_t i = 0; i < query->key_count; i++)
		if (!strcmp(query->keys[i].name, name))
			return 0;
	if (query->key_count == MAX_KEYS)
		return error_set(err, EINVAL, "--count-by takes at most %d keys", MAX_KEYS);
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
		if (!strcmp(builtins[i].name, name))
			key = builtins[i];
	query->keys[query->key_count++] = key;
	return 0;
}

int query_add_keys(struct query *query, char *list, struct error *err)
{
	int result = 0;

	while (list && !result)
		result = add_key(query, trim(strsep(&list, ",")), err);
	return result;
}

static int check_latency(const struct query *query, struct error *err)
{
	if (!query->is_latency && (query->pair_by || query->slower_than_ns))
		return error_set(err, EINVAL, "%s needs --latency",
				 query->pair_by ? "--pair-by" : "--slower-than");
	if (query->is_latency && (query->sum || query->hist))
		return error_set(err, EINVAL,
				 "--latency makes its own sum and histogram, of the time; leave "
				 "out %s",
				 query->sum ? "--sum" : "--hist");
	return 0;
}

int query_complete(struct query *query, const char *format, struct error *err)
{
	bool is_asked = query->has_keys || query->sum || query->hist;
	enum format_input input;

	if (check_latency(query, err) || sink_format_input(format, &input, err))
		return -EINVAL;
	if (input == FORMAT_TAKES_EVENTS && is_asked)
		return error_set(
			err, EINVAL,
			"-f %s shows single events; leave out --count-by, --sum and --hist, "
			"or choose another format",
			format);
	if (input == FORMAT_TAKES_STACK_COUNTS && !query->has_keys)
		query->has_stack = true;
	if (input == FORMAT_TAKES_AGGREGATES && !is_asked && !query->is_latency)
		add_key(query, "probe", err);

	query->aggregates =
		is_asked || input == FORMAT_TAKES_STACK_COUNTS || input == FORMAT_TAKES_AGGREGATES;
	if (query->is_latency && !query->aggregates) {
		query->prints_spans = query->slower_than_ns || input == FORMAT_TAKES_EVENTS;
		query->aggregates = !query->prints_spans;
		query->has_stack |= query->slower_than_ns != 0;
	}

	if (!query->stack_frames)
		query->stack_frames = DEFAULT_STACK_FRAMES;
	query->has_string_limit = query->string_limit != 0;
	if (!query->string_limit)
		query->string_limit = DEFAULT_STRING_LIMIT;
	if (!query->key_limit)
		query->key_limit =
			query->is_latency ? DEFAULT_LATENCY_KEY_LIMIT : DEFAULT_KEY_LIMIT;
	return 0;
}

int query_define_expressions(const struct query *query, struct script *script, struct error *err)
{
	const struct {
		const char *name, *option, *text;
	} expressions[] = {
		{ "__filter", "--filter", query->filter },
		{ "__sum", "--sum", query->sum },
		{ "__hist", "--hist", query->hist },
		{ "__pair", "--pair-by", query->pair_by },
	};
	int result = 0;

	for (size_t i = 0; !result && i < ARRAY_SIZE(expressions); i++)
		if (expressions[i].text)
			result = script_define(script, expressions[i].name, expressions[i].option,
					       expressions[i].text, err);
	return result;
}

bool query_mentions(const void *query, const char *name)
{
	const struct query *self = query;
	const char *texts[] = { self->filter, self->sum, self->hist, self->pair_by };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i] && strstr(texts[i], name))
			return true;
	for (size_t i = 0; i < self->key_count; i++)
		if (self->keys[i].name && !strcmp(self->keys[i].name, name))
			return true;
	return false;
}
