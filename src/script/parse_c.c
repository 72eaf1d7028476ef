/* C declarations: in a script, in a header, and made from debug information. */
#include <sys/param.h>

#include "script/layout.h"
#include "script/parser.h"

#define MAX_DERIVATIONS 32
#define MAX_ALIGNMENT 65536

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

/* Passes over tokens, up to and including the one that closes an `opening` already taken. */
static void skip_nested(struct parser *parser, const char *opening, const char *closing)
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

static void parse_alignment(struct parser *parser, struct c_attributes *attributes)
{
	int64_t alignment = 16;

	if (parser_accept(parser, "(")) {
		alignment = parse_c_constant(parser);
		parser_expect(parser, ")");
	}
	if (alignment < 1 || alignment > MAX_ALIGNMENT || !powerof2(alignment))
		parser_fail(parser, parser->previous,
			    "an alignment must be a power of two up to %d", MAX_ALIGNMENT);
	else
		attributes->alignment = MAX(attributes->alignment, alignment);
}

static void parse_attribute_list(struct parser *parser, struct c_attributes *attributes)
{
	parser_expect(parser, "(");
	parser_expect(parser, "(");
	while (parser_continues_until(parser, ")")) {
		struct token name = parser_take(parser);

		if (token_is(&name, "packed") || token_is(&name, "__packed__"))
			attributes->is_packed = true;
		else if (token_is(&name, "aligned") || token_is(&name, "__aligned__"))
			parse_alignment(parser, attributes);
		else if (strstr(name.text, "vector_size") || token_is(&name, "mode") ||
			 token_is(&name, "__mode__"))
			parser_fail(parser, name.span, "the attribute %s is not supported",
				    name.text);
		else if (token_is(&name, "("))
			skip_nested(parser, "(", ")");
	}
	parser_expect(parser, ")");
}

static void parse_attributes(struct parser *parser, struct c_attributes *attributes)
{
	for (;;) {
		if (parser_accept(parser, "__attribute__"))
			parse_attribute_list(parser, attributes);
		else if (parser_accept(parser, "__packed"))
			attributes->is_packed = true;
		else if (parser_accept(parser, "_Alignas"))
			parse_alignment(parser, attributes);
		else
			return;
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
			skip_nested(parser, "(", ")");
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

static void require_complete(struct parser *parser, const struct type *type)
{
	if (type_is_incomplete(type))
		parser_fail(parser, parser->previous,
			    "the size of %s is not known; define it first",
			    type->kind == TYPE_VOID ? "void" : type_describe(type, parser->arena));
}

/* A function's type is void: only pointers to it matter. */
static const struct type *parse_declarator(struct parser *parser, const struct type *type,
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
			require_complete(parser, type);
			type = type_array(front, type, step.count);
		}
	}
	if (!type)
		parser_fail(parser, parser->previous, "this array's size is out of range");
	return type ? type : &type_char;
}

/* fields: specifiers (declarator (":" constant)? attributes),* ";" */
static void parse_fields(struct parser *parser, struct c_layout *layout)
{
	struct c_attributes shared = { 0 };
	const struct type *base;

	parse_attributes(parser, &shared);
	base = parse_c_specifiers(parser);
	parse_attributes(parser, &shared);
	do {
		struct c_field field = { .attributes = shared };

		field.type = parse_declarator(parser, base, &field.name);
		require_complete(parser, field.type);
		if (parser_accept(parser, ":")) {
			uint64_t width = parse_c_constant(parser);

			if (!type_is_integral(field.type) || width > field.type->size * 8ULL ||
			    (!width && field.name))
				parser_fail(parser, parser->previous,
					    "a bit-field needs an integer type and a width that "
					    "fits it");
			field.is_bit_field = true;
			field.bit_width = width;
		}
		parse_attributes(parser, &field.attributes);
		if (field.name || field.is_bit_field || (base->kind == TYPE_STRUCT && !base->name))
			vec_push(&layout->fields, field);
	} while (parser_accept(parser, ","));
	if (!parser_sees(parser, "}"))
		parser_expect(parser, ";");
}

static struct compound_type *new_struct(struct parser *parser, const char *name, bool is_union)
{
	struct compound_type *type = arena_new(parser->arena, struct compound_type);

	type->type = (struct type){ .kind = TYPE_STRUCT, .name = name };
	type->is_union = is_union;
	type->is_incomplete = true;
	return type;
}

static void parse_struct_body(struct parser *parser, struct compound_type *type, struct span span,
			      struct c_attributes attributes)
{
	struct c_layout layout = { .scope = parser->parse->scope,
				   .attributes = attributes,
				   .packing = parser->packing };
	const char *why = NULL;

	while (parser_continues_until(parser, "}")) {
		if (!parser_accept(parser, ";"))
			parse_fields(parser, &layout);
	}
	parse_attributes(parser, &layout.attributes);
	if (!type->is_incomplete)
		why = "it is defined twice";
	else if (!parser->parse->failed)
		why = layout_struct(&layout, type, parser->arena);
	if (why)
		parser_fail(parser, span, "cannot define %s: %s",
			    type_describe(&type->type, parser->arena), why);
	vec_free(&layout.fields);
}

static const struct type *parse_struct(struct parser *parser, const char *name, bool is_union,
				       struct c_attributes attributes)
{
	struct table *tags = &parser->parse->scope->tags;
	struct compound_type *type = name ? table_get_name(tags, name) : NULL;
	struct span span = parser->previous;

