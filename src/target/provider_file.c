/*
 * Only providers, typedefs and #defines that stand for a type are understood; all else at the top
 * level is skipped. There is no preprocessor: both sides of an #if are read, and a probe declared
 * twice keeps both signatures, of which the note later picks one.
 */
#include "target/provider_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/cstring.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_DECLARATIONS 8 /* of one probe */
#define MAX_PROBES 65536

struct c_type {
	struct parameter parameter;
	const char *shown_as; /* an argument type, or NULL for the note's */
	bool is_plain_char;
};

struct token {
	const char *start;
	size_t length; /* 0 at the end */
};

struct parser {
	const char *path, *text, *at;
	struct token token;
	bool in_directive;
	struct table types; /* name to struct c_type */
	struct table *signatures;
	struct arena *arena;
	struct error *err;
};

struct declaration {
	struct c_type type;
	bool has_type;
	struct token name, bound; /* as in name[bound] */
};

/* clang-format off */
#define INTEGER(size) { { PARAMETER_INTEGER, size }, NULL, false }
#define POINTER(shown_as) { { PARAMETER_POINTER, 0 }, shown_as, false }
static const struct {
	const char *name;
	struct c_type type;
} known_types[] = {
	{ "bool", INTEGER(1) },    { "_Bool", INTEGER(1) },    { "void", INTEGER(1) },
	{ "int8_t", INTEGER(1) },  { "uint8_t", INTEGER(1) },
	{ "int16_t", INTEGER(2) }, { "uint16_t", INTEGER(2) },
	{ "int32_t", INTEGER(4) }, { "uint32_t", INTEGER(4) },
	{ "int64_t", INTEGER(8) }, { "uint64_t", INTEGER(8) },
	{ "size_t", INTEGER(0) },  { "ssize_t", INTEGER(0) },
	{ "intptr_t", INTEGER(0) }, { "uintptr_t", INTEGER(0) },
	{ "float", { { PARAMETER_FLOAT, 4 }, "f32", false } },
	{ "double", { { PARAMETER_FLOAT, 8 }, "f64", false } },
	{ "string", POINTER("str") }, { "_usymaddr", POINTER("sym") },
};
/* clang-format on */

static bool is_word_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_';
}

static bool is_name(struct token token)
{
	return token.length && is_word_byte(*token.start) && !isdigit((unsigned char)*token.start);
}

static bool token_is(struct token token, const char *text)
{
	return token.length == strlen(text) && !memcmp(token.start, text, token.length);
}

static const char *skip_blanks(const char *at, bool stop_at_newline)
{
	for (;;) {
		if (has_prefix(at, "/*")) {
			const char *end = strstr(at + 2, "*/");

			at = end ? end + 2 : at + strlen(at);
		} else if (has_prefix(at, "//")) {
			at += strcspn(at, "\n");
		} else if (has_prefix(at, "\\\n") || has_prefix(at, "\\\r\n")) {
			at = strchr(at, '\n') + 1;
		} else if (isspace((unsigned char)*at) && !(stop_at_newline && *at == '\n')) {
			at++;
		} else {
			return at;
		}
	}
}

static void read_token(struct parser *parser)
{
	const char *start = skip_blanks(parser->at, parser->in_directive), *end = start;

	while (is_word_byte(*end))
		end++;
	if (*start == '"') {
		end = start + 1 + strcspn(start + 1, "\"\n");
		end += *end == '"';
	} else if (end == start && *start && *start != '\n') {
		end++;
	}
	parser->token = (struct token){ start, (size_t)(end - start) };
	parser->at = end;
}

/* Directives are passed over here; read_definitions() has already taken what they say. */
static void advance(struct parser *parser)
{
	read_token(parser);
	while (!parser->in_directive && token_is(parser->token, "#")) {
		parser->in_directive = true;
		while (parser->token.length)
			read_token(parser);
		parser->in_directive = false;
		read_token(parser);
	}
}

static bool take(struct parser *parser, const char *text)
{
	if (!token_is(parser->token, text))
		return false;
	advance(parser);
	return true;
}

static int expected(const struct parser *parser, const char *what)
{
	const struct token *token = &parser->token;
	size_t line = 1;

	for (const char *at = parser->text; at < token->start; at++)
		line += *at == '\n';
	if (!token->length)
		return error_set(parser->err, EBADMSG, "%s:%zu: expected %s, but the file ends",
				 parser->path, line, what);
	return error_set(parser->err, EBADMSG, "%s:%zu: expected %s, but found '%.*s'",
			 parser->path, line, what, token->length > 40 ? 40 : (int)token->length,
			 token->start);
}

/* One token, or a whole bracketed group. */
static void skip_item(struct parser *parser)
{
	size_t depth = 0;

	do {
		if (!parser->token.length)
			return;
		if (strchr("({[", *parser->token.start))
			depth++;
		else if (depth && strchr(")}]", *parser->token.start))
			depth--;
		advance(parser);
	} while (depth);
}

