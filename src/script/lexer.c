#include "script/lexer.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cstring.h"

/* Longer ones first. */
static const char punctuation[][4] = {
	"<<=", ">>=", "...", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--",
	"+=",  "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "->", "..", "$#", "##", "(",
	")",   ";",   ",",   "=",  "[",	 "]",  "{",  "}",  "+",	 "-",  "*",  "/",  "%",
	"&",   "|",   "^",   "~",  "!",	 "<",  ">",  "?",  ":",	 ".",  "#",
};

static const struct {
	const char *suffix;
	uint64_t nanoseconds;
} durations[] = {
	{ "ns", 1 },	      { "us", 1000 },	      { "ms", 1000000 },       { "s", 1000000000 },
	{ "m", 60000000000 }, { "h", 3600000000000 }, { "d", 86400000000000 },
};

static const char too_large[] = "this number does not fit in 64 bits";

static bool is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static bool is_word(char byte)
{
	return is_digit(byte) || byte == '_' || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (is_word(text[length]))
		length++;
	return length;
}

static unsigned int digit_value(char byte)
{
	if (is_digit(byte))
		return byte - '0';
	return isxdigit((unsigned char)byte) ? (byte | 0x20) - 'a' + 10 : 16;
}

/* False on overflow. */
static bool read_digits(const char **text, const char *end, unsigned int base, uint64_t *number)
{
	for (*number = 0; *text < end && (**text == '_' || digit_value(**text) < base); ++*text) {
		if (**text != '_' && (__builtin_mul_overflow(*number, base, number) ||
				      __builtin_add_overflow(*number, digit_value(**text), number)))
			return false;
	}
	return true;
}

static const char *apply_suffix(const char *suffix, size_t length, uint64_t *number)
{
	if (length <= 3 && strspn(suffix, "uUlL") >= length)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(durations); i++) {
		if (strlen(durations[i].suffix) != length ||
		    memcmp(durations[i].suffix, suffix, length) != 0)
			continue;
		return __builtin_mul_overflow(*number, durations[i].nanoseconds, number) ? too_large
											 : NULL;
	}
	return "this is not a valid number";
}

const char *lexer_integer(const char *text, size_t length, uint64_t *number)
{
	const char *end = text + length;
	unsigned int base = 10;
	uint64_t exponent = 0;

	if (!length || !is_digit(text[0]))
		return "this is not a valid number";
	if (length > 2 && text[0] == '0' && (text[1] | 0x20) == 'x' && digit_value(text[2]) < 16)
		base = 16;
	else if (length > 2 && text[0] == '0' && (text[1] | 0x20) == 'b' &&
		 digit_value(text[2]) < 2)
		base = 2;
	else if (text[0] == '0')
		base = 8;
	if (base == 16 || base == 2)
		text += 2;
	if (!read_digits(&text, end, base, number))
		return too_large;
	if (end - text > 1 && (text[0] | 0x20) == 'e' && is_digit(text[1])) {
		text++;
		if (!read_digits(&text, end, 10, &exponent))
			return too_large;
	}
	for (; exponent && *number; exponent--) {
		if (__builtin_mul_overflow(*number, 10, number))
			return too_large;
	}
	return apply_suffix(text, end - text, number);
}

static void set_error(struct token *token, const char *why)
{
	token->kind = TOKEN_ERROR;
	token->text = why;
}

static size_t lex_float(const char *text, struct token *token)
{
	char *end;
	double value = strtod(text, &end);

	token->kind = TOKEN_FLOAT;
	memcpy(&token->number, &value, sizeof(value));
	if (*end == 'f')
		end++;
	if (is_word(*end) || isinf(value))
		set_error(token, "this is not a valid number");
	return end - text;
}

static size_t lex_number(const struct lexer *lexer, const char *text, struct token *token)
{
	size_t length = word_length(text), digits = strspn(text, "0123456789");
	const char *why;

	if (!lexer->follows_dot && text[digits] == '.' && is_digit(text[digits + 1]))
		return lex_float(text, token);
	token->kind = TOKEN_INTEGER;
	why = lexer_integer(text, length, &token->number);
	if (why)
		set_error(token, why);
	return length;
}

/* The byte that the text after a backslash stands for, or -1. */
static int read_escape(const char **text)
{
	static const char letters[] = "ntrabfve\\\"'?", bytes[] = "\n\t\r\a\b\f\v\033\\\"'?";
	const char *letter = **text ? strchr(letters, **text) : NULL;
	unsigned int base = **text == 'x' ? 16 : 8, value = 0, count = 0;

	if (letter) {
		++*text;
		return bytes[letter - letters];
	}
	if (base == 16)
		++*text;
	for (; count < (base == 16 ? 2 : 3) && digit_value(**text) < base; count++)
		value = value * base + digit_value(*(*text)++);
	return count && value < 256 ? (int)value : -1;
}

