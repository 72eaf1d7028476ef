/* A clause's probes. They are paths and globs rather than tokens, so this reads the raw text. */
#include <ctype.h>
#include <signal.h>
#include <strings.h>

#include "base/clock.h"
#include "base/cstring.h"
#include "script/parser.h"

#define MAX_PROBE_LENGTH 65536
#define MAX_TIMED_PROBES 1024 /* each is a program for the kernel to load */

enum probe_class {
	CLASS_USER,
	CLASS_INTERVAL,
	CLASS_SELF,
	CLASS_REFUSED,
};

static const struct probe_type {
	const char *name, *short_name;
	enum probe_class class;
} probe_types[] = {
	{ "usdt", "U", CLASS_USER },	      { "uprobe", "u", CLASS_USER },
	{ "uretprobe", "ur", CLASS_USER },    { "interval", "i", CLASS_INTERVAL },
	{ "kprobe", "k", CLASS_REFUSED },     { "kretprobe", "kr", CLASS_REFUSED },
	{ "tracepoint", "t", CLASS_REFUSED }, { "rawtracepoint", "rt", CLASS_REFUSED },
	{ "fentry", "f", CLASS_REFUSED },     { "fexit", "fr", CLASS_REFUSED },
	{ "kfunc", "", CLASS_REFUSED },	      { "kretfunc", "", CLASS_REFUSED },
	{ "profile", "p", CLASS_REFUSED },    { "software", "s", CLASS_REFUSED },
	{ "hardware", "h", CLASS_REFUSED },   { "iter", "it", CLASS_REFUSED },
	{ "watchpoint", "w", CLASS_REFUSED }, { "asyncwatchpoint", "aw", CLASS_REFUSED },
	{ "self", "", CLASS_SELF },
};

static const struct probe_type *find_probe_type(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(probe_types) && *name; i++) {
		if (!strcasecmp(name, probe_types[i].name) ||
		    !strcmp(name, probe_types[i].short_name))
			return &probe_types[i];
	}
	return NULL;
}

/* A slash after the last colon starts a predicate or a comment, except in a Go function's name. */
static bool slash_ends_probe(const char *text, size_t slash, size_t length)
{
	bool is_function = text[0] == 'u' && !has_prefix(text, "usdt:") && memchr(text, ':', slash);

	for (size_t i = slash; is_function && i < length; i++) {
		if (strchr("=<>!&|$@", text[i]))
			return true;
	}
	return !is_function || text[slash + 1] == '/' || text[length - 1] == '/';
}

static size_t probe_length(const char *text)
{
	size_t length = 0, slash = 0, depth = 0;
	bool is_quoted = false;

	for (; text[length] && length <= MAX_PROBE_LENGTH; length++) {
		char byte = text[length];

		if (byte == '"')
			is_quoted = !is_quoted;
		if (is_quoted && byte != '\n')
			continue;
		if (byte == '{' || (!depth && (byte == ',' || isspace((unsigned char)byte))))
			break;
		if (byte == '(' || byte == '[')
			depth++;
		else if (depth && (byte == ')' || byte == ']'))
			depth--;
		else if (!depth && byte == ':')
			slash = 0;
		else if (!depth && byte == '/' && !slash)
			slash = length;
	}
	return slash && slash_ends_probe(text, slash, length) ? slash : length;
}

static const char *substitute_parameters(struct parser *parser, const char *text, size_t length)
{
	const char *end = text + length, *result;
	struct buffer out = { 0 };

	while (text < end && out.length <= MAX_PROBE_LENGTH) {
		const char *value;
		char *rest;

		if (text[0] != '$' || !isdigit((unsigned char)text[1])) {
			buffer_add(&out, *text == '\n' || *text == '\r' ? " " : text, 1);
			text++;
			continue;
		}
		value = parameter_positional(&parser->parse->front->options,
					     strtoull(text + 1, &rest, 10));
		buffer_add_text(&out, value ? value : "");
		text = rest;
	}
	result = arena_strdup(parser->arena, buffer_text(&out));
	buffer_free(&out);
	return result;
}

/* UNIT:COUNT, or a number of nanoseconds such as 1s. Returns 0 for anything else. */
static uint64_t interval_period(const char *text)
{
	static const struct {
		const char *prefix;
		uint64_t nanoseconds;
	} units[] = { { "s:", SECOND_NS }, { "ms:", MILLISECOND_NS }, { "us:", 1000 }, { "", 1 } };
	uint64_t count;

	if (has_prefix(text, "hz:") && !lexer_integer(text + 3, strlen(text + 3), &count))
		return count ? SECOND_NS / count : 0;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		size_t length = strlen(units[i].prefix);

		if (!strncmp(text, units[i].prefix, length) &&
		    !lexer_integer(text + length, strlen(text + length), &count))
			return count > INT64_MAX / units[i].nanoseconds
				       ? 0
				       : count * units[i].nanoseconds;
	}
	return 0;
}

static void add_timed(struct parser *parser, struct clause *clause, struct clause_probe probe)
{
	if (++parser->parse->front->timed_probe_count > MAX_TIMED_PROBES)
		parser_fail(
			parser, parser->previous,
			"there are more than %d BEGIN, END, interval and self probes; merge some",
			MAX_TIMED_PROBES);
	if (probe.kind <= PROBE_END || parser->parse->front->options.mode == SCRIPT_TRACES)
		vec_push(&clause->timed, arena_copy(parser->arena, &probe, sizeof(probe)));
}

/* The other signals stop sdtrace, or mean something to it already. */
static void add_self(struct parser *parser, struct clause *clause, const char *text,
		     struct span span)
{
	struct clause_probe probe = { .kind = PROBE_SIGNAL, .text = text };