	if (type && type->type.kind != TYPE_STRUCT) {
		parser_fail(parser, span, "%s is an enum", name);
		return &type_char;
	}
	if (!type)
		type = new_struct(parser, name, is_union);
	if (name)
		table_set_name(tags, name, type);
	if (parser_accept(parser, "{")) {
		type->is_union = is_union;
		parse_struct_body(parser, type, span, attributes);
	}
	return &type->type;
}

static void size_enum(struct type *type, bool is_packed)
{
	int64_t least = 0, most = 0;

	for (size_t i = 0; i < type->enumerator_count; i++) {
		least = MIN(least, type->enumerators[i].value);
		most = MAX(most, type->enumerators[i].value);
	}
	type->is_signed = least < 0;
	type->size = is_packed ? 1 : 4;
	while (type_wrap(type, least) != (uint64_t)least || type_wrap(type, most) != (uint64_t)most)
		type->size *= 2;
}

/* enumerators: (NAME ("=" constant)?),* "}" */
static void parse_enumerators(struct parser *parser, struct type *type)
{
	VEC(struct enumerator) enumerators = { 0 };
	uint64_t next = 0;

	while (parser_continues_until(parser, "}")) {
		const char *name = parser_take_kind(parser, TOKEN_NAME, "a name").text;
		struct node *constant = arena_new(parser->arena, struct node);

		if (parser_accept(parser, "="))
			next = parse_c_constant(parser);
		*constant = (struct node){ .type = type, .number = next++ };
		table_set_name(&parser->parse->scope->constants, name, constant);
		vec_push(&enumerators, (struct enumerator){ name, (int64_t)constant->number });
		if (!parser_sees(parser, "}"))
			parser_expect(parser, ",");
	}
	type->enumerators = arena_copy(parser->arena, enumerators.items,
				       enumerators.count * sizeof(struct enumerator));
	type->enumerator_count = enumerators.count;
	vec_free(&enumerators);
}

static const struct type *parse_enum(struct parser *parser, const char *name,
				     struct c_attributes attributes)
{
	struct table *tags = &parser->parse->scope->tags;
	const struct type *known = name ? table_get_name(tags, name) : NULL, *base = NULL;
	struct span span = parser->previous;
	struct type *type;

	if (parser_sees(parser, ":") && parser_sees_type(parser, 1)) {
		parser_take(parser);
		base = parse_c_specifiers(parser);
	}
	if (!parser_accept(parser, "{")) {
		if (known && known->kind == TYPE_INTEGER)
			return known;
		parser_fail(parser, span, "enum %s is not defined", name ? name : "");
		return &type_char;
	}
	if (known)
		parser_fail(parser, span, "%s is defined twice", name);

	type = arena_copy(parser->arena, TYPE_INT64, sizeof(*type));
	type->name = name;
	parse_enumerators(parser, type);
	parse_attributes(parser, &attributes);
	size_enum(type, attributes.is_packed);
	if (base && type_is_integral(base)) {
		type->size = base->size;
		type->is_signed = base->is_signed;
	}
	if (name)
		table_set_name(tags, name, type);
	return type;
}

/* tagged: ("struct" | "union" | "enum") attributes NAME? ("{" ... "}" attributes)? */
static const struct type *parse_tagged(struct parser *parser)
{
	struct token keyword = parser_take(parser);
	struct c_attributes attributes = { 0 };
	const char *name = NULL;

	parse_attributes(parser, &attributes);
	if (!parser_sees(parser, "{") && !parser_sees(parser, ":"))
		name = parser_take_kind(parser, TOKEN_NAME, "a name").text;
	if (token_is(&keyword, "enum"))
		return parse_enum(parser, name, attributes);
	return parse_struct(parser, name, token_is(&keyword, "union"), attributes);
}

/* A number too wide to compute with: it only takes its room in a struct. */
static const struct type *opaque_number(struct parser *parser, const char *name)
{
	struct compound_type *type = new_struct(parser, name, false);
	const struct c_scope *scope = parser->parse->scope;

	type->is_incomplete = false;
	type->type.size = type->alignment = 2 * c_word_size(scope);
	if (scope->arch->machine == EM_386) {
		type->type.size = 12;
		type->alignment = 4;
	}
	return &type->type;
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
		return opaque_number(parser, seen[WORD_INT128] ? "__int128" : "long double");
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
		type = parse_tagged(parser);
	else if (WORD_INDEX(parser_peek(parser, 0), type_words) >= 0)
		type = parse_type_words(parser);
	else
		type = parse_typedef_name(parser);
	parse_c_qualifiers(parser);
	parser_ascend(parser);
	return type;
}

/* typedef: "typedef" specifiers declarator,+ */
static void parse_typedef(struct parser *parser)
{
	const struct type *base = parse_c_specifiers(parser);

	do {
		struct c_attributes attributes = { 0 };
		const char *name;
		const struct type *type = parse_declarator(parser, base, &name);

		if (!name) {
			parser_fail_expecting(parser, "a name for the type");
			return;
		}
		parse_attributes(parser, &attributes);
		if (attributes.alignment)
			parser_fail(parser, parser->previous,
				    "a typedef cannot be aligned; align the struct or the field");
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
			skip_nested(parser, "{", "}");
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

	*type = parse_declarator(&parser, parse_c_specifiers(&parser), &name);
	parser_take_kind(&parser, TOKEN_END, "the end of the type");
	parser_close(&parser);
	return parse_finish(&parse);
}
