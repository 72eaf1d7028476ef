/* Types in expressions, and how to tell one from an expression. */
#include "script/parser.h"
#include "script/types.h"

static bool is_parameter(const struct parser *parser, const struct token *token)
{
	const struct syntax_node *signature = parser->signature;

	for (size_t i = 0; signature && token->kind == TOKEN_NAME && i < signature->child_count;
	     i++) {
		if (token_is(token, signature->children[i]->name))
			return true;
	}
	return false;
}

/* These are types only where one is expected: elsewhere they may name arguments. */
static bool is_sized_name(const struct token *token)
{
	return token_is(token, "string") || token_is(token, "buffer") || token_is(token, "inet");
}

static bool sees_at(struct parser *parser, size_t distance, const char *text)
{
	return token_is(parser_peek(parser, distance), text);
}

/* A macro that has a type's name is called with parentheses. */
static bool sees_known_type(struct parser *parser, size_t distance)
{
	return sees_at(parser, distance, "typeof") ||
	       (parser_sees_type(parser, distance) && !sees_at(parser, distance + 1, "(") &&
		!is_parameter(parser, parser_peek(parser, distance)));
}

static bool starts_operand(const struct token *token)
{
	return (token->kind >= TOKEN_INTEGER && token->kind <= TOKEN_MAP) || token_is(token, "(") ||
	       token_is(token, "~");
}

/* Any name is taken for a type where nothing else could follow, if only to say that it is none. */
bool parser_sees_cast(struct parser *parser)
{
	size_t end = 2;

	if (!parser_sees(parser, "(") || parser_peek(parser, 1)->kind != TOKEN_NAME)
		return false;
	if (sees_known_type(parser, 1))
		return !sees_at(parser, 2, "=");
	while (end < LOOKAHEAD - 2 && sees_at(parser, end, "*"))
		end++;
	if (end > 2)
		return sees_at(parser, end, ")");
	if (sees_at(parser, 2, "[")) {
		end = sees_at(parser, 3, "]") ? 4 : 5;
		if (!sees_at(parser, end - 1, "]"))
			return false;
	}
	return sees_at(parser, end, ")") && starts_operand(parser_peek(parser, end + 1));
}

struct syntax_node *parse_type_or_expression(struct parser *parser)
{
	const struct token *name = parser_peek(parser, 0);
	struct syntax_node *value;

	if (sees_known_type(parser, 0))
		return parse_type(parser);
	if ((is_parameter(parser, name) || is_sized_name(name)) &&
	    (sees_at(parser, 1, "[") ||
	     (sees_at(parser, 1, "*") && (sees_at(parser, 2, ")") || sees_at(parser, 2, "[")))))
		return parse_type(parser);
	value = parse_expression(parser);
	return SYNTAX(parser, SYNTAX_TYPE, value->span, value);
}

struct syntax_node *parse_argument(struct parser *parser)
{
	bool is_tagged = (parser_sees(parser, "struct") || parser_sees(parser, "union")) &&
			 parser_peek(parser, 1)->kind == TOKEN_NAME;

	return is_tagged || parser_sees(parser, "typeof") ? parse_type(parser)
							  : parse_expression(parser);
}

/* sized: ("string" | "buffer" | "inet") ("[" constant "]")? */
static struct syntax_node *parse_sized_type(struct parser *parser, bool counts_nul)
{
	struct token name = parser_take(parser);
	struct syntax_node *syntax = syntax_new(parser, SYNTAX_TYPE, name.span, NULL, 0);
	bool is_string = token_is(&name, "string");
	uint64_t capacity = 0;

	if (parser_accept(parser, "[")) {
		capacity = parse_c_constant(parser);
		parser_expect(parser, "]");
	}
	if (capacity > MAX_BLOB_CAPACITY)
		parser_fail(parser, syntax->span, "the most that this can hold is %d bytes",
			    MAX_BLOB_CAPACITY);
	capacity -= is_string && counts_nul && capacity > 1;
	syntax->type = token_is(&name, "inet")
			       ? &type_inet
			       : type_blob(parser->parse->front,
					   is_string ? TYPE_STRING : TYPE_BUFFER, capacity);
	return syntax;
}

/* base: parameter | sized | "typeof" "(" type-or-expression ")" | specifiers */
static struct syntax_node *parse_base_type(struct parser *parser)
{
	const struct token *token = parser_peek(parser, 0);
	struct span start = token->span;
	struct syntax_node *syntax;
	const struct type *type;

	if (is_parameter(parser, token))
		return SYNTAX(parser, SYNTAX_TYPE, start, parse_leaf(parser, SYNTAX_NAME));
	if (is_sized_name(token) && !parser_sees_type(parser, 0))
		return parse_sized_type(parser, true);
	if (parser_accept(parser, "typeof")) {
		parser_expect(parser, "(");
		syntax = parse_type_or_expression(parser);
		parser_expect(parser, ")");
		return SYNTAX(parser, SYNTAX_TYPE, start, syntax);
	}
	type = parse_c_specifiers(parser);
	syntax = syntax_new(parser, SYNTAX_TYPE, start, NULL, 0);
	syntax->type = type;
	if (type->kind == TYPE_STRUCT && parser->parse->unit)
		vec_push(&parser->parse->front->mentioned_structs, type);
	return syntax;
}

static void parse_brackets(struct parser *parser, struct syntax_node *syntax)
{
	uint64_t length = parser_sees(parser, "]") ? 0 : parse_c_constant(parser);

	if (length > INT32_MAX)
		parser_fail(parser, parser->previous, "this array's size is out of range");
	parser_expect(parser, "]");
	syntax->is_array = true;
	syntax->array_length = length;
}

/* type: base ("*" | "[" constant? "]")* */
struct syntax_node *parse_type(struct parser *parser)
{
	struct syntax_node *syntax;

	parser_descend(parser);
	syntax = parse_base_type(parser);
	while (parser_sees(parser, "*") || parser_sees(parser, "[")) {
		if (syntax->is_array)
			syntax = SYNTAX(parser, SYNTAX_TYPE, syntax->span, syntax);
		for (; parser_accept(parser, "*"); syntax->number++)
			parse_c_qualifiers(parser);
		if (parser_accept(parser, "["))
			parse_brackets(parser, syntax);
	}
	parser_ascend(parser);
	return syntax;
}

struct syntax_node *parse_variable_type(struct parser *parser)
{
	return is_sized_name(parser_peek(parser, 0)) ? parse_sized_type(parser, false)
						     : parse_type(parser);
}
