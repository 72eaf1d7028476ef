/* C declarations: in a script, in a header, and made from debug information. */
#include "script/parse_c.h"

#define MAX_DERIVATIONS 32

enum c_word {
	WORD_VOID,
	WORD_CHAR,
	WORD_SHORT,
	WORD_INT,
	WORD_LONG,
	WORD_SIGNED,
	WORD_UNSIGNED,
	WORD_FLOAT,
	WORD_DOUBLE,
	WORD_INT128,
	WORD_COUNT,
};

static const char *const type_words[] = { "void",   "char",	"short", "int",	   "long",
					  "signed", "unsigned", "float", "double", "__int128" };
static const char *const tag_words[] = { "struct", "union", "enum" };
static const char *const qualifiers[] = { "const",   "volatile",     "restrict",      "__restrict",
					  "_Atomic", "__volatile__", "__extension__", "__user" };

/* What a declarator does to its base type, innermost last. */
struct declarator {
	const char *name;
	struct derivation {
		enum {
			DERIVE_POINTER,
			DERIVE_ARRAY,
			DERIVE_FUNCTION
		} kind;
		uint64_t count;
	} steps[MAX_DERIVATIONS];
	size_t step_count;
};

static int find_word(const struct token *token, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (token_is(token, words[i]))
			return (int)i;
	}
	return -1;
}

#define WORD_INDEX(token, words) find_word(token, words, ARRAY_SIZE(words))

static const struct type *find_typedef(struct parser *parser, const struct token *token)
{
	const struct c_scope *scope = parser->parse->scope;
	const struct type *type;

	if (token->kind != TOKEN_NAME)
		return NULL;
	type = table_get_name(&scope->typedefs, token->text);
	return type ? type : type_named(token->text, c_word_size(scope));
}

bool parser_sees_type(struct parser *parser, size_t distance)
{
	const struct token *token = parser_peek(parser, distance);

	return token->kind == TOKEN_NAME &&
	       (WORD_INDEX(token, type_words) >= 0 || WORD_INDEX(token, tag_words) >= 0 ||
		WORD_INDEX(token, qualifiers) >= 0 || find_typedef(parser, token));
}

int64_t parse_c_constant(struct parser *parser)
{
	struct syntax_node *syntax = parse_expression(parser);
	struct parse *parse = parser->parse;
	int64_t value = 0;

	if (!parse->failed &&
	    check_c_constant(parse->front, parse->scope, syntax, &value, parse->err))
		parse->failed = true;
	return value;
}

void parser_skip_nested(struct parser *parser, const char *opening, const char *closing)
{
	for (size_t depth = 1; depth && !parser->parse->failed;) {
		if (!parser_continues_until(parser, closing)) {
			depth--;
			continue;
		}
		depth += parser_sees(parser, opening);
		parser_take(parser);
	}
}

void parse_c_qualifiers(struct parser *parser)
{
	while (WORD_INDEX(parser_peek(parser, 0), qualifiers) >= 0)
		parser_take(parser);
}

static void add_step(struct parser *parser, struct declarator *declarator, struct derivation step)
{
	if (declarator->step_count == MAX_DERIVATIONS)
		parser_fail(parser, parser->previous, "this type is nested too deeply");
	else
		declarator->steps[declarator->step_count++] = step;
}

/* declarator: "*"* ("(" declarator ")" | NAME)? ("[" constant? "]" | "(" parameters ")")* */
static void parse_declarator_steps(struct parser *parser, struct declarator *declarator)
{
	size_t stars = 0;

	parser_descend(parser);
	for (; parser_accept(parser, "*"); stars++)
		parse_c_qualifiers(parser);
	if (parser_accept(parser, "(")) {
		parse_declarator_steps(parser, declarator);
		parser_expect(parser, ")");
	} else if (parser_peek(parser, 0)->kind == TOKEN_NAME) {
		declarator->name = parser_take(parser).text;
	}
	for (;;) {
		struct derivation step = { .kind = DERIVE_FUNCTION };

		if (parser_accept(parser, "(")) {
			parser_skip_nested(parser, "(", ")");
		} else if (parser_accept(parser, "[")) {
			step.kind = DERIVE_ARRAY;
			step.count = parser_sees(parser, "]") ? 0 : parse_c_constant(parser);
			parser_expect(parser, "]");
		} else {
			break;
		}
		add_step(parser, declarator, step);
	}
	while (stars--)
		add_step(parser, declarator, (struct derivation){ .kind = DERIVE_POINTER });
	parser_ascend(parser);
}

void parser_require_complete(struct parser *parser, const struct type *type)
{
	if (type_is_incomplete(type))
		parser_fail(parser, parser->previous,
			    "the size of %s is not known; define it first",
			    type->kind == TYPE_VOID ? "void" : type_describe(type, parser->arena));
}

const struct type *parse_c_declarator(struct parser *parser, const struct type *type,
				      const char **name)
{
	struct script_front *front = parser->parse->front;
	struct declarator declarator = { 0 };

	parse_declarator_steps(parser, &declarator);
	*name = declarator.name;
	while (declarator.step_count-- && type) {
		struct derivation step = declarator.steps[declarator.step_count];

		if (step.kind == DERIVE_POINTER) {
			type = type_pointer(front, type, c_word_size(parser->parse->scope));
		} else if (step.kind == DERIVE_FUNCTION) {
			type = &type_void;
		} else {
			parser_require_complete(parser, type);
			type = type_array(front, type, step.count);
		}
	}
	if (!type)
		parser_fail(parser, parser->previous, "this array's size is out of range");
	return type ? type : &type_char;
}

