#include "script/expand.h"

#include "base/buffer.h"

#define MAX_EXPANDED_TOKENS 1000000
#define MAX_EXPANSION_DEPTH 64

/* A name is not expanded again within its own expansion. */
struct expansion {
	const struct define *define;
	const struct expansion *outer;
	uint32_t depth;
};

struct tokens {
	struct token *items;
	size_t count, capacity;
};

struct define_arguments {
	struct tokens tokens;
	size_t starts[MAX_DEFINE_PARAMETERS + 1]; /* and then the end */
	size_t count;
};

/* False if no parenthesis follows, which leaves the name as it is. */
static bool read_arguments(struct parser *parser, const struct define *define, struct token *name,
			   struct define_arguments *arguments)
{
	struct token token = preprocess_unexpanded(parser);
	size_t depth = 0;

	if (!token_is(&token, "(")) {
		vec_push(&parser->pending, token);
		return false;
	}
	for (;;) {
		token = preprocess_unexpanded(parser);
		if (token.kind == TOKEN_END || arguments->count == MAX_DEFINE_PARAMETERS)
			break;
		if (!depth && (token_is(&token, ",") || token_is(&token, ")"))) {
			arguments->starts[++arguments->count] = arguments->tokens.count;
			if (token_is(&token, ")"))
				break;
			continue;
		}
		depth += token_is(&token, "(") - token_is(&token, ")");
		vec_push(&arguments->tokens, preprocess_spelled(parser, token));
	}
	if (!token_is(&token, ")") || (arguments->count != define->parameter_count &&
				       (arguments->count > 1 || arguments->tokens.count)))
		parser_fail(parser, name->span, "%s is defined with %zu parameters", name->text,
			    define->parameter_count);
	return !parser->parse->failed;
}

static void count_tokens(struct parser *parser, size_t count, struct span span)
{
	parser->parse->expanded_tokens += count;
	if (parser->parse->expanded_tokens > MAX_EXPANDED_TOKENS)
		parser_fail(parser, span, "#defines expand to more than %d tokens",
			    MAX_EXPANDED_TOKENS);
}

/* An argument is expanded on its own before it is put in, unless it stands beside # or ##. */
static void add_argument(struct parser *parser, struct tokens *out,
			 const struct define_arguments *arguments, size_t which, bool is_literal)
{
	size_t floor = parser->pending.count + 1;

	if (++parser->argument_depth > MAX_NESTING)
		parser_fail(parser, parser->previous, "#defines are nested more than %d deep",
			    MAX_NESTING);
	vec_push(&parser->pending, (struct token){ .span = parser->previous, .text = "" });
	for (size_t i = arguments->starts[which + 1]; i > arguments->starts[which]; i--)
		vec_push(&parser->pending, arguments->tokens.items[i - 1]);
	count_tokens(parser, parser->pending.count - floor, parser->previous);
	while (parser->pending.count > floor && !parser->parse->failed) {
		struct token token = preprocess_unexpanded(parser);

		if (is_literal || token.kind != TOKEN_NAME || !expand_define(parser, &token))
			vec_push(out, token);
	}
	parser->pending.count = floor - 1;
	parser->argument_depth--;
}

static bool is_spaced(const struct token *token)
{
	return token->span.start != token[-1].span.end;
}

/* Makes one token of those from `first` on: pasted together, or as the text of a string. */
static void merge(struct parser *parser, struct tokens *out, size_t first, size_t count,
		  bool is_string, struct token like)
{
	struct lexer lexer = { .arena = parser->arena };
	struct buffer text = { 0 };
	struct token merged = { .kind = TOKEN_STRING };

	for (size_t i = first; i < first + count; i++)
		buffer_printf(&text, "%s%s",
			      is_string && i > first && is_spaced(&out->items[i]) ? " " : "",
			      out->items[i].text);
	count_tokens(parser, text.length, like.span);
	lexer.source = source_new(parser->arena, "", buffer_text(&text), text.length);
	buffer_free(&text);
	if (is_string)
		merged.number = lexer.source->length;
	else
		merged = lexer_next(&lexer);
	if (!is_string && lexer.position != lexer.source->length)
		parser_fail(parser, like.span, "## does not make one token of this");
	like.kind = merged.kind;
	like.number = merged.number;
	like.text = merged.kind == TOKEN_ERROR ? merged.text : lexer.source->text;
	vec_push(out, like);
	memmove(&out->items[first + 1], &out->items[first + count],
		(out->count - 1 - first - count) * sizeof(like));
	out->count -= count;
	out->items[first] = like;
}

static size_t parameter_of(const struct define *define, const struct token *token)
{
	size_t which = 0;

	while (which < define->parameter_count && !token_is(token, define->parameters[which]))
		which++;
	return which;
}

static bool body_has(const struct define *define, size_t i, const char *text)
{
	return i < define->body_length && token_is(&define->body[i], text);
}

static void push_body(struct parser *parser, const struct expansion *expansion,
		      const struct token *name, const struct define_arguments *arguments)
{
	const struct define *define = expansion->define;
	struct tokens out = { 0 };
	size_t left = 0; /* where the left operand of a ## starts */

	for (size_t i = 0; i < define->body_length && !parser->parse->failed; i++) {
		bool is_quoted = body_has(define, i - 1, "#"),
		     is_pasted = body_has(define, i - 1, "##");
		size_t which = parameter_of(define, &define->body[i]), start = out.count;
		struct token token = define->body[i];

		if (token_is(&token, "#") || token_is(&token, "##"))
			continue;
		token.span = name->span;
		token.expansion = expansion;
		if (which == define->parameter_count)
			vec_push(&out, token);
		else
			add_argument(parser, &out, arguments, which,
				     is_quoted || is_pasted || body_has(define, i + 1, "##"));
		count_tokens(parser, out.count - start, name->span);
		if (is_quoted)
			merge(parser, &out, start, out.count - start, true, token);
		else if (is_pasted && left < start && start < out.count)
			merge(parser, &out, start - 1, 2, false, token);
		if (!is_pasted)
			left = start;
	}
	while (out.count)
		vec_push(&parser->pending, out.items[--out.count]);
	vec_free(&out);
}

bool expand_define(struct parser *parser, struct token *name)
{
	const struct define *define = table_get_name(&parser->parse->scope->defines, name->text);
	struct define_arguments arguments;
	struct expansion *expansion;
	bool expands;

	if (!define)
		return false;
	for (const struct expansion *outer = name->expansion; outer; outer = outer->outer) {
		if (outer->define == define)
			return false;
	}
	arguments = (struct define_arguments){ 0 };
	expands = !define->takes_arguments || read_arguments(parser, define, name, &arguments);
	if (expands) {
		expansion = arena_new(parser->arena, struct expansion);
		*expansion = (struct expansion){ define, name->expansion,
						 name->expansion ? name->expansion->depth + 1 : 1 };
		if (expansion->depth > MAX_EXPANSION_DEPTH)
			parser_fail(parser, name->span, "#defines are nested more than %d deep",
				    MAX_EXPANSION_DEPTH);
		push_body(parser, expansion, name, &arguments);
	}
	vec_free(&arguments.tokens);
	return expands;
}
