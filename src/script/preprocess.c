/* The C preprocessor's part: #define, conditionals and #pragma pack, applied as tokens are read. */
#include "script/expand.h"

static bool is_defined(struct parser *parser, struct token name)
{
	if (name.kind != TOKEN_NAME)
		parser_fail(parser, name.span, "expected the name of a #define");
	return table_get_name(&parser->parse->scope->defines, name.text);
}

static void read_define(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct token name = lexer_next(lexer), token;
	struct define *define = arena_new(parser->arena, struct define);
	const char *parameters[MAX_DEFINE_PARAMETERS];
	VEC(struct token) body = { 0 };

	if (name.kind != TOKEN_NAME)
		parser_fail(parser, name.span, "expected a name after #define");
	define->takes_arguments = lexer->source->text[lexer->position] == '(';
	while (define->takes_arguments) {
		token = lexer_next(lexer);
		if (token.kind == TOKEN_END || token_is(&token, ")"))
			break;
		if (token.kind == TOKEN_NAME && define->parameter_count < MAX_DEFINE_PARAMETERS)
			parameters[define->parameter_count++] = token.text;
	}
	while ((token = lexer_next(lexer)).kind != TOKEN_END)
		vec_push(&body, preprocess_spelled(parser, token));

	define->parameters =
		arena_copy(parser->arena, parameters, define->parameter_count * sizeof(char *));
	define->body = arena_copy(parser->arena, body.items, body.count * sizeof(token));
	define->body_length = body.count;
	vec_free(&body);
	table_set_name(&parser->parse->scope->defines, name.text, define);
}

static void read_include(struct parser *parser, struct span span)
{
	struct lexer *lexer = &parser->lexer;
	const char *text;
	size_t length = 0;

	lexer_skip_space(lexer);
	text = lexer->source->text + lexer->position;
	if (*text == '<' || *text == '"')
		length = strcspn(text + 1, ">\"\n");
	if (!length || text[length + 1] != (*text == '<' ? '>' : '"')) {
		parser_fail(parser, span, "expected <FILE> or \"FILE\" after #include");
		return;
	}
	span.end = lexer->position += length + 2;
	include_header(parser, arena_copy(parser->arena, text + 1, length), *text == '"', span);
}

static void read_pragma(struct parser *parser)
{
	struct token token = lexer_next(&parser->lexer);
	bool is_empty = true;

	if (token_is(&token, "once"))
		table_set_name(&parser->parse->included_once, parser->lexer.source->name, "");
	if (!token_is(&token, "pack"))
		return;
	while ((token = lexer_next(&parser->lexer)).kind != TOKEN_END) {
		if (token_is(&token, "push"))
			vec_push(&parser->pushed_packings, parser->packing);
		else if (token_is(&token, "pop") && parser->pushed_packings.count)
			parser->packing =
				parser->pushed_packings.items[--parser->pushed_packings.count];
		else if (token.kind == TOKEN_INTEGER && token.number <= 16)
			parser->packing = token.number;
		is_empty &= token.kind == TOKEN_PUNCTUATION;
	}
	if (is_empty)
		parser->packing = 0;
}

static bool read_condition(struct parser *parser, const struct token *directive)
{
	struct parser line = parser_open(parser->parse, parser->lexer.source);
	bool holds;

	if (token_is(directive, "else"))
		return true;
	include_predefined(parser);
	if (token_is(directive, "ifdef") || token_is(directive, "ifndef"))
		return is_defined(parser, lexer_next(&parser->lexer)) ==
		       token_is(directive, "ifdef");
	line.lexer = parser->lexer;
	line.previous = directive->span;
	line.in_condition = true;
	holds = parse_c_constant(&line);
	parser_take_kind(&line, TOKEN_END, "the end of the line");
	parser->lexer = line.lexer;
	parser_close(&line);
	return holds;
}

static bool opens_conditional(const struct token *name)
{
	return token_is(name, "if") || token_is(name, "ifdef") || token_is(name, "ifndef");
}

static bool starts_directive(const struct token *token)
{
	return token->starts_line && token_is(token, "#");
}

