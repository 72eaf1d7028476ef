#include "base/cstring.h"
#include "script/parser.h"

/* Higher binds tighter; 0 is no binary operator. */
static const struct {
	const char *text;
	int precedence;
} operators[] = {
	[OP_ADD] = { "+", 9 },	       [OP_SUBTRACT] = { "-", 9 },
	[OP_MULTIPLY] = { "*", 10 },   [OP_DIVIDE] = { "/", 10 },
	[OP_MODULO] = { "%", 10 },     [OP_BIT_AND] = { "&", 5 },
	[OP_BIT_OR] = { "|", 3 },      [OP_BIT_XOR] = { "^", 4 },
	[OP_SHIFT_LEFT] = { "<<", 8 }, [OP_SHIFT_RIGHT] = { ">>", 8 },
	[OP_EQUAL] = { "==", 6 },      [OP_NOT_EQUAL] = { "!=", 6 },
	[OP_LESS] = { "<", 7 },	       [OP_LESS_EQUAL] = { "<=", 7 },
	[OP_GREATER] = { ">", 7 },     [OP_GREATER_EQUAL] = { ">=", 7 },
	[OP_AND] = { "&&", 2 },	       [OP_OR] = { "||", 1 },
	[OP_NOT] = { "!", 0 },	       [OP_NEGATE] = { "-", 0 },
	[OP_COMPLEMENT] = { "~", 0 },
};

const char *operation_text(enum operation operation)
{
	return operators[operation].text;
}

static bool find_operator(const struct token *token, enum operation first, enum operation last,
			  enum operation *operation)
{
	for (*operation = first; *operation <= last; ++*operation) {
		if (token_is(token, operators[*operation].text))
			return true;
	}
	return false;
}

bool token_is_update(const struct token *token, enum operation *operation)
{
	if (token->kind != TOKEN_PUNCTUATION)
		return false;
	for (*operation = OP_ADD; *operation <= OP_SHIFT_RIGHT; ++*operation) {
		const char *text = operators[*operation].text;

		if (has_prefix(token->text, text) && !strcmp(token->text + strlen(text), "="))
			return true;
	}
	return false;
}

struct syntax_node *parse_leaf(struct parser *parser, enum syntax_kind kind)
{
	struct token token = parser_take(parser);
	struct syntax_node *syntax = syntax_new(parser, kind, token.span, NULL, 0);

	syntax->name = token.text;
	syntax->number = token.number;
	return syntax;
}

static void mention(struct parser *parser, const char *name)
{
	table_set_name(&parser->parse->front->mentioned, name, "");
}

static struct syntax_list parse_list(struct parser *parser, const char *closing)
{
	struct syntax_list list = { 0 };

	if (parser_accept(parser, closing))
		return list;
	do
		vec_push(&list, parse_argument(parser));
	while (parser_accept(parser, ","));
	parser_expect(parser, closing);
	return list;
}

/* parenthesized: "(" expression ")" | "(" ((NAME "=")? expression),* ")" */
static struct syntax_node *parse_parenthesized(struct parser *parser)
{
	struct span start = parser_take(parser).span;
	struct syntax_list members = { 0 };
	bool is_tuple = parser_sees(parser, ")");
	struct syntax_node *member = NULL;

	while (parser_continues_until(parser, ")")) {
		const char *label = NULL;

		if (parser_peek(parser, 0)->kind == TOKEN_NAME &&
		    token_is(parser_peek(parser, 1), "=")) {
			label = parser_take(parser).text;
			parser_take(parser);
		}
		member = parse_expression(parser);
		member->label = label;
		vec_push(&members, member);
		if (parser_accept(parser, ","))
			is_tuple = true;
		else if (!parser_sees(parser, ")"))
			parser_expect(parser, ")");
	}
	if (is_tuple || !member || member->label)
		return syntax_from_list(parser, SYNTAX_TUPLE, start, &members);
	vec_free(&members);
	return member;
}

/* map: MAP ("[" expression,+ "]")? */
static struct syntax_node *parse_map(struct parser *parser)
{
	struct syntax_node *map = parse_leaf(parser, SYNTAX_MAP), *entry;
	struct syntax_list keys;

	if (!parser_accept(parser, "["))
		return map;
	if (parser_sees(parser, "]"))
		parser_fail_expecting(parser, "a key");
	keys = parse_list(parser, "]");
	if (keys.count > 1) {
		struct syntax_node *tuple =
			syntax_from_list(parser, SYNTAX_TUPLE, keys.items[0]->span, &keys);

		tuple->span.end = tuple->children[tuple->child_count - 1]->span.end;
		vec_push(&keys, tuple);
	}
	entry = syntax_from_list(parser, SYNTAX_MAP, map->span, &keys);
	entry->name = map->name;
	return entry;
}

