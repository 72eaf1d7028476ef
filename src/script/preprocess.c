/* The C preprocessor's part: #define, conditionals and #pragma pack, applied as tokens are read. */
#include "script/parser.h"

#define MAX_EXPANDED_TOKENS 1000000
#define MAX_EXPANSION_DEPTH 64
#define MAX_DEFINE_PARAMETERS 32

struct define {
	bool takes_arguments;
	const char **parameters;
	size_t parameter_count;
	const struct token *body;
	size_t body_length;
};

/* A name is not expanded again within its own expansion. */
struct expansion {
	const struct define *define;
	const struct expansion *outer;
	uint32_t depth;
};

struct define_arguments {
	VEC(struct token) tokens;
	size_t starts[MAX_DEFINE_PARAMETERS + 1]; /* and then the end */
	size_t count;
};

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
		vec_push(&body, token);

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

static struct token next_unexpanded(struct parser *parser)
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

/* False if no parenthesis follows, which leaves the name as it is. */
static bool read_arguments(struct parser *parser, const struct define *define, struct token *name,
			   struct define_arguments *arguments)
{
	struct token token = next_unexpanded(parser);
	size_t depth = 0;

	if (!token_is(&token, "(")) {
		vec_push(&parser->pending, token);
		return false;
	}
	for (;;) {
		token = next_unexpanded(parser);
		if (token.kind == TOKEN_END || arguments->count == MAX_DEFINE_PARAMETERS)
			break;
		if (!depth && (token_is(&token, ",") || token_is(&token, ")"))) {
			arguments->starts[++arguments->count] = arguments->tokens.count;
			if (token_is(&token, ")"))
				break;
			continue;
		}
		depth += token_is(&token, "(") - token_is(&token, ")");
		vec_push(&arguments->tokens, token);
	}
	if (!token_is(&token, ")") || (arguments->count != define->parameter_count &&
				       (arguments->count > 1 || arguments->tokens.count)))
		parser_fail(parser, name->span, "%s is defined with %zu parameters", name->text,
			    define->parameter_count);
	return !parser->parse->failed;
}

static void push_expanded(struct parser *parser, struct token token)
{
	if (++parser->parse->expanded_tokens > MAX_EXPANDED_TOKENS)
		parser_fail(parser, token.span, "#defines expand to more than %d tokens",
			    MAX_EXPANDED_TOKENS);
	vec_push(&parser->pending, token);
}

static void push_body(struct parser *parser, const struct expansion *expansion, struct span span,
		      const struct define_arguments *arguments)
{
	const struct define *define = expansion->define;

	for (size_t i = define->body_length; i-- && !parser->parse->failed;) {
		struct token token = define->body[i];
		size_t which = 0;

		while (which < define->parameter_count &&
		       !token_is(&token, define->parameters[which]))
			which++;
		if (which < define->parameter_count) {
			for (size_t j = arguments->starts[which + 1]; j > arguments->starts[which];
			     j--)
				push_expanded(parser, arguments->tokens.items[j - 1]);
			continue;
		}
		if (token_is(&token, "#"))
			parser_fail(parser, span, "# and ## in a #define are not supported");
		token.span = span;
		token.expansion = expansion;
		push_expanded(parser, token);
	}
}

static bool expand(struct parser *parser, struct token *name)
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
		push_body(parser, expansion, name->span, &arguments);
	}
	vec_free(&arguments.tokens);
	return expands;
}

/* In #if, `defined NAME` is 1 or 0, and any other name is 0. */
static struct token name_in_condition(struct parser *parser, struct token token)
{
	if (token_is(&token, "defined")) {
		struct token name = next_unexpanded(parser);

		if (token_is(&name, "(")) {
			name = next_unexpanded(parser);
			next_unexpanded(parser);
		}
		token.number = is_defined(parser, name);
	}
	token.kind = TOKEN_INTEGER;
	return token;
}

struct token preprocess_next(struct parser *parser)
{
	for (;;) {
		struct token token = next_unexpanded(parser);

		if (token.kind != TOKEN_NAME)
			return token;
		if (!expand(parser, &token))
			return parser->in_condition ? name_in_condition(parser, token) : token;
	}
}
