#include "runtime/printf.h"

#include <stdio.h>

#include "base/escape.h"

/* Widens what was appended from `start` on. */
static void pad(const struct conversion *conversion, size_t start, struct buffer *out)
{
	size_t length = out->length - start, missing;

	if (length >= conversion->width)
		return;
	missing = conversion->width - length;
	buffer_add_repeated(out, ' ', missing);
	if (conversion->flags & CONVERSION_LEFT)
		return;
	memmove(out->data + start + missing, out->data + start, length);
	memset(out->data + start, ' ', missing);
}

static size_t write_digits(char letter, uint64_t number, char *end)
{
	const char *digits = letter == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
	char *at = end;

	if (letter == 'o')
		for (; number; number >>= 3)
			*--at = digits[number & 7];
	else if (letter == 'x' || letter == 'X' || letter == 'p')
		for (; number; number >>= 4)
			*--at = digits[number & 15];
	else
		for (; number; number /= 10)
			*--at = digits[number % 10];
	return end - at;
}

static const char *integer_prefix(const struct conversion *conversion, bool is_signed,
				  bool is_negative, uint64_t magnitude)
{
	char letter = conversion->letter;

	if (is_negative)
		return "-";
	if (is_signed && (conversion->flags & CONVERSION_PLUS))
		return "+";
	if (is_signed && (conversion->flags & CONVERSION_SPACE))
		return " ";
	if (letter == 'p')
		return "0x";
	if (!(conversion->flags & CONVERSION_ALTERNATE) || !magnitude)
		return "";
	return letter == 'x' ? "0x" : letter == 'X' ? "0X" : "";
}

static void add_integer(const struct conversion *conversion, uint64_t bits, struct buffer *out)
{
	char letter = conversion->letter, digits[24];
	bool is_signed = letter == 'd' || letter == 'i';
	unsigned int unused = letter == 'p' ? 0 : conversion->size ? 64 - 8 * conversion->size : 32;
	uint64_t number = is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused)
				    : bits << unused >> unused;
	bool is_negative = is_signed && (int64_t)number < 0;
	uint64_t magnitude = is_negative ? -number : number;
	size_t count, prefix_length, least_digits;
	const char *prefix;

	if (!conversion->flags && conversion->precision < 0 && (is_signed || letter == 'u')) {
		if (is_negative)
			buffer_add_byte(out, '-');
		buffer_add_unsigned(out, magnitude);
		return;
	}
	count = write_digits(letter, magnitude, digits + sizeof(digits));
	prefix = integer_prefix(conversion, is_signed, is_negative, magnitude);
	prefix_length = strlen(prefix);
	least_digits = conversion->precision < 0 ? 1 : conversion->precision;
	if ((conversion->flags & (CONVERSION_ZEROES | CONVERSION_LEFT)) == CONVERSION_ZEROES &&
	    conversion->precision < 0 && conversion->width > prefix_length)
		least_digits = conversion->width - prefix_length;
	if (letter == 'o' && (conversion->flags & CONVERSION_ALTERNATE) && least_digits <= count)
		least_digits = count + 1;
	buffer_add(out, prefix, prefix_length);
	if (least_digits > count)
		buffer_add_repeated(out, '0', least_digits - count);
	buffer_add(out, digits + sizeof(digits) - count, count);
}

static void add_float(const struct conversion *conversion, double number, struct buffer *out)
{
	char format[16] = "%", *at = format + 1;

	for (unsigned int i = 0; CONVERSION_FLAG_CHARACTERS[i]; i++)
		if (conversion->flags & 1 << i)
			*at++ = CONVERSION_FLAG_CHARACTERS[i];
	*stpcpy(at, "*.*") = conversion->letter;
	buffer_printf(out, format, (int)conversion->width, conversion->precision, number);
}

static void add_bytes(const char *bytes, size_t length, bool escapes, struct buffer *out)
{
	if (escapes)
		escape_text(out, bytes, length, ESCAPE_KEEP_LAYOUT);
	else
		buffer_add(out, bytes, length);
}

static void add_string(struct printer *printer, const struct conversion *conversion,
		       struct datum value, bool escapes, struct buffer *out)
{
	bool is_byte_array = value.type->kind == TYPE_ARRAY && value.type->element->size == 1;
	struct buffer *raw = &printer->raw;

	if (conversion->precision < 0 && conversion->letter == 's' && !is_byte_array) {
		(escapes ? value_text : value_raw)(printer, value, out);
		return;
	}
	raw->length = 0;
	if (conversion->letter == 'r')
		value_hex(printer, value, conversion->variant, raw);
	else if (is_byte_array)
		buffer_add(raw, value.bytes, strnlen(value.bytes, value.type->size));
	else
		value_raw(printer, value, raw);
	if (conversion->precision >= 0 && raw->length > (size_t)conversion->precision)
		raw->length = conversion->precision;
	add_bytes(raw->data, raw->length, escapes, out);
}

static bool fits_32_bits(uint64_t bits)
{
	return bits <= UINT32_MAX || ((int64_t)bits < 0 && (int64_t)bits >= INT32_MIN);
}

bool printf_convert(struct printer *printer, const struct conversion *conversion,
		    struct datum value, bool escapes, struct buffer *out)
{
	size_t start = out->length;
	bool is_whole = true;
	char character;

	switch (value_is_unreadable(value) ? 0 : conversion->letter) {
	case 0:
		buffer_add_text(out, UNREADABLE_TEXT);
		break;
	case 's':
	case 'r':
		add_string(printer, conversion, value, escapes, out);
		break;
	case 'c':
		character = (char)datum_bits(value);
		add_bytes(&character, character != 0, escapes, out);
		break;
	case 'p':
		if (datum_bits(value))
			add_integer(conversion, datum_bits(value), out);
		else
			buffer_add_text(out, "(nil)");
		break;
	case 'd':
	case 'i':
	case 'u':
	case 'o':
	case 'x':
	case 'X':
		is_whole = conversion->size || fits_32_bits(datum_bits(value));
		add_integer(conversion, datum_bits(value), out);
		break;
	default:
		add_float(conversion, value_double(value), out);
		break;
	}
	pad(conversion, start, out);
	return is_whole;
}

bool printf_format(struct printer *printer, const struct format *format, const struct datum *fields,
		   uint64_t escaped, struct buffer *out)
{
	bool is_whole = true;

	for (size_t i = 0;; i++) {
		const struct conversion *conversion = &format->conversions[i];

		buffer_add(out, conversion->text, conversion->text_length);
		if (i == format->argument_count)
			return is_whole;
		is_whole &= printf_convert(printer, conversion, fields[i], escaped >> i & 1, out);
	}
}
