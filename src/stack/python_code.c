#include "stack/python_code.h"

#include <unistr.h>

#include "base/buffer.h"
#include "base/cursor.h"

#define REPLACEMENT_CHARACTER 0xfffd
/* Python keeps each byte of a file name that is not UTF-8 as one of these surrogates. */
#define FIRST_ESCAPED_BYTE 0xdc80
#define LONGEST_UTF8 4

/* The forms of an entry, from 3.11. Those below ONE_LINE have one byte of columns. */
enum location_form {
	FORM_ONE_LINE = 10, /* to 12: the line's change is the distance from this */
	FORM_NO_COLUMNS = 13,
	FORM_LONG,
	FORM_NO_LINE,
};

#define ENTRY_START 0x80
#define NO_LINE_3_10 (-128)

static void add_character(struct buffer *out, uint32_t character)
{
	uint8_t bytes[LONGEST_UTF8];
	int length = character ? u8_uctomb(bytes, character, sizeof(bytes)) : -1;

	if (character - FIRST_ESCAPED_BYTE < 0x80)
		buffer_add_byte(out, (char)character);
	else if (length < 0)
		buffer_add(out, bytes, u8_uctomb(bytes, REPLACEMENT_CHARACTER, sizeof(bytes)));
	else
		buffer_add(out, bytes, length);
}

static const char *decode(const struct python_code_record *record, enum python_part part,
			  struct arena *arena)
{
	const struct python_text *text = &record->parts[part];
	struct buffer out = { 0 };
	const char *decoded;

	for (size_t at = 0; at + text->width <= text->size; at += text->width) {
		uint32_t character = 0;

		memcpy(&character, &record->bytes[text->start + at], text->width);
		add_character(&out, character);
	}
	decoded = arena_strdup(arena, buffer_text(&out));
	buffer_free(&out);
	return decoded;
}

static bool is_whole(const struct python_code_record *record, size_t size)
{
	size_t head = offsetof(struct python_code_record, bytes);

	for (size_t i = 0; size >= head && i < PYTHON_PART_COUNT; i++) {
		const struct python_text *text = &record->parts[i];

		if ((size_t)text->start + text->size > size - head || !text->width ||
		    text->width > sizeof(uint32_t))
			return false;
	}
	return size >= head && size <= sizeof(*record);
}

struct python_code *python_code_new(const struct python_code_record *record, size_t size,
				    struct arena *arena)
{
	const struct python_text *lines = &record->parts[PYTHON_LINES];
	struct python_code *code;

	if (!is_whole(record, size))
		return NULL;
	code = arena_new(arena, struct python_code);
	*code = (struct python_code){
		.name = decode(record, PYTHON_NAME, arena),
		.file = decode(record, PYTHON_FILE, arena),
		.line_table = arena_copy(arena, &record->bytes[lines->start], lines->size),
		.line_table_size = lines->size,
		.first_line = record->first_line,
		.first_traceable = record->first_traceable,
		.minor = record->minor,
	};
	return code;
}

/* Each entry is a length in bytes of code and a change of line. */
static int64_t line_in_3_10(const struct python_code *code, int64_t instruction)
{
	int64_t line = code->first_line, end = 0;

	for (size_t at = 0; at + 1 < code->line_table_size; at += 2) {
		int8_t change = (int8_t)code->line_table[at + 1];

		end += code->line_table[at];
		line += change == NO_LINE_3_10 ? 0 : change;
		if (instruction * 2 < end)
			return change == NO_LINE_3_10 ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, the lowest first, and the sign in the lowest of all. */
static int64_t read_change(struct cursor *cursor)
{
	uint64_t number = 0;
	uint8_t byte = 0x40;

	for (int shift = 0; shift < 36 && byte & 0x40; shift += 6) {
		byte = cursor_u8(cursor);
		number |= (uint64_t)(byte & 0x3f) << shift;
	}
	return number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* Only an entry's first byte has its top bit set. It has the form, and a count of instructions. */
static int64_t line_in_locations(const struct python_code *code, int64_t instruction)
{
	struct cursor cursor = cursor_over(code->line_table, code->line_table_size, false);
	int64_t line = code->first_line, end = 0;

	for (;;) {
		uint8_t first = cursor_u8(&cursor), form = first >> 3 & 15;

		if (first & ENTRY_START) {
			if (form == FORM_NO_COLUMNS || form == FORM_LONG)
				line += read_change(&cursor);
			else if (form >= FORM_ONE_LINE && form != FORM_NO_LINE)
				line += form - FORM_ONE_LINE;
			end += (first & 7) + 1;
		}
		if (cursor.failed)
			return 0;
		if (instruction < end)
			return form == FORM_NO_LINE ? 0 : line;
	}
}

uint32_t python_code_line(const struct python_code *code, int64_t instruction)
{
	int64_t line = instruction < 0	   ? code->first_line
		       : code->minor == 10 ? line_in_3_10(code, instruction)
					   : line_in_locations(code, instruction);

	return line > 0 && line <= INT32_MAX ? line : 0;
}
