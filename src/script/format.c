#include "script/format.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define INTEGER_LETTERS "diuoxXcp"
#define FLOAT_LETTERS "fFeEgGaA"

static bool is_one_of(char character, const char *set)
{
	return character && strchr(set, character);
}

/* Saturates just past the limit. */
static uint32_t scan_number(const char **at)
{
	uint32_t number = 0;

	for (; isdigit((unsigned char)**at); (*at)++)
		if (number <= MAX_FORMAT_WIDTH)
			number = number * 10 + (**at - '0');
	return number;
}

static uint8_t scan_length_modifier(const char **at)
{
	char first = **at;
	bool is_doubled;

	if (!is_one_of(first, "hljztL"))
		return 0;
	is_doubled = is_one_of(first, "hl") && (*at)[1] == first;
	*at += 1 + is_doubled;
	if (first == 'h')
		return is_doubled ? 1 : 2;
	return 8;
}

/* From just after a %. Returns what follows the conversion, or NULL if there is none here. */
static const char *scan_conversion(const char *at, struct conversion *conversion)
{
	*conversion = (struct conversion){ .precision = -1 };
	for (; is_one_of(*at, CONVERSION_FLAG_CHARACTERS); at++)
		conversion->flags |=
			1 << (strchr(CONVERSION_FLAG_CHARACTERS, *at) - CONVERSION_FLAG_CHARACTERS);
	conversion->width = scan_number(&at);
	if (*at == '.') {
		at++;
		conversion->precision = (int32_t)scan_number(&at);
	}
	conversion->size = scan_length_modifier(&at);
	if (!is_one_of(*at, INTEGER_LETTERS FLOAT_LETTERS "sr"))
		return NULL;
	conversion->letter = *at++;
	if (conversion->letter == 'r' && is_one_of(*at, "xh"))
		conversion->variant = *at++;

	/*
	 * In "5% free" and "9% of" the space is no flag: it only means something before a number.
	 */
	if ((conversion->flags & CONVERSION_SPACE) &&
	    (!is_one_of(conversion->letter, "di" FLOAT_LETTERS) ||
	     (!conversion->width && conversion->precision < 0 &&
	      (isalpha((unsigned char)*at) || *at == '_'))))
		return NULL;
	return at;
}

static size_t count_percent_signs(const char *text, size_t length)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += text[i] == '%';
	return count;
}

int format_parse(const char *text, size_t length, struct arena *arena, const struct format **format,
		 struct error *err)
{
	struct conversion *conversions =
		arena_alloc(arena, count_percent_signs(text, length) + 1, sizeof(*conversions));
	struct format *parsed = arena_new(arena, struct format);
	char *literal = arena_copy(arena, text, length);
	const char *at = literal, *end = literal + length;
	char *kept = literal; /* the literal text is gathered in place, behind `at` */

	parsed->conversions = conversions;
	while (at < end) {
		struct conversion *next = &conversions[parsed->argument_count];
		const char *after = *at == '%' ? scan_conversion(at + 1, next) : NULL;

		if (!after) {
			bool is_escaped_percent = at[0] == '%' && at[1] == '%';

			*kept++ = *at;
			at += 1 + is_escaped_percent;
			continue;
		}
		if (next->width > MAX_FORMAT_WIDTH || next->precision > MAX_FORMAT_WIDTH)
			return error_set(err, EINVAL, "a width or precision may be at most %d",
					 MAX_FORMAT_WIDTH);
		next->text = literal;
		next->text_length = kept - literal;
		parsed->argument_count++;
		literal = kept;
		at = after;
	}
	conversions[parsed->argument_count] =
		(struct conversion){ .text = literal, .text_length = kept - literal };
	*format = parsed;
	return 0;
}

int format_check_count(const struct format *format, size_t argument_count, struct error *err)
{
	if (argument_count == format->argument_count)
		return 0;
	return error_set(err, EINVAL, "%s arguments for the format: it takes %zu and was given %zu",
			 argument_count < format->argument_count ? "not enough" : "too many",
			 format->argument_count, argument_count);
}

static bool is_number(const struct type *type)
{
	return type->kind == TYPE_INTEGER || type->kind == TYPE_BOOL || type->kind == TYPE_POINTER;
}

static bool is_bytes(const struct type *type)
{
	return type->kind == TYPE_BUFFER || type->kind == TYPE_STRING ||
	       (type->kind == TYPE_ARRAY && type->element->kind == TYPE_INTEGER);
}

static const char *suitable_conversion(const struct type *type)
{
	if (type->kind == TYPE_FLOAT)
		return "print a float with %f or %g, or cast it to an integer";
	if (type->kind == TYPE_POINTER)
		return "read a string with str(), or print the address with %p";
	if (is_number(type))
		return "print an integer with %d, or read the string that it points to with str()";
	return type->kind == TYPE_BUFFER ? "print a buffer with %r" : "print this value with %s";
}

int format_check_argument(const struct format *format, size_t index, const struct type *type,
			  struct error *err)
{
	const struct conversion *next = &format->conversions[index + 1];
	char letter = format->conversions[index].letter;
	const char *expected;
	bool suits;

	if (type->kind == TYPE_VOID)
		return error_set(err, EINVAL, "%%%c needs a value, and this has none", letter);
	if (letter == 'g' && type->kind == TYPE_INTEGER && next->text_length && *next->text == 'r')
		return error_set(err, EINVAL, "%%gr is not supported: it names the kernel's flags");
	if (letter == 's') {
		expected = "a string";
		suits = type->kind != TYPE_POINTER &&
			(type->kind != TYPE_INTEGER || type->enumerator_count);
	} else if (letter == 'r') {
		expected = "a buffer";
		suits = is_bytes(type);
	} else if (is_one_of(letter, FLOAT_LETTERS)) {
		expected = "a number";
		suits = type->kind == TYPE_FLOAT || type->kind == TYPE_INTEGER;
	} else {
		expected = "an integer";
		suits = is_number(type);
	}
	if (suits)
		return 0;
	return error_set(err, EINVAL, "%%%c expects %s; %s", letter, expected,
			 suitable_conversion(type));
}
