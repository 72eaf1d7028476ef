/*
 * An argument is [[-]SIZE[f]@]OPERAND, where OPERAND is whatever the compiler prints for an operand
 * of inline assembly. The assembler never sees that text as code, so the symbols in it are not
 * relocated, and the work of the linker has to be repeated here.
 */
#include "sdt/operands.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/cstring.h"

#define REBUILD_HINT "; building with -DSTAP_SDT_ARG_CONSTRAINT=nr avoids that"
#define AARCH64_THREAD_HEADER 16
#define LOW_12_BITS 0xfff

/* The length of the size prefix at `text`, with its @; or 0. */
static size_t prefix_length(const char *text)
{
	size_t sign = *text == '-';
	size_t length = sign + strspn(text + sign, "0123456789");

	if (length == sign)
		return 0;
	length += text[length] == 'f';
	return text[length] == '@' ? length + 1 : 0;
}

static bool ends_with(const char *start, const char *end, const char *suffix)
{
	size_t length = strlen(suffix);

	return (size_t)(end - start) >= length && !strncasecmp(end - length, suffix, length);
}

/* Whether the operand so far goes on with `next`, after a space outside brackets. */
static bool continues(const char *start, const char *end, const char *next)
{
	return strchr("+-,:", end[-1]) || ends_with(start, end, " ptr") ||
	       ends_with(start, end, "@offset") || !strncasecmp(next, "ptr ", 4) ||
	       has_prefix(next, "+ ") || has_prefix(next, "- ");
}

static size_t argument_length(const char *start)
{
	const char *at = start;
	int depth = 0;

	while (*at) {
		const char *next = at + strspn(at, " \t");

		if (next == at) {
			depth += (*at == '[' || *at == '(') - (*at == ']' || *at == ')');
			at++;
			continue;
		}
		if (!*next || prefix_length(next) || (depth <= 0 && !continues(start, at, next)))
			break;
		at = next;
	}
	return (size_t)(at - start);
}

static void add_offset(struct operand *operand, uint64_t addend)
{
	operand->offset = (int64_t)((uint64_t)operand->offset + addend);
}

static void add_address(const struct operand_file *file, struct operand *operand, uint64_t address)
{
	add_offset(operand, address);
	if (!file->is_fixed)
		operand->anchor = ANCHOR_FILE;
}

/* A program's block lies just after the thread header on aarch64, and just before it on x86. */
static uint64_t thread_offset(const struct operand_file *file, uint64_t block_offset)
{
	uint64_t mask = file->tls_alignment ? file->tls_alignment - 1 : 0;

	if (file->arch == &arch_aarch64)
		return block_offset + AARCH64_THREAD_HEADER +
		       ((file->tls_address - AARCH64_THREAD_HEADER) & mask);
	return block_offset - file->tls_size - (-(file->tls_address + file->tls_size) & mask);
}

/* Each of these returns NULL, or what is wrong with the symbol. */
static const char *use_thread_local(const struct operand_file *file, struct operand *operand,
				    enum symbol_use use, const struct operand_symbol *symbol)
{
	if (symbol->type != STT_TLS)
		return "is not thread-local";
	if (!file->is_program && use != USE_BLOCK_OFFSET)
		return "has no fixed place in a library's thread-local storage";
	/*
	 * In a program the linker turns code that finds the block into code that finds the thread.
	 */
	add_offset(operand,
		   file->is_program ? thread_offset(file, symbol->address) : symbol->address);
	if (use == USE_THREAD_LOW_12)
		operand->offset &= LOW_12_BITS;
	return NULL;
}

static const char *use_address(const struct operand_file *file, struct operand *operand,
			       enum symbol_use use, const struct operand_symbol *symbol)
{
	uint64_t got;

	if (symbol->type == STT_TLS || symbol->type == STT_GNU_IFUNC ||
	    operand->anchor == ANCHOR_THREAD)
		return "has an address that is only decided at run time";
	switch (use) {
	case USE_LOW_12:
		add_offset(operand, symbol->address);
		operand->offset &= LOW_12_BITS;
		return NULL;
	case USE_GOT_OFFSET:
		got = file->find_got(file->context);
		add_offset(operand, symbol->address - got);
		return got ? NULL : "is relative to a GOT that the file does not locate";
	case USE_GOT_SLOT:
		/* The linker made no slot, since only the note asks for one. */
		if (!file->is_program && symbol->is_global && symbol->type != STT_FUNC)
			return "has no GOT slot, and the program may use its own copy" REBUILD_HINT;
		operand->kind = OPERAND_VALUE;
		break;
	default:
		break;
	}
	add_address(file, operand, symbol->address);
	return NULL;
}

