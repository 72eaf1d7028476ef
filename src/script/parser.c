/* What all parse functions share: tokens, errors and nodes. */
#include "script/parser.h"

#include <errno.h>
#include <sys/param.h>

struct parser parser_open(struct parse *parse, const struct source *source)
{
	struct arena *arena = &parse->front->arena;

	return (struct parser){ .parse = parse,
				.arena = arena,
				.lexer = { .source = source, .arena = arena },
				.previous = { .source = source } };
}

void parser_close(struct parser *parser)
{
	if (parser->conditionals.count)
		parser_fail(parser, vec_last(&parser->conditionals)->span, "this has no #endif");
	vec_free(&parser->pending);
	vec_free(&parser->conditionals);
	vec_free(&parser->pushed_packings);
}

int parse_finish(struct parse *parse)
{
	table_free(&parse->included_once);
	table_free(&parse->imported);
	return parse->failed ? -EINVAL : 0;
}

void parser_fail(struct parser *parser, struct span span, const char *format, ...)
{
	va_list args;

	if (parser->parse->failed)
		return;
	parser->parse->failed = true;
	va_start(args, format);
	span_verror(span, parser->parse->err, format, args);
	va_end(args);
}

void parser_fail_expecting(struct parser *parser, const char *what)
{
	const struct token *token = parser_peek(parser, 0);
	struct span span = token->span;

	if (token->kind == TOKEN_ERROR)
		parser_fail(parser, span, "%s", token->text);
	else if (token->kind == TOKEN_END)
		parser_fail(parser, parser->previous, "expected %s, but the text ends here", what);
	else
		parser_fail(parser, span, "expected %s, but found '%.*s'", what,
			    (int)MIN(span.end - span.start, 40), span.source->text + span.start);
}

const struct token *parser_peek(struct parser *parser, size_t distance)
{
	while (parser->ahead_count <= distance) {
		struct token token = preprocess_next(parser);

		parser->ahead[parser->ahead_count++] = token;
	}
	if (parser->parse->failed)
		parser->ahead[distance].kind = TOKEN_END;
	return &parser->ahead[distance];
}

struct token parser_take(struct parser *parser)
{
	struct token token = *parser_peek(parser, 0);

	memmove(parser->ahead, parser->ahead + 1, --parser->ahead_count * sizeof(token));
	if (token.kind != TOKEN_END)
		parser->previous = token.span;
	return token;
}

struct token parser_take_kind(struct parser *parser, enum token_kind kind, const char *what)
{
	if (parser_peek(parser, 0)->kind != kind)
		parser_fail_expecting(parser, what);
	return parser_take(parser);
}

bool parser_sees(struct parser *parser, const char *text)
{
	return token_is(parser_peek(parser, 0), text);
}

bool parser_accept(struct parser *parser, const char *text)
{
	if (!parser_sees(parser, text))
		return false;
	parser_take(parser);
	return true;
}

void parser_expect(struct parser *parser, const char *text)
{
	if (!parser_accept(parser, text) && !parser->parse->failed)
		parser_fail_expecting(parser, arena_printf(parser->arena, "'%s'", text));
}

bool parser_continues_until(struct parser *parser, const char *closing)
{
	if (parser_peek(parser, 0)->kind != TOKEN_END && !parser_sees(parser, closing))
		return true;
	parser_expect(parser, closing);
	return false;
}

static void fail_too_deep(struct parser *parser)
{
	parser_fail(parser, parser->previous,
		    "this is nested or chained more than %d deep; split it up", MAX_NESTING);
}

void parser_descend(struct parser *parser)
{
	if (++parser->parse->depth > MAX_NESTING)
		fail_too_deep(parser);
}

void parser_ascend(struct parser *parser)
{
	parser->parse->depth--;
}

struct syntax_node *syntax_new(struct parser *parser, enum syntax_kind kind, struct span start,
			       struct syntax_node *const *children, size_t count)
{
	struct syntax_node *syntax = arena_new(parser->arena, struct syntax_node);

	syntax->kind = kind;
	syntax->span = start;
	syntax->span.end = MAX(start.end, parser->previous.end);
	syntax->children = arena_alloc(parser->arena, count, sizeof(struct syntax_node *));
	syntax->child_count = count;
	for (size_t i = 0; i < count; i++) {
		syntax->children[i] = children[i];
		syntax->depth = MAX(syntax->depth, children[i]->depth + 1);
	}
	if (++parser->parse->syntax_nodes > MAX_OPERATIONS)
		parser_fail(parser, start, "the script has more than %d operations; split it",
			    MAX_OPERATIONS);
	if (syntax->depth > MAX_NESTING)
		fail_too_deep(parser);
	return syntax;
}

struct syntax_node *syntax_from_list(struct parser *parser, enum syntax_kind kind,
				     struct span start, struct syntax_list *list)
{
	struct syntax_node *syntax = syntax_new(parser, kind, start, list->items, list->count);

	vec_free(list);
	return syntax;
}
