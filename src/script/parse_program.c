/* The top level of a script: definitions, configuration, macros and clauses. */
#include <inttypes.h>

#include "script/parser.h"

#define MAX_OVERLOADS 64

/* Probes, settings and declarations are noted only once, though a text may be parsed again. */
static bool is_first_parse(const struct parser *parser)
{
	return parser->parse->unit == parser->parse->front->units.items[0];
}

/* config: "config" "=" "{" (NAME "=" (NAME | INTEGER | STRING));* "}" */
static void parse_config(struct parser *parser)
{
	struct parse *parse = parser->parse;

	parser_expect(parser, "=");
	parser_expect(parser, "{");
	while (parser_continues_until(parser, "}")) {
		struct token name = parser_take_kind(parser, TOKEN_NAME, "a setting's name"), value;
		enum token_kind kind;

		parser_expect(parser, "=");
		kind = parser_peek(parser, 0)->kind;
		if (kind != TOKEN_NAME && kind != TOKEN_INTEGER && kind != TOKEN_STRING)
			parser_fail_expecting(parser, "a value");
		value = parser_take(parser);
		if (kind == TOKEN_INTEGER)
			value.text = arena_printf(parser->arena, "%" PRIu64, value.number);
		if (!parse->failed && is_first_parse(parser) &&
		    config_set(parse->front, name.text, value.text, name.span, parse->err))
			parse->failed = true;
		parser_accept(parser, ";");
	}
}

/* declaration: "let" MAP "=" NAME "(" expression ")" ";" */
static void parse_map_declaration(struct parser *parser)
{
	struct syntax_node *map, *kind;

	if (parser_peek(parser, 0)->kind != TOKEN_MAP)
		parser_fail_expecting(parser, "a @map (variables are declared inside a probe)");
	map = parse_leaf(parser, SYNTAX_MAP);
	parser_expect(parser, "=");
	kind = parse_unary(parser);
	parser_expect(parser, ";");
	if (is_first_parse(parser))
		vec_push(&parser->parse->front->map_declarations,
			 SYNTAX(parser, SYNTAX_LET, map->span, map, kind));
}

static bool same_parameters(const struct syntax_node *a, const struct syntax_node *b)
{
	if (a->child_count != b->child_count)
		return false;
	for (size_t i = 0; i < a->child_count; i++) {
		if (a->children[i]->kind != b->children[i]->kind)
			return false;
	}
	return true;
}

static void check_signature(struct parser *parser, const struct macro *macro)
{
	const struct syntax_node *signature = macro->signature;
	struct table names = { 0 };
	size_t overloads = 0;

	for (size_t i = 0; i < signature->child_count && !parser->parse->failed; i++) {
		const struct syntax_node *parameter = signature->children[i];

		if (parameter->child_count ||
		    (parameter->kind != SYNTAX_NAME && parameter->kind != SYNTAX_VARIABLE &&
		     parameter->kind != SYNTAX_MAP))
			parser_fail(parser, parameter->span,
				    "a macro's parameter is a name, a $variable or a @map");
		else if (table_get_name(&names, parameter->name))
			parser_fail(parser, parameter->span, "%s is a parameter twice",
				    parameter->name);
		else
			table_set_name(&names, parameter->name, parameter);
	}
	table_free(&names);
	for (const struct macro *other = macro->overload; other; other = other->overload) {
		if (same_parameters(signature, other->signature) || ++overloads == MAX_OVERLOADS)
			parser_fail(parser, signature->span, "the macro %s is already defined",
				    signature->name);
	}
}