static const char *use_symbol(const struct operand_file *file, struct operand *operand,
			      enum symbol_use use, const char *name)
{
	struct operand_symbol symbol;
	uint64_t slot;
	int result;

	if (has_prefix(name, ".L"))
		return "is a local label, which the assembler discards" REBUILD_HINT;
	if (use == USE_GOT_SLOT) {
		if (operand->kind != OPERAND_MEMORY || operand->offset ||
		    operand->index != NO_REGISTER || operand->anchor != ANCHOR_NONE)
			return "has its GOT slot used in a way that sdtrace cannot follow";
		operand->base = NO_REGISTER;
		slot = file->find_got_slot(file->context, name);
		if (slot) {
			add_address(file, operand, slot);
			return NULL;
		}
	}
	result = file->find_symbol(file->context, name, &symbol);
	if (result == -ENOTUNIQ)
		return "is ambiguous: several symbols have that name" REBUILD_HINT;
	if (result)
		return "is not in the file's symbols; install its debug symbols";
	if (use == USE_THREAD_OFFSET || use == USE_THREAD_LOW_12 || use == USE_BLOCK_OFFSET)
		return use_thread_local(file, operand, use, &symbol);
	return use_address(file, operand, use, &symbol);
}

static const char *parse_prefix(struct operand *operand, const char *text)
{
	size_t length = prefix_length(text);
	unsigned long size;

	if (!length)
		return text;
	operand->is_signed = *text == '-';
	operand->is_float = text[length - 2] == 'f';
	size = strtoul(text + operand->is_signed, NULL, 10);
	operand->size = size > UINT8_MAX ? 0 : (uint8_t)size;
	return text + length;
}

/* NULL, or why the value cannot be read. */
static const char *parse_argument(const struct operand_file *file, enum syntax syntax,
				  struct operand *operand, struct arena *arena)
{
	struct operand_parse parse = {
		.arch = file->arch,
		.at = parse_prefix(operand, operand->text),
		.note_syntax = syntax,
		.file_syntax = file->syntax,
		.operand = operand,
	};
	const char *name, *problem;

	if (__builtin_popcount(operand->size) != 1 || operand->size > 8 ||
	    (operand->is_float && operand->size < 4))
		return arena_printf(arena, "%u-byte %s are not supported; pass a pointer instead",
				    operand->size, operand->is_float ? "floats" : "values");
	if (!file->arch->parse_operand(&parse))
		return operand->unavailable ?: "the operand is not understood" REBUILD_HINT;
	if (operand->kind == OPERAND_VALUE && operand->base != NO_REGISTER &&
	    operand->size > file->arch->word_size)
		return "the value is in a pair of registers, and the note names only one";
	if (!parse.symbol)
		return NULL;
	name = arena_copy(arena, parse.symbol, parse.symbol_length);
	problem = use_symbol(file, operand, parse.use, name);
	return problem ? arena_printf(arena, "'%s' %s", name, problem) : NULL;
}

size_t operands_parse(const struct operand_file *file, const char *text, struct operand *operands,
		      size_t capacity, struct arena *arena)
{
	const struct arch *arch = file->arch;
	enum syntax syntax = arch->syntax_of ? arch->syntax_of(arch, text) : SYNTAX_UNKNOWN;
	size_t count = 0;

	text += *text == ':';
	for (text += strspn(text, " \t"); *text; text += strspn(text, " \t"), count++) {
		size_t length = argument_length(text);

		if (count < capacity) {
			struct operand *operand = &operands[count];

			*operand = (struct operand){
				.base = NO_REGISTER,
				.index = NO_REGISTER,
				.size = arch->word_size,
				.text = arena_copy(arena, text, length),
			};
			operand->unavailable = parse_argument(file, syntax, operand, arena);
			if (operand->unavailable)
				operand->kind = OPERAND_UNAVAILABLE;
		}
		text += length;
	}
	return count;
}

int64_t operand_narrow(const struct operand *operand, int64_t value)
{
	unsigned unused_bits = 64 - 8 * operand->size;
	uint64_t top = (uint64_t)value << unused_bits;

	return operand->is_signed ? (int64_t)top >> unused_bits : (int64_t)(top >> unused_bits);
}
