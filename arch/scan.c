#include "arch/scan.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

static void skip_blanks(struct operand_parse *parse)
{
	while (*parse->at == ' ' || *parse->at == '\t')
		parse->at++;
}

bool scan_char(struct operand_parse *parse, char wanted)
{
	skip_blanks(parse);
	if (*parse->at != wanted)
		return false;
	parse->at++;
	return true;
}

bool scan_text(struct operand_parse *parse, const char *wanted)
{
	size_t length = strlen(wanted);

	skip_blanks(parse);
	if (strncasecmp(parse->at, wanted, length) != 0)
		return false;
	parse->at += length;
	return true;
}

bool scan_end(struct operand_parse *parse)
{
	skip_blanks(parse);
	return !*parse->at;
}

static bool is_name_byte(unsigned char byte)
{
	return isalnum(byte) || byte == '_' || byte == '.' || byte == '$' || byte >= 0x80;
}

size_t scan_peek_name(struct operand_parse *parse)
{
	size_t length = 0;

	skip_blanks(parse);
	if (isdigit((unsigned char)*parse->at) || *parse->at == '$')
		return 0;
	while (is_name_byte(parse->at[length]))
		length++;
	return length;
}

bool scan_word(struct operand_parse *parse, const char *wanted)
{
	return scan_peek_name(parse) == strlen(wanted) && scan_text(parse, wanted);
}

bool scan_register(struct operand_parse *parse, int16_t *number)
{
	size_t length = scan_peek_name(parse);
	int16_t found = arch_register_number(parse->arch, parse->at, length);

	if (found == NO_REGISTER)
		return false;
	*number = found;
	parse->at += length;
	return true;
}

bool scan_numbered(struct operand_parse *parse, const char *letters, unsigned *number)
{
	size_t length = scan_peek_name(parse);

	if (length < 2 || length > 3 || !strchr(letters, *parse->at) ||
	    strspn(parse->at + 1, "0123456789") != length - 1)
		return false;
	*number = (unsigned)strtoul(parse->at + 1, NULL, 10);
	parse->at += length;
	return true;
}

bool scan_number(struct operand_parse *parse, int64_t *number)
{
	const char *digits;
	uint64_t value;
	char *end;

	skip_blanks(parse);
	digits = parse->at + (*parse->at == '-' || *parse->at == '+');
	if (!isdigit((unsigned char)*digits))
		return false;
	errno = 0;
	value = strtoull(digits, &end, 0);
	if (errno || is_name_byte(*end))
		return false;
	*number = (int64_t)(*parse->at == '-' ? -value : value);
	parse->at = end;
	return true;
}

static bool scan_suffix(struct operand_parse *parse)
{
	static const struct {
		const char *name;
		const struct arch *arch;
		enum symbol_use use;
	} suffixes[] = {
		{ "gotpcrel", &arch_x86_64, USE_GOT_SLOT },
		{ "tpoff", &arch_x86_64, USE_THREAD_OFFSET },
		{ "dtpoff", &arch_x86_64, USE_BLOCK_OFFSET },
		{ "got", &arch_i386, USE_GOT_SLOT },
		{ "gotoff", &arch_i386, USE_GOT_OFFSET },
		{ "ntpoff", &arch_i386, USE_THREAD_OFFSET },
		{ "dtpoff", &arch_i386, USE_BLOCK_OFFSET },
	};

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		if (suffixes[i].arch == parse->arch && scan_word(parse, suffixes[i].name)) {
			parse->use = suffixes[i].use;
			return true;
		}
	}
	return scan_refuse(parse, "its relocation suffix is not one that sdtrace can follow");
}

bool scan_term(struct operand_parse *parse, bool negated)
{
	size_t length = scan_peek_name(parse);
	int64_t number;

	if (scan_number(parse, &number)) {
		uint64_t addend = negated ? -(uint64_t)number : (uint64_t)number;

		parse->operand->offset = (int64_t)((uint64_t)parse->operand->offset + addend);
		return true;
	}
	if (!length || negated || parse->symbol)
		return false;
	parse->symbol = parse->at;
	parse->symbol_length = length;
	parse->at += length;
	return !scan_char(parse, '@') || scan_suffix(parse);
}

bool scan_sum(struct operand_parse *parse)
{
	bool negated = false;

	do {
		if (!scan_term(parse, negated))
			return false;
		negated = scan_char(parse, '-');
	} while (negated || scan_char(parse, '+'));
	return true;
}

bool scan_finish(struct operand_parse *parse, enum operand_kind kind)
{
	parse->operand->kind = kind;
	return scan_end(parse);
}

bool scan_refuse(struct operand_parse *parse, const char *reason)
{
	parse->operand->unavailable = reason;
	return false;
}
