#include "target/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/cstring.h"

static const struct argument_type types[] = {
	{ "s8", FORMAT_NUMBER, 1, true, false },   { "u8", FORMAT_NUMBER, 1, false, false },
	{ "s16", FORMAT_NUMBER, 2, true, false },  { "u16", FORMAT_NUMBER, 2, false, false },
	{ "s32", FORMAT_NUMBER, 4, true, false },  { "u32", FORMAT_NUMBER, 4, false, false },
	{ "s64", FORMAT_NUMBER, 8, true, false },  { "u64", FORMAT_NUMBER, 8, false, false },
	{ "f32", FORMAT_NUMBER, 4, false, true },  { "f64", FORMAT_NUMBER, 8, false, true },
	{ "hex", FORMAT_HEX, 0, false, false },	   { "char", FORMAT_CHAR, 1, false, false },
	{ "sym", FORMAT_SYMBOL, 0, false, false }, { "str", FORMAT_STRING, 0, false, false },
	{ "buf", FORMAT_BYTES, 0, false, false },
};

static const char *const plain_names[MAX_ARGUMENTS] = {
	"arg0", "arg1", "arg2", "arg3", "arg4",	 "arg5",
	"arg6", "arg7", "arg8", "arg9", "arg10", "arg11",
};

const struct argument_type *argument_type_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(types[i].name, name))
			return &types[i];
	return NULL;
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static int parse_length(char *text, struct argument_spec *spec, struct error *err)
{
	char *close = strchr(text, ']'), *end;
	unsigned long length;

	if (!close || close[1])
		return error_set(err, EINVAL, "a length must end with ']', as in str[len]");
	*close = '\0';
	text = trim(text);
	if (is_identifier(text)) {
		spec->length_name = text;
		return 0;
	}
	length = strtoul(text, &end, strncmp(text, "0x", 2) ? 10 : 16);
	if (*end || !length || length > MAX_ARGUMENT_LENGTH)
		return error_set(err, EINVAL,
				 "'%s' is no length; use a number from 1 to %d, or the name of "
				 "another argument",
				 text, MAX_ARGUMENT_LENGTH);
	spec->length = (uint32_t)length;
	return 0;
}

static int parse_type(char *text, struct argument_spec *spec, struct error *err)
{
	const char *name = trim(strsep(&text, "["));

	spec->type = argument_type_find(name);
	if (!spec->type)
		return error_set(
			err, EINVAL,
			"'%s' is not a type; use s8 to s64, u8 to u64, f32, f64, hex, char, "
			"sym, str, str[N] or buf[N]",
			name);
	if (!text && spec->type->format == FORMAT_BYTES)
		return error_set(err, EINVAL, "buf needs a length, as in buf[16] or buf[len]");
	if (text && spec->type->format != FORMAT_BYTES && spec->type->format != FORMAT_STRING)
		return error_set(err, EINVAL, "%s takes no length; only str and buf do", name);
	return text ? parse_length(text, spec, err) : 0;
}

static int argument_spec_parse(const char *text, struct argument_spec *spec, struct arena *arena,
			       struct error *err)
{
	char *type = trim(arena_strdup(arena, text));
	const char *name = trim(strsep(&type, ":"));

	*spec = (struct argument_spec){ 0 };
	if (*name && !is_identifier(name))
		return error_set(
			err, EINVAL,
			"'%s' is not an argument name; write NAME or NAME:TYPE, with a name "
			"of letters, digits and _",
			name);
	if (*name && strcmp(name, "_") != 0)
		spec->name = name;
	return type ? parse_type(type, spec, err) : 0;
}

int argument_list_parse(const char *text, struct argument_list *list, struct arena *arena,
			struct error *err)
{
	char *rest = trim(arena_strdup(arena, text));
	int result = 0;

	list->count = 0;
	if (!*rest)
		return 0;
	while (!result && rest) {
		if (list->count == MAX_ARGUMENTS)
			return error_set(err, EINVAL, "a probe has at most %d arguments",
					 MAX_ARGUMENTS);
		result = argument_spec_parse(strsep(&rest, ","), &list->items[list->count++], arena,
					     err);
	}
	return result;
}

struct argument argument_plain(size_t position, const struct operand *operand)
{
	return (struct argument){
		.name = plain_names[position],
		.operand = *operand,
		.length_argument = -1,
	};
}

