#include "script/parser.h"

/* if: "if" expression block ("else" (if | block))? */
struct syntax_node *parse_if(struct parser *parser)
{
	struct span start = parser_take(parser).span;
	struct syntax_list parts = { 0 };

	parser_descend(parser);
	vec_push(&parts, parse_expression(parser));
	vec_push(&parts, parse_block(parser));
	if (parser_accept(parser, "else"))
		vec_push(&parts,
			 parser_sees(parser, "if") ? parse_if(parser) : parse_block(parser));
	parser_ascend(parser);
	return syntax_from_list(parser, SYNTAX_IF, start, &parts);
}

/* ("while" | "unroll") expression block */
static struct syntax_node *parse_repetition(struct parser *parser, enum syntax_kind kind)
{
	struct span start = parser_take(parser).span;
	struct syntax_node *control = parse_expression(parser), *body = parse_block(parser);

	return SYNTAX(parser, kind, start, control, body);
}

static struct syntax_node *parse_variable(struct parser *parser)
{
	if (parser_peek(parser, 0)->kind != TOKEN_VARIABLE)
		parser_fail_expecting(parser, "a $variable");
	return parse_leaf(parser, SYNTAX_VARIABLE);
}

/* for: "for" "("? VARIABLE ":" (map | expression ".." expression) ")"? block */
static struct syntax_node *parse_for(struct parser *parser)
{
	struct span start = parser_take(parser).span;
	bool has_parentheses = parser_accept(parser, "("), is_range;
	struct syntax_list parts = { 0 };

	vec_push(&parts, parse_variable(parser));
	parser_expect(parser, ":");
	vec_push(&parts, parse_expression(parser));
	is_range = parser_accept(parser, "..");
	if (is_range)
		vec_push(&parts, parse_expression(parser));
	if (has_parentheses)
		parser_expect(parser, ")");
	vec_push(&parts, parse_block(parser));
	return syntax_from_list(parser, is_range ? SYNTAX_FOR_RANGE : SYNTAX_FOR_MAP, start,
				&parts);
}

/* let: "let" VARIABLE (":" type)? ("=" expression)? */
static struct syntax_node *parse_let(struct parser *parser)
{
	struct span start = parser_take(parser).span;
	struct syntax_list parts = { 0 };

	vec_push(&parts, parse_variable(parser));
	if (parser_accept(parser, ":"))
		vec_push(&parts, parse_variable_type(parser));
	if (parser_accept(parser, "="))
		vec_push(&parts, parse_expression(parser));
	return syntax_from_list(parser, SYNTAX_LET, start, &parts);
}

static struct syntax_node *parse_return(struct parser *parser)
{
	struct span start = parser_take(parser).span;
	struct syntax_list value = { 0 };

	if (!parser_sees(parser, ";") && !parser_sees(parser, "}"))
		vec_push(&value, parse_expression(parser));
	return syntax_from_list(parser, SYNTAX_RETURN, start, &value);
}

/* assignment: expression (("=" | "+=" | ...) expression)? */
static struct syntax_node *parse_assignment(struct parser *parser)
{
	struct syntax_node *target = parse_expression(parser), *value;
	enum operation operation = OP_ADD;
	bool is_plain = parser_sees(parser, "=");

	if (!is_plain && !token_is_update(parser_peek(parser, 0), &operation))
		return target;
	parser_take(parser);
	value = parse_expression(parser);
	if (is_plain && target->kind == SYNTAX_NAME && !strcmp(target->name, "_"))
		return SYNTAX(parser, SYNTAX_BLOCK, target->span, value);
	if (target->kind != SYNTAX_VARIABLE && target->kind != SYNTAX_MAP)
		parser_fail(parser, target->span, "only a $variable or a @map can be assigned to");
	value = SYNTAX(parser, is_plain ? SYNTAX_ASSIGN : SYNTAX_UPDATE, target->span, target,
		       value);
	value->operation = operation;
	return value;
}

/* One that ends with a block, and so needs no semicolon; or NULL. */
static struct syntax_node *parse_compound_statement(struct parser *parser)
{
	if (parser_sees(parser, "if"))
		return parse_if(parser);
	if (parser_sees(parser, "while"))
		return parse_repetition(parser, SYNTAX_WHILE);
	if (parser_sees(parser, "unroll"))
		return parse_repetition(parser, SYNTAX_UNROLL);
	if (parser_sees(parser, "for"))
		return parse_for(parser);
	return parser_sees(parser, "{") ? parse_block(parser) : NULL;
}

static struct syntax_node *parse_statement(struct parser *parser)
{
	struct syntax_node *statement = parse_compound_statement(parser);

	if (statement)
		return statement;
	if (parser_sees(parser, "let"))
		statement = parse_let(parser);
	else if (parser_sees(parser, "return"))
		statement = parse_return(parser);
	else if (parser_sees(parser, "break"))
		statement = parse_leaf(parser, SYNTAX_BREAK);
	else if (parser_sees(parser, "continue"))
		statement = parse_leaf(parser, SYNTAX_CONTINUE);
	else
		statement = parse_assignment(parser);
	if (!parser_sees(parser, ";") && !parser_sees(parser, "}"))
		parser_fail_expecting(parser, "';' or '}'");
	return statement;
}

/* block: "{" (statement | ";")* "}" */
struct syntax_node *parse_block(struct parser *parser)
{
	struct span start = parser_peek(parser, 0)->span;
	struct syntax_list statements = { 0 };
	bool has_value = false;
	struct syntax_node *block;

	parser_descend(parser);
	parser_expect(parser, "{");
	while (parser_continues_until(parser, "}")) {
		has_value = !parser_accept(parser, ";");
		if (has_value)
			vec_push(&statements, parse_statement(parser));
	}
	parser_ascend(parser);
	block = syntax_from_list(parser, SYNTAX_BLOCK, start, &statements);
	block->number = has_value;
	return block;
}