/* macro: "macro" NAME ("(" (NAME | VARIABLE | MAP),* ")")? block */
static void parse_macro(struct parser *parser)
{
	struct table *macros = &parser->parse->unit->macros;
	struct macro *macro = arena_new(parser->arena, struct macro);

	macro->signature = parse_unary(parser);
	if (macro->signature->kind != SYNTAX_CALL && macro->signature->kind != SYNTAX_NAME) {
		parser_fail(parser, macro->signature->span, "expected macro NAME(PARAMETERS)");
		return;
	}
	macro->overload = table_get_name(macros, macro->signature->name);
	check_signature(parser, macro);
	parser->signature = macro->signature;
	macro->body = parse_block(parser);
	parser->signature = NULL;
	table_set_name(macros, macro->signature->name, macro);
}

/* clause: probes ("/" expression "/")? block */
static void parse_clause(struct parser *parser)
{
	struct script_front *front = parser->parse->front;
	struct span start = parser_peek(parser, 0)->span;
	struct syntax_node *predicate = NULL, *body;
	struct clause *clause = NULL;

	if (is_first_parse(parser)) {
		vec_push(&front->clauses, (struct clause){ 0 });
		clause = vec_last(&front->clauses);
	}
	if (!front->options.is_internal || (!parser_sees(parser, "/") && !parser_sees(parser, "{")))
		parse_probes(parser, clause);
	else if (clause)
		clause->wants_sites = true;

	if (parser_accept(parser, "/")) {
		parser->in_predicate = true;
		predicate = parse_expression(parser);
		parser->in_predicate = false;
		parser_expect(parser, "/");
	}
	body = parse_block(parser);
	vec_push(&parser->parse->unit->clauses,
		 predicate ? SYNTAX(parser, SYNTAX_CLAUSE, start, body, predicate)
			   : SYNTAX(parser, SYNTAX_CLAUSE, start, body));
}

/* import: "import" STRING ";" */
static void parse_import(struct parser *parser)
{
	struct token name = parser_take_kind(parser, TOKEN_STRING, "a file's name in quotes");

	parser_expect(parser, ";");
	import_script(parser, name.text, name.span);
}

/* A provider may be called `config` or `enum`. */
static bool sees_keyword(struct parser *parser, const char *word)
{
	const struct token *token = parser_peek(parser, 0);

	return token_is(token, word) && !strchr(":/.-", token->span.source->text[token->span.end]);
}

static bool accept_keyword(struct parser *parser, const char *word)
{
	return sees_keyword(parser, word) && parser_accept(parser, word);
}

static void parse_item(struct parser *parser)
{
	if (parser_accept(parser, ";"))
		return;
	if (sees_keyword(parser, "struct") || sees_keyword(parser, "union") ||
	    sees_keyword(parser, "enum") || sees_keyword(parser, "typedef"))
		parse_c_definition(parser);
	else if (accept_keyword(parser, "config"))
		parse_config(parser);
	else if (accept_keyword(parser, "let"))
		parse_map_declaration(parser);
	else if (accept_keyword(parser, "macro"))
		parse_macro(parser);
	else if (accept_keyword(parser, "import"))
		parse_import(parser);
	else if (accept_keyword(parser, "fn"))
		parser_fail(parser, parser->previous, "fn is not supported; write a macro");
	else if (parser_peek(parser, 0)->kind == TOKEN_ERROR &&
		 parser_peek(parser, 0)->span.end == parser->lexer.source->length)
		parser_fail_expecting(parser, "a probe");
	else
		parse_clause(parser);
}

void parse_items(struct parser *parser)
{
	while (parser_peek(parser, 0)->kind != TOKEN_END)
		parse_item(parser);
}

int parse_text(struct script_front *front, struct unit *unit, struct text text, struct error *err)
{
	struct parse parse = { .front = front, .unit = unit, .scope = &unit->scope, .err = err };
	struct parser parser = parser_open(&parse, text.source);

	if (text.defined_name) {
		table_set_name(&unit->definitions, text.defined_name, parse_expression(&parser));
		parser_take_kind(&parser, TOKEN_END, "an operator or the end of the expression");
	}
	parse_items(&parser);
	parser_close(&parser);
	return parse_finish(&parse);
}