static size_t lex_quoted(const struct lexer *lexer, const char *start, struct token *token)
{
	const char *text = start + 1;
	struct buffer bytes = { 0 };

	token->kind = TOKEN_STRING;
	while (*text && *text != *start && *text != '\n') {
		int byte = (unsigned char)*text++;

		if (byte == '\\')
			byte = read_escape(&text);
		if (byte < 0)
			set_error(token,
				  "this string has an unknown escape; write \\\\ for a backslash");
		buffer_add_byte(&bytes, (char)byte);
	}
	if (*text == *start)
		text++;
	else
		set_error(token, "this string has no closing quote on its line");

	if (token->kind == TOKEN_STRING && *start == '"') {
		/* As in C, a NUL ends the string. */
		token->text = arena_strdup(lexer->arena, buffer_text(&bytes));
		token->number = strlen(token->text);
	} else if (token->kind == TOKEN_STRING && bytes.length == 1) {
		token->kind = TOKEN_INTEGER;
		token->number = (unsigned char)bytes.data[0];
	} else if (token->kind == TOKEN_STRING) {
		set_error(token, "strings take double quotes");
	}
	buffer_free(&bytes);
	return text - start;
}

static size_t lex_word(const struct lexer *lexer, const char *text, enum token_kind kind,
		       struct token *token)
{
	size_t length = 1 + word_length(text + 1);

	token->kind = kind;
	token->text = arena_copy(lexer->arena, text, length);
	return length;
}

static size_t lex_parameter(const char *text, struct token *token)
{
	const char *end = text + 1;

	token->kind = TOKEN_PARAMETER;
	if (!read_digits(&end, end + strspn(end, "0123456789"), 10, &token->number) ||
	    !token->number)
		set_error(token, "positional parameters are $1, $2 and so on");
	return end - text;
}

static size_t lex_punctuation(const char *text, struct token *token)
{
	size_t length = 1;

	for (size_t i = 0; i < ARRAY_SIZE(punctuation); i++) {
		if (punctuation[i][0] != text[0] || !has_prefix(text, punctuation[i]))
			continue;
		token->kind = TOKEN_PUNCTUATION;
		token->text = punctuation[i];
		return strlen(punctuation[i]);
	}
	set_error(token, *text ? "this character has no meaning here"
			       : "a script cannot hold a NUL byte; save it as UTF-8 text");
	if (has_prefix(text, "\u00a0"))
		set_error(token, "this is a no-break space, as web pages have; type a plain one");
	while (*text && (text[length] & 0xc0) == 0x80)
		length++;
	return length;
}

bool lexer_skip_space(struct lexer *lexer)
{
	for (;;) {
		const char *text = lexer->source->text + lexer->position, *end;

		if (*text == '\n' && !lexer->stops_at_newline) {
			lexer->is_mid_line = false;
			lexer->position++;
		} else if (*text != '\n' && isspace((unsigned char)*text)) {
			lexer->position++;
		} else if (*text == '\\' && (text[1] == '\n' || has_prefix(text + 1, "\r\n"))) {
			lexer->position += text[1] == '\n' ? 2 : 3;
		} else if ((text[0] == '/' && text[1] == '/') ||
			   (!lexer->position && has_prefix(text, "#!"))) {
			lexer->position += strchrnul(text, '\n') - text;
		} else if (text[0] == '/' && text[1] == '*') {
			end = memmem(text + 2, lexer->source->length - lexer->position - 2, "*/",
				     2);
			if (!end)
				return false;
			lexer->position += end + 2 - text;
		} else {
			return true;
		}
	}
}

static size_t lex(const struct lexer *lexer, const char *text, struct token *token)
{
	if (lexer->position == lexer->source->length || *text == '\n')
		return 0;
	if (is_digit(*text))
		return lex_number(lexer, text, token);
	if (is_word(*text))
		return lex_word(lexer, text, TOKEN_NAME, token);
	if (*text == '@')
		return lex_word(lexer, text, TOKEN_MAP, token);
	if (*text == '$' && is_digit(text[1]))
		return lex_parameter(text, token);
	if (*text == '$' && is_word(text[1]))
		return lex_word(lexer, text, TOKEN_VARIABLE, token);
	if (*text == '"' || *text == '\'')
		return lex_quoted(lexer, text, token);
	return lex_punctuation(text, token);
}

struct token lexer_next(struct lexer *lexer)
{
	bool comments_end = lexer_skip_space(lexer);
	struct token token = { .text = "", .starts_line = !lexer->is_mid_line };

	token.span = (struct span){ lexer->source, lexer->position, lexer->position };
	if (comments_end) {
		lexer->position += lex(lexer, lexer->source->text + lexer->position, &token);
	} else {
		set_error(&token, "this comment is never closed with */");
		lexer->position = lexer->source->length;
	}
	token.span.end = lexer->position;
	lexer->is_mid_line = true;
	lexer->follows_dot = token_is(&token, ".");
	return token;
}