static const struct type *parse_type_words(struct parser *parser)
{
	size_t seen[WORD_COUNT] = { 0 };
	uint32_t size = 4;
	int word;

	while ((word = WORD_INDEX(parser_peek(parser, 0), type_words)) >= 0) {
		seen[word]++;
		parser_take(parser);
		parse_c_qualifiers(parser);
	}
	if (seen[WORD_VOID])
		return &type_void;
	if (seen[WORD_INT128] || (seen[WORD_DOUBLE] && seen[WORD_LONG]))
		return c_opaque_number(parser, seen[WORD_INT128] ? "__int128" : "long double");
	if (seen[WORD_FLOAT] || seen[WORD_DOUBLE])
		return seen[WORD_FLOAT] ? &type_float : &type_double;
	if (seen[WORD_CHAR] && !seen[WORD_SIGNED] && !seen[WORD_UNSIGNED])
		return &type_char;
	if (seen[WORD_CHAR] || seen[WORD_SHORT])
		size = seen[WORD_CHAR] ? 1 : 2;
	else if (seen[WORD_LONG])
		size = seen[WORD_LONG] > 1 ? 8 : c_word_size(parser->parse->scope);
	return type_integer(size, !seen[WORD_UNSIGNED]);
}

static const struct type *parse_typedef_name(struct parser *parser)
{
	struct token name = parser_take_kind(parser, TOKEN_NAME, "a type");
	const struct type *type = find_typedef(parser, &name);
	struct suggestion suggestion = { .wanted = name.text };

	if (type)
		return type;
	if (!parser->parse->failed) {
		type_offer_names(&suggestion);
		suggestion_offer_keys(&suggestion, &parser->parse->scope->typedefs);
		parser_fail(parser, name.span, "unknown type %s%s", name.text,
			    suggestion_text(&suggestion, parser->arena));
	}
	return &type_char;
}

const struct type *parse_c_specifiers(struct parser *parser)
{
	const struct type *type;

	parser_descend(parser);
	parse_c_qualifiers(parser);
	if (WORD_INDEX(parser_peek(parser, 0), tag_words) >= 0)
		type = parse_c_tagged(parser);
	else if (WORD_INDEX(parser_peek(parser, 0), type_words) >= 0)
		type = parse_type_words(parser);
	else
		type = parse_typedef_name(parser);
	parse_c_qualifiers(parser);
	parser_ascend(parser);
	return type;
}

static const struct type *with_alignment(struct parser *parser, const struct type *type,
					 uint32_t alignment)
{
	struct compound_type *copy;

	if (type->kind != TYPE_STRUCT || type_is_incomplete(type)) {
		parser_fail(parser, parser->previous,
			    "only a struct's typedef can be aligned; align the field instead");
		return type;
	}
	copy = arena_copy(parser->arena, type, sizeof(*copy));
	copy->alignment = alignment;
	return &copy->type;
}

/* typedef: "typedef" specifiers declarator,+ */
static void parse_typedef(struct parser *parser)
{
	const struct type *base = parse_c_specifiers(parser);

	do {
		struct c_attributes attributes = { 0 };
		const char *name;
		const struct type *type = parse_c_declarator(parser, base, &name);

		if (!name) {
			parser_fail_expecting(parser, "a name for the type");
			return;
		}
		parse_c_attributes(parser, &attributes);
		if (attributes.alignment)
			type = with_alignment(parser, type, attributes.alignment);
		table_set_name(&parser->parse->scope->typedefs, name, type);
	} while (parser_accept(parser, ","));
}

void parse_c_definition(struct parser *parser)
{
	if (parser_accept(parser, "typedef"))
		parse_typedef(parser);
	else
		parse_c_specifiers(parser);
	parser_accept(parser, ";");
}

/* Variables and functions mean nothing to a script. */
static void skip_declaration(struct parser *parser)
{
	while (parser_continues_until(parser, ";")) {
		if (parser_peek(parser, 0)->kind == TOKEN_ERROR)
			parser_fail_expecting(parser, "C");
		if (parser_accept(parser, "{")) {
			parser_skip_nested(parser, "{", "}");
			return;
		}
		parser_take(parser);
	}
}

void parse_c_text(struct parser *parser)
{
	while (parser_peek(parser, 0)->kind != TOKEN_END) {
		parse_c_qualifiers(parser);
		if (parser_accept(parser, "typedef"))
			parse_typedef(parser);
		else if (WORD_INDEX(parser_peek(parser, 0), tag_words) >= 0)
			parse_c_specifiers(parser);
		skip_declaration(parser);
	}
}

static struct parser open_debug_text(struct parse *parse, const char *text)
{
	return parser_open(
		parse, source_new(&parse->front->arena, "debug information", text, strlen(text)));
}

int parse_site_definitions(struct script_front *front, struct c_scope *scope, const char *text,
			   struct error *err)
{
	struct parse parse = { .front = front, .scope = scope, .err = err };
	struct parser parser = open_debug_text(&parse, text);

	parse_c_text(&parser);
	parser_close(&parser);
	return parse_finish(&parse);
}

int parse_site_type(struct script_front *front, struct c_scope *scope, const char *text,
		    const struct type **type, struct error *err)
{
	struct parse parse = { .front = front, .scope = scope, .err = err };
	struct parser parser = open_debug_text(&parse, text);
	const char *name;

	*type = parse_c_declarator(&parser, parse_c_specifiers(&parser), &name);
	parser_take_kind(&parser, TOKEN_END, "the end of the type");
	parser_close(&parser);
	return parse_finish(&parse);
}