/*
 * ("sizeof" | "typeinfo") "(" type-or-expression ")"
 * | "offsetof" "(" type-or-expression "," NAME.+ ")"
 */
static struct syntax_node *parse_measure(struct parser *parser, enum syntax_kind kind)
{
	struct span start = parser_take(parser).span;
	struct syntax_list parts = { 0 };

	parser_expect(parser, "(");
	vec_push(&parts, parse_type_or_expression(parser));
	if (kind == SYNTAX_OFFSETOF) {
		parser_expect(parser, ",");
		do {
			if (parser_peek(parser, 0)->kind != TOKEN_NAME)
				parser_fail_expecting(parser, "a field's name");
			vec_push(&parts, parse_leaf(parser, SYNTAX_NAME));
		} while (parser_accept(parser, "."));
	}
	parser_expect(parser, ")");
	return syntax_from_list(parser, kind, start, &parts);
}

static struct syntax_node *parse_name(struct parser *parser)
{
	struct script_front *front = parser->parse->front;
	struct syntax_node *name, *call;
	struct syntax_list arguments;

	if (parser_sees(parser, "sizeof"))
		return parse_measure(parser, SYNTAX_SIZEOF);
	if (parser_sees(parser, "typeinfo") && token_is(parser_peek(parser, 1), "("))
		return parse_measure(parser, SYNTAX_TYPEINFO);
	if (parser_sees(parser, "offsetof"))
		return parse_measure(parser, SYNTAX_OFFSETOF);
	if (parser_sees(parser, "if"))
		return parse_if(parser);
	name = parse_leaf(parser, SYNTAX_NAME);
	mention(parser, name->name);
	/* A macro's call may be written name!(). */
	if (parser_sees(parser, "!") && token_is(parser_peek(parser, 1), "("))
		parser_take(parser);
	if (!parser_accept(parser, "("))
		return name;
	arguments = parse_list(parser, ")");
	call = syntax_from_list(parser, SYNTAX_CALL, name->span, &arguments);
	call->name = name->name;
	if (!strcmp(call->name, "getopt") && parser->parse->unit == front->units.items[0])
		vec_push(&front->getopts, call);
	return call;
}

/* Neighbouring literals join, as in C: that is how a #define goes into a format. */
static struct syntax_node *parse_string(struct parser *parser)
{
	struct syntax_node *string = parse_leaf(parser, SYNTAX_STRING);
	struct buffer text = { 0 };

	if (parser_peek(parser, 0)->kind != TOKEN_STRING)
		return string;
	buffer_add_text(&text, string->name);
	while (parser_peek(parser, 0)->kind == TOKEN_STRING && text.length <= MAX_BLOB_CAPACITY)
		buffer_add_text(&text, parser_take(parser).text);
	string = syntax_new(parser, SYNTAX_STRING, string->span, NULL, 0);
	string->name = arena_strdup(parser->arena, buffer_text(&text));
	string->number = text.length;
	buffer_free(&text);
	return string;
}

static struct syntax_node *parse_primary(struct parser *parser)
{
	switch (parser_peek(parser, 0)->kind) {
	case TOKEN_INTEGER:
		return parse_leaf(parser, SYNTAX_INTEGER);
	case TOKEN_FLOAT:
		return parse_leaf(parser, SYNTAX_FLOAT);
	case TOKEN_STRING:
		return parse_string(parser);
	case TOKEN_VARIABLE:
		return parse_leaf(parser, SYNTAX_VARIABLE);
	case TOKEN_PARAMETER:
		return parse_leaf(parser, SYNTAX_PARAMETER);
	case TOKEN_MAP:
		return parse_map(parser);
	case TOKEN_NAME:
		return parse_name(parser);
	default:
		break;
	}
	if (parser_sees(parser, "("))
		return parse_parenthesized(parser);
	if (parser_sees(parser, "{"))
		return parse_block(parser);
	if (parser_sees(parser, "$#"))
		return parse_leaf(parser, SYNTAX_PARAMETER_COUNT);
	parser_fail_expecting(parser, "an expression");
	return parse_leaf(parser, SYNTAX_INTEGER);
}

static struct syntax_node *parse_member(struct parser *parser, struct syntax_node *value)
{
	struct token token;
	struct syntax_node *member;

	if (parser_peek(parser, 0)->kind == TOKEN_INTEGER)
		token = parser_take(parser);
	else
		token = parser_take_kind(parser, TOKEN_NAME, "a field's name");
	member = SYNTAX(parser, SYNTAX_MEMBER, value->span, value);
	member->name = token.kind == TOKEN_INTEGER ? NULL : token.text;
	member->number = token.number;
	return member;
}

