/* C's struct, union and enum, and the attributes that change their layout. */
#include <sys/param.h>

#include "script/parse_c.h"

#define MAX_ALIGNMENT 65536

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
			parser_skip_nested(parser, "(", ")");
	}
	parser_expect(parser, ")");
}

void parse_c_attributes(struct parser *parser, struct c_attributes *attributes)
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

/* fields: specifiers (declarator (":" constant)? attributes),* ";" */
static void parse_fields(struct parser *parser, struct c_layout *layout)
{
	struct c_attributes shared = { 0 };
	const struct type *base;
	bool is_tagged;

	parse_c_attributes(parser, &shared);
	parse_c_qualifiers(parser);
	is_tagged = parser_sees(parser, "struct") || parser_sees(parser, "union");
	base = parse_c_specifiers(parser);
	parse_c_attributes(parser, &shared);
	do {
		struct c_field field = { .attributes = shared };

		field.type = parse_c_declarator(parser, base, &field.name);
		parser_require_complete(parser, field.type);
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
		parse_c_attributes(parser, &field.attributes);
		if (field.name || field.is_bit_field || (is_tagged && !base->name))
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
	parse_c_attributes(parser, &layout.attributes);
	if (!parser->parse->failed)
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
	parse_c_attributes(parser, &attributes);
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
const struct type *parse_c_tagged(struct parser *parser)
{
	struct token keyword = parser_take(parser);
	struct c_attributes attributes = { 0 };
	const char *name = NULL;

	parse_c_attributes(parser, &attributes);
	if (!parser_sees(parser, "{") && !parser_sees(parser, ":"))
		name = parser_take_kind(parser, TOKEN_NAME, "a name").text;
	if (token_is(&keyword, "enum"))
		return parse_enum(parser, name, attributes);
	return parse_struct(parser, name, token_is(&keyword, "union"), attributes);
}

const struct type *c_opaque_number(struct parser *parser, const char *name)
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