	if (!strcasecmp(text, "self:signal:SIGUSR1"))
		probe.signal = SIGUSR1;
	else if (!strcasecmp(text, "self:signal:SIGUSR2"))
		probe.signal = SIGUSR2;
	else
		parser_fail(parser, span, "expected self:signal:SIGUSR1 or self:signal:SIGUSR2");
	add_timed(parser, clause, probe);
}

static void add_traced(struct parser *parser, struct clause *clause, const char *text,
		       struct span span)
{
	struct script_front *front = parser->parse->front;

	if (front->options.mode != SCRIPT_TRACES)
		return;
	if (strstr(text, ".apk!/") || strstr(text, ".zip!/") || strstr(text, ".jar!/"))
		parser_fail(
			parser, span,
			"probes in a ZIP archive are not supported; run on an unpacked library");
	clause->wants_sites = true;
	vec_push(&front->probes,
		 (struct script_probe){ clause - front->clauses.items, text, span });
}

/* Where test or bench is a provider's name, a file or an argument list tells so. */
static enum script_mode trial_mode(const char *text)
{
	if (strchr(text, ':') != strrchr(text, ':') || strchr(text, '('))
		return SCRIPT_TRACES;
	return has_prefix(text, "test:")    ? SCRIPT_TESTS
	       : has_prefix(text, "bench:") ? SCRIPT_BENCHMARKS
					    : SCRIPT_TRACES;
}

static void add_trial(struct parser *parser, struct clause *clause, const char *text,
		      struct span span)
{
	struct script_front *front = parser->parse->front;

	if (front->options.mode == trial_mode(text))
		add_timed(parser, clause,
			  (struct clause_probe){ .kind = PROBE_TRIAL, .text = text });
	else if (front->options.mode == SCRIPT_TRACES)
		front_warn(
			front, span,
			arena_printf(
				parser->arena,
				"this runs only with --%.*s; a USDT probe of that name is usdt::%s",
				(int)strcspn(text, ":"), text, text));
}

static void fail_unknown(struct parser *parser, const char *text, struct span span)
{
	static const char *const words[] = { "BEGIN", "END", "config", "macro", "struct" };
	struct suggestion suggestion = { .wanted = text };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		suggestion_offer(&suggestion, words[i]);
	parser_fail(parser, span,
		    "expected a probe, such as BEGIN, usdt:FILE:NAME or uprobe:FILE:FUNCTION%s",
		    suggestion_text(&suggestion, parser->arena));
}

static void add_probe(struct parser *parser, struct clause *clause, const char *text,
		      struct span span)
{
	const char *colon = strchrnul(text, ':'), *equals = memchr(text, '=', colon - text);
	const struct probe_type *type;

	/* NAME=PROBE: the name has no meaning. */
	if (equals && !memchr(text, '/', equals - text))
		text = equals + 1;
	type = find_probe_type(arena_copy(parser->arena, text, colon - text));

	if (!strcasecmp(text, "begin")) {
		add_timed(parser, clause,
			  (struct clause_probe){ .kind = PROBE_BEGIN, .text = text });
	} else if (!strcasecmp(text, "end")) {
		add_timed(parser, clause, (struct clause_probe){ .kind = PROBE_END, .text = text });
	} else if (!*colon) {
		fail_unknown(parser, text, span);
	} else if (trial_mode(text) != SCRIPT_TRACES &&
		   !parser->parse->front->options.is_internal) {
		add_trial(parser, clause, text, span);
	} else if (!type) {
		add_traced(parser, clause, text, span);
	} else if (type->class == CLASS_USER) {
		clause->has_prefixed_probe = true;
		add_traced(parser, clause, arena_printf(parser->arena, "%s%s", type->name, colon),
			   span);
	} else if (type->class == CLASS_SELF) {
		add_self(parser, clause, text, span);
	} else if (type->class == CLASS_REFUSED) {
		parser_fail(parser, span,
			    "%s probes are not supported: sdtrace has usdt, uprobe, uretprobe, "
			    "interval, self, BEGIN and END",
			    type->name);
	} else if (interval_period(colon + 1)) {
		add_timed(parser, clause,
			  (struct clause_probe){
				  .kind = PROBE_INTERVAL,
				  .period_ns = interval_period(colon + 1),
				  .text = arena_printf(parser->arena, "interval%s", colon) });
	} else {
		parser_fail(
			parser, span,
			"expected interval:UNIT:COUNT with s, ms, us or hz and a count above 0, "
			"or a duration such as interval:1s");
	}
}

void parse_probes(struct parser *parser, struct clause *clause)
{
	struct lexer *lexer = &parser->lexer;
	const char *text = lexer->source->text;

	lexer->position = parser_peek(parser, 0)->span.start;
	parser->ahead_count = parser->pending.count = 0;
	while (!parser->parse->failed) {
		size_t length = probe_length(text + lexer->position);
		struct span span = { lexer->source, lexer->position, lexer->position + length };

		parser->previous = span;
		if (length > MAX_PROBE_LENGTH)
			parser_fail(parser, span, "this probe is longer than %d bytes",
				    MAX_PROBE_LENGTH);
		else if (clause)
			add_probe(parser, clause,
				  substitute_parameters(parser, text + span.start, length), span);
		lexer->position = span.end;
		lexer_skip_space(lexer);
		if (text[lexer->position] != ',')
			return;
		lexer->position++;
		lexer_skip_space(lexer);
		if (text[lexer->position] == '{')
			return;
	}
}