static bool sees_step(struct parser *parser)
{
	return parser_sees(parser, "++") || parser_sees(parser, "--");
}

static struct syntax_node *new_step(struct parser *parser, struct span start,
				    struct syntax_node *target, struct token step)
{
	struct syntax_node *syntax = SYNTAX(parser, SYNTAX_STEP, start, target);

	if (target->kind != SYNTAX_VARIABLE && target->kind != SYNTAX_MAP)
		parser_fail(parser, syntax->span, "%s needs a variable or a map", step.text);
	syntax->operation = token_is(&step, "++") ? OP_ADD : OP_SUBTRACT;
	return syntax;
}

/* postfix: primary (("." | "->") (NAME | INTEGER) | "[" expression "]" | "++" | "--")* */
static struct syntax_node *parse_postfix(struct parser *parser)
{
	struct syntax_node *value = parse_primary(parser);

	for (;;) {
		if (parser_accept(parser, ".") || parser_accept(parser, "->")) {
			value = parse_member(parser, value);
		} else if (parser_accept(parser, "[")) {
			struct syntax_node *index = parse_expression(parser);

			parser_expect(parser, "]");
			value = SYNTAX(parser, SYNTAX_INDEX, value->span, value, index);
		} else if (sees_step(parser)) {
			value = new_step(parser, value->span, value, parser_take(parser));
			value->number = 1;
		} else {
			return value;
		}
	}
}

static struct syntax_node *parse_prefixed(struct parser *parser)
{
	struct token token = *parser_peek(parser, 0);
	enum syntax_kind kind = SYNTAX_UNARY;
	struct syntax_node *type, *value;
	enum operation operation;

	if (parser_sees_cast(parser)) {
		parser_take(parser);
		type = parse_type(parser);
		parser_expect(parser, ")");
		value = parse_unary(parser);
		return SYNTAX(parser, SYNTAX_CAST, token.span, type, value);
	}
	if (sees_step(parser)) {
		parser_take(parser);
		return new_step(parser, token.span, parse_unary(parser), token);
	}
	if (parser_accept(parser, "+"))
		return parse_unary(parser);

	if (!find_operator(&token, OP_NOT, OP_COMPLEMENT, &operation)) {
		if (token_is(&token, "*"))
			kind = SYNTAX_POINTEE;
		else if (token_is(&token, "&"))
			kind = SYNTAX_ADDRESS;
		else if (token_is(&token, "comptime"))
			kind = SYNTAX_COMPTIME;
		else
			return parse_postfix(parser);
	}
	parser_take(parser);
	value = parse_unary(parser);
	value = SYNTAX(parser, kind, token.span, value);
	value->operation = operation;
	return value;
}

/* unary: ("(" type ")" | "!" | "-" | "+" | "~" | "*" | "&" | "++" | "--" | "comptime")* postfix */
struct syntax_node *parse_unary(struct parser *parser)
{
	struct syntax_node *syntax;

	parser_descend(parser);
	syntax = parse_prefixed(parser);
	parser_ascend(parser);
	return syntax;
}

/* A predicate may divide: only the slash before the clause's brace ends it. */
static bool sees_predicate_end(struct parser *parser)
{
	return parser->in_predicate && parser_sees(parser, "/") &&
	       (token_is(parser_peek(parser, 1), "{") || parser_peek(parser, 1)->kind == TOKEN_END);
}

static struct syntax_node *parse_binary(struct parser *parser, int least_precedence)
{
	struct syntax_node *left = parse_unary(parser);
	enum operation operation;

	while (find_operator(parser_peek(parser, 0), OP_ADD, OP_OR, &operation) &&
	       operators[operation].precedence >= least_precedence && !sees_predicate_end(parser)) {
		struct syntax_node *right;

		parser_take(parser);
		parser_descend(parser);
		right = parse_binary(parser, operators[operation].precedence + 1);
		parser_ascend(parser);
		left = SYNTAX(parser, SYNTAX_BINARY, left->span, left, right);
		left->operation = operation;
	}
	return left;
}

/* expression: binary ("?" expression ":" expression)? */
struct syntax_node *parse_expression(struct parser *parser)
{
	struct syntax_node *condition = parse_binary(parser, 1), *then, *otherwise;

	if (!parser_accept(parser, "?"))
		return condition;
	parser_descend(parser);
	then = parse_expression(parser);
	parser_expect(parser, ":");
	otherwise = parse_expression(parser);
	parser_ascend(parser);
	return SYNTAX(parser, SYNTAX_IF, condition->span, condition, then, otherwise);
}