/* A type never widens the operand: the bits beyond its size belong to something else. */
static int retype(struct argument *argument, const struct argument_spec *spec,
		  const struct site *site, struct error *err)
{
	const struct argument_type *type = spec->type;
	struct operand *operand = &argument->operand;

	argument->format = type->format;
	argument->length = spec->length;
	argument->length_argument = -1;
	if (operand->kind == OPERAND_UNAVAILABLE || (type->is_float && operand->is_float))
		return 0;
	if (type->is_float && type->size > operand->size)
		return error_set(err, EINVAL, "%s of %s has %u bytes, too few for %s; %s",
				 argument->name, site->label, operand->size, type->name,
				 operand->size == 4 ? "use f32" : "use an integer type");
	if (type->size <= operand->size || !type->is_signed)
		operand->is_signed = type->is_signed;
	if (type->size && type->size < operand->size)
		operand->size = type->size;
	operand->is_float = type->is_float;
	return 0;
}

static int find_position(const struct site *site, const char *name)
{
	for (size_t i = 0; i < site->argument_count; i++)
		if (!strcmp(site->arguments[i].name, name))
			return (int)i;
	for (size_t i = 0; i < site->argument_count && i < MAX_ARGUMENTS; i++)
		if (!strcmp(plain_names[i], name))
			return (int)i;
	return -1;
}

static int link_length(struct site *site, size_t position, const char *name, struct error *err)
{
	int found = find_position(site, name);
	const struct argument *length = found < 0 ? NULL : &site->arguments[found];

	if (!length)
		return error_set(err, EINVAL,
				 "%s has no argument '%s' to give the length of %s; name it in the "
				 "list, as in (text:str[len], len)",
				 site->label, name, site->arguments[position].name);
	if (length->format == FORMAT_STRING || length->format == FORMAT_BYTES ||
	    length->operand.is_float)
		return error_set(err, EINVAL, "%s of %s is no integer, so it cannot be a length",
				 name, site->label);
	site->arguments[position].length_argument = (int8_t)found;
	return 0;
}

/* A name from the list wins over the same name from a signature. */
static int make_names_unique(const struct argument_list *list, struct site *site, struct error *err)
{
	for (size_t i = list->count ? 0 : MAX_ARGUMENTS; i < site->argument_count; i++)
		for (size_t j = 0; j < list->count && j < site->argument_count; j++)
			if (i != j && (i >= list->count || !list->items[i].name) &&
			    !strcmp(site->arguments[i].name, site->arguments[j].name) &&
			    list->items[j].name)
				site->arguments[i].name = plain_names[i];
	for (size_t i = 0; i < list->count && i < site->argument_count; i++)
		for (size_t j = 0; j < site->argument_count; j++)
			if (i != j && !strcmp(site->arguments[i].name, site->arguments[j].name))
				return error_set(
					err, EINVAL,
					"two arguments of %s would be called '%s'; rename one",
					site->label, site->arguments[i].name);
	return 0;
}

int argument_list_apply(const struct argument_list *list, struct site *site, struct error *err)
{
	size_t count = list->count < site->argument_count ? list->count : site->argument_count;
	int result = 0;

	for (size_t i = 0; !result && i < count; i++) {
		if (list->items[i].name)
			site->arguments[i].name = list->items[i].name;
		if (list->items[i].type)
			result = retype(&site->arguments[i], &list->items[i], site, err);
	}
	result = result ?: make_names_unique(list, site, err);
	for (size_t i = 0; !result && i < count; i++)
		if (list->items[i].length_name)
			result = link_length(site, i, list->items[i].length_name, err);
	return result;
}

void argument_add_type(struct buffer *out, const struct site *site, const struct argument *argument)
{
	const struct operand *operand = &argument->operand;
	const struct argument_type *type = types;

	if (argument->format == FORMAT_NUMBER) {
		buffer_add_text(out, operand->is_float ? "f" : operand->is_signed ? "s" : "u");
		buffer_add_unsigned(out, 8 * (uint64_t)operand->size);
		return;
	}
	while (type->format != argument->format)
		type++;
	buffer_add_text(out, type->name);
	if (argument->length_argument >= 0)
		buffer_printf(out, "[%s]", site->arguments[argument->length_argument].name);
	else if (argument->length)
		buffer_printf(out, "[%u]", argument->length);
}