static struct c_type type_called(const struct parser *parser, struct token name)
{
	const struct c_type *defined = table_get(&parser->types, name.start, name.length);

	if (defined)
		return *defined;
	for (size_t i = 0; i < ARRAY_SIZE(known_types); i++)
		if (token_is(name, known_types[i].name))
			return known_types[i].type;
	return (struct c_type){ 0 };
}

static void make_pointer(struct c_type *type)
{
	*type = (struct c_type)POINTER(type->is_plain_char ? "str" : "hex");
}

/* One of the words that combine, as in "unsigned long long int". */
static bool take_integer_word(struct parser *parser, struct declaration *declaration)
{
	struct c_type *type = &declaration->type;
	uint8_t size = declaration->has_type ? type->parameter.size : 4;
	bool is_plain_char = !declaration->has_type && token_is(parser->token, "char");

	if (take(parser, "char"))
		size = 1;
	else if (take(parser, "short"))
		size = 2;
	else if (take(parser, "long"))
		size = size ? 0 : 8;
	else if (!take(parser, "int") && !take(parser, "unsigned") && !take(parser, "signed"))
		return false;
	*type = (struct c_type){ { PARAMETER_INTEGER, size }, NULL, is_plain_char };
	declaration->has_type = true;
	return true;
}

static bool take_tagged_type(struct parser *parser, struct declaration *declaration)
{
	if (take(parser, "enum"))
		declaration->type = (struct c_type)INTEGER(4);
	else if (!take(parser, "struct") && !take(parser, "union") && !take(parser, "class"))
		return false;
	if (is_name(parser->token))
		advance(parser);
	if (token_is(parser->token, "{"))
		skip_item(parser);
	declaration->has_type = true;
	return true;
}

/* (*name)(parameters), after the first parenthesis */
static void take_function_pointer(struct parser *parser, struct declaration *declaration)
{
	while (take(parser, "*"))
		declaration->type = (struct c_type)POINTER("sym");
	if (is_name(parser->token)) {
		declaration->name = parser->token;
		advance(parser);
	}
	if (take(parser, ")") && token_is(parser->token, "("))
		skip_item(parser);
}

static void take_array(struct parser *parser, struct declaration *declaration)
{
	struct parser inside = *parser;
	bool of_bytes = declaration->type.parameter.size == 1;

	advance(&inside);
	if (of_bytes && *skip_blanks(inside.at, false) == ']')
		declaration->bound = inside.token;
	make_pointer(&declaration->type);
	skip_item(parser);
}

/* Stops at the first token that cannot be part of one. */
static struct declaration parse_declaration(struct parser *parser)
{
	struct declaration declaration = { 0 };

	for (;;) {
		if (take(parser, "const") || take(parser, "volatile") || take(parser, "restrict") ||
		    take(parser, "userland") || take_integer_word(parser, &declaration) ||
		    take_tagged_type(parser, &declaration))
			continue;
		if (is_name(parser->token) && !declaration.name.length) {
			if (declaration.has_type && !token_is(parser->token, "double"))
				declaration.name = parser->token;
			else
				declaration.type = type_called(parser, parser->token);
			declaration.has_type = true;
			advance(parser);
		} else if (declaration.has_type && take(parser, "*")) {
			make_pointer(&declaration.type);
		} else if (declaration.has_type && token_is(parser->token, "[")) {
			take_array(parser, &declaration);
		} else if (declaration.has_type && take(parser, "(")) {
			take_function_pointer(parser, &declaration);
		} else {
			return declaration;
		}
	}
}

static void define_type(struct parser *parser, struct token name, const struct c_type *type)
{
	if (is_name(name))
		table_intern(&parser->types, name.start, name.length)->value =
			arena_copy(parser->arena, type, sizeof(*type));
}

/* #define NAME TYPE, after the # */
static void parse_directive(struct parser *parser)
{
	parser->in_directive = true;
	advance(parser);
	if (take(parser, "define")) {
		struct token name = parser->token;
		struct declaration meaning;

		advance(parser);
		meaning = parse_declaration(parser);
		if (meaning.has_type && !meaning.name.length && !parser->token.length)
			define_type(parser, name, &meaning.type);
	}
	while (parser->token.length)
		advance(parser);
	parser->in_directive = false;
}

static void read_definitions(struct parser *parser)
{
	for (read_token(parser); parser->token.length; read_token(parser))
		if (token_is(parser->token, "#"))
			parse_directive(parser);
	parser->at = parser->text;
}

static bool has_integer_called(const struct signature *signature, const char *name)
{
	for (size_t i = 0; i < signature->list.count; i++) {
		const struct argument_spec *spec = &signature->list.items[i];

		if (spec->name && !strcmp(spec->name, name))
			return !spec->type;
	}
	return false;
}

/* text[len] and bytes[16] have that length. A C string in a fixed array still ends at its NUL. */
static void add_length(struct parser *parser, struct signature *signature, size_t position,
		       struct token bound)
{
	struct argument_spec *spec = &signature->list.items[position];
	const char *text = arena_copy(parser->arena, bound.start, bound.length);
	bool is_text = spec->type->format == FORMAT_STRING;
	unsigned long number = strtoul(text, NULL, 0);