/* Stops before the #elif, #else or #endif that ends a branch not taken. */
static void skip_branch(struct lexer *lexer)
{
	size_t depth = 0;

	lexer->stops_at_newline = false;
	for (;;) {
		struct lexer before = *lexer;
		struct token token = lexer_next(lexer);

		if (token.kind == TOKEN_END)
			return;
		if (!starts_directive(&token))
			continue;
		token = lexer_next(lexer);
		if (opens_conditional(&token)) {
			depth++;
		} else if (depth) {
			depth -= token_is(&token, "endif");
		} else if (token_is(&token, "elif") || token_is(&token, "else") ||
			   token_is(&token, "endif")) {
			*lexer = before;
			return;
		}
	}
}

/* Returns whether the lines that follow count. */
static bool read_conditional(struct parser *parser, const struct token *name, struct span span)
{
	struct conditional *conditional;

	if (opens_conditional(name))
		vec_push(&parser->conditionals, (struct conditional){ .span = span });
	if (!parser->conditionals.count) {
		parser_fail(parser, span, "this has no #if before it");
		return true;
	}
	if (token_is(name, "endif")) {
		parser->conditionals.count--;
		return true;
	}
	conditional = vec_last(&parser->conditionals);
	if (conditional->was_taken)
		return false;
	conditional->was_taken = read_condition(parser, name);
	return conditional->was_taken;
}

static void read_directive(struct parser *parser, struct span span)
{
	struct lexer *lexer = &parser->lexer;
	bool goes_on = true;
	struct token name;

	lexer->stops_at_newline = true;
	name = lexer_next(lexer);
	span.end = name.span.end;
	if (token_is(&name, "define"))
		read_define(parser);
	else if (token_is(&name, "undef"))
		table_set_name(&parser->parse->scope->defines, lexer_next(lexer).text, NULL);
	else if (token_is(&name, "include"))
		read_include(parser, span);
	else if (token_is(&name, "pragma"))
		read_pragma(parser);
	else if (opens_conditional(&name) || token_is(&name, "elif") || token_is(&name, "else") ||
		 token_is(&name, "endif"))
		goes_on = read_conditional(parser, &name, span);
	else if (token_is(&name, "error"))
		parser_fail(parser, span, "stopped by #error");
	else if (name.kind != TOKEN_END && !token_is(&name, "warning"))
		parser_fail(parser, span, "unknown directive; comments start with //");

	while (lexer_next(lexer).kind != TOKEN_END)
		;
	lexer->stops_at_newline = false;
	if (!goes_on)
		skip_branch(lexer);
}

struct token preprocess_spelled(struct parser *parser, struct token token)
{
	if ((token.kind == TOKEN_INTEGER || token.kind == TOKEN_FLOAT) && !*token.text)
		token.text = arena_copy(parser->arena, token.span.source->text + token.span.start,
					token.span.end - token.span.start);
	return token;
}

struct token preprocess_unexpanded(struct parser *parser)
{
	while (!parser->parse->failed) {
		struct token token;

		if (parser->pending.count)
			return parser->pending.items[--parser->pending.count];
		token = lexer_next(&parser->lexer);
		if (!starts_directive(&token))
			return token;
		read_directive(parser, token.span);
	}
	return (struct token){ .span = parser->previous, .text = "" };
}

/* In #if, `defined NAME` is 1 or 0, and any other name is 0. */
static struct token name_in_condition(struct parser *parser, struct token token)
{
	if (token_is(&token, "defined")) {
		struct token name = preprocess_unexpanded(parser);

		if (token_is(&name, "(")) {
			name = preprocess_unexpanded(parser);
			preprocess_unexpanded(parser);
		}
		token.number = is_defined(parser, name);
	}
	token.kind = TOKEN_INTEGER;
	return token;
}

struct token preprocess_next(struct parser *parser)
{
	for (;;) {
		struct token token = preprocess_unexpanded(parser);

		if (token.kind != TOKEN_NAME)
			return token;
		if (!expand_define(parser, &token))
			return parser->in_condition ? name_in_condition(parser, token) : token;
	}
}