	if (has_integer_called(signature, text))
		spec->length_name = text;
	else if (!is_text && number && number <= MAX_ARGUMENT_LENGTH)
		spec->length = (uint32_t)number;
	else
		return;
	if (!is_text)
		spec->type = argument_type_find("buf");
}

/* A name such as arg1 on the first argument would mislead, since arguments count from 0. */
static const char *usable_name(struct parser *parser, const struct signature *signature,
			       struct token token)
{
	const char *name =
		token.length ? arena_copy(parser->arena, token.start, token.length) : NULL;

	if (!name || (has_prefix(name, "arg") && isdigit((unsigned char)name[3])))
		return NULL;
	for (size_t i = 0; i < signature->list.count; i++)
		if (signature->list.items[i].name && !strcmp(signature->list.items[i].name, name))
			return NULL;
	return name;
}

/* void | [declaration {, declaration}], and the closing parenthesis */
static int parse_parameters(struct parser *parser, struct signature *signature)
{
	struct argument_list *list = &signature->list;
	struct token bounds[MAX_ARGUMENTS];

	if (token_is(parser->token, "void") && *skip_blanks(parser->at, false) == ')')
		advance(parser);
	while (!take(parser, ")")) {
		struct declaration declaration;

		if (list->count == MAX_ARGUMENTS)
			return expected(parser,
					"')' after 12 arguments, the most that a probe has");
		if (list->count && !take(parser, ","))
			return expected(parser, "',' or ')'");
		declaration = parse_declaration(parser);
		if (!declaration.has_type)
			return expected(parser, "the type of an argument");
		list->items[list->count].name = usable_name(parser, signature, declaration.name);
		if (declaration.type.shown_as)
			list->items[list->count].type =
				argument_type_find(declaration.type.shown_as);
		signature->parameters[list->count] = declaration.type.parameter;
		bounds[list->count++] = declaration.bound;
	}
	for (size_t i = 0; i < list->count; i++)
		if (bounds[i].length && list->items[i].type)
			add_length(parser, signature, i, bounds[i]);
	return 0;
}

static void add_signature(struct parser *parser, struct token provider, struct token name,
			  struct signature *signature)
{
	const char *label = arena_printf(parser->arena, "%.*s:%.*s", (int)provider.length,
					 provider.start, (int)name.length, name.start);
	struct table_entry *entry = table_intern(parser->signatures, label, strlen(label));
	struct signature *last = entry->value;
	size_t count = 1;

	for (; last && last->next; last = last->next)
		count++;
	if (!last)
		entry->value = signature;
	else if (count < MAX_DECLARATIONS)
		last->next = signature;
}

/* probe NAME ( parameters ) [: ( translated parameters )] ; */
static int parse_probe(struct parser *parser, struct token provider)
{
	struct signature *signature = arena_new(parser->arena, struct signature);
	struct token name;
	int result;

	if (parser->signatures->entries.count == MAX_PROBES)
		return expected(parser, "no more than 65536 probes");
	if (!take(parser, "probe"))
		return expected(parser, "'probe' or '}'");
	name = parser->token;
	if (!is_name(name))
		return expected(parser, "the name of a probe");
	advance(parser);
	if (!take(parser, "("))
		return expected(parser, "'('");
	result = parse_parameters(parser, signature);
	if (result)
		return result;
	if (take(parser, ":"))
		skip_item(parser);
	if (!take(parser, ";") && !token_is(parser->token, "}"))
		return expected(parser, "';'");
	add_signature(parser, provider, name, signature);
	return 0;
}

/* NAME { probes }, after "provider" */
static int parse_provider(struct parser *parser)
{
	struct token name = parser->token;
	int result = 0;

	if (!is_name(name) || name.length > 255)
		return expected(parser, "the name of a provider");
	advance(parser);
	if (!take(parser, "{"))
		return expected(parser, "'{'");
	while (!result && !take(parser, "}"))
		if (!take(parser, ";"))
			result = parse_probe(parser, name);
	return result;
}

int provider_file_parse(const char *path, const char *text, struct table *signatures,
			struct arena *arena, struct error *err)
{
	struct parser parser = {
		.path = path, .signatures = signatures, .arena = arena, .err = err
	};
	bool has_provider = false;
	int result = 0;

	if (has_prefix(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	parser.at = parser.text = text;
	read_definitions(&parser);
	for (advance(&parser); !result && parser.token.length;) {
		if (take(&parser, "typedef")) {
			struct declaration declaration = parse_declaration(&parser);

			define_type(&parser, declaration.name, &declaration.type);
		} else if (take(&parser, "provider")) {
			result = parse_provider(&parser);
			has_provider = true;
		} else {
			skip_item(&parser);
		}
	}
	if (!result && !has_provider)
		result = expected(&parser, "'provider NAME { probe NAME(...); };'");
	table_free(&parser.types);
	return result;
}
