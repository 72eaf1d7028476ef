#include "stack/infer.h"

#include <gelf.h>
#include <string.h>

/* Most gaps are the padding between functions, and are not worth reading. */
#define SHORTEST_TRAMPOLINE 8
#define PLT_ENTRY_BYTES 16

struct inference {
	struct image *image;
	uint8_t machine;
	const struct code_gaps *gaps;
	const struct rule_sink *sink;
};

/* The code that calls sigreturn, and how far above its sp the kernel has put the registers. */
static const struct trampoline {
	uint8_t machine, size;
	int16_t registers_offset;
	const char *code;
} trampolines[] = {
	{ UNWIND_X86_64, 9, 40, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" },
	{ UNWIND_X86_64, 7, 40, "\xb8\x0f\x00\x00\x00\x0f\x05" },
	{ UNWIND_I386, 8, 0, "\x58\xb8\x77\x00\x00\x00\xcd\x80" },
	{ UNWIND_I386, 7, 160, "\xb8\xad\x00\x00\x00\xcd\x80" },
	{ UNWIND_AARCH64, 8, 312, "\x68\x11\x80\xd2\x01\x00\x00\xd4" },
};

static void add(const struct inference *inference, uint64_t start, uint64_t end,
		struct unwind_rule rule)
{
	inference->sink->add(inference->sink->context, start, end, &rule);
}

/* At a function's first instruction, and after it has pushed so many words. */
static struct unwind_rule entry_rule(uint8_t machine, int pushed)
{
	int word = unwind_word_size(machine);

	if (machine == UNWIND_AARCH64)
		return (struct unwind_rule){ .return_kind = SAVED_IN_REGISTER,
					     .return_offset = 30 };
	return (struct unwind_rule){
		.cfa_offset = word * (1 + pushed),
		.return_kind = SAVED_AT_CFA,
		.return_offset = -word,
	};
}

static bool is_in_gap(const struct code_gaps *gaps, uint64_t start, uint64_t size)
{
	size_t low = 0, high = gaps->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (gaps->items[middle].end <= start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < gaps->count && gaps->items[low].start <= start &&
	       size <= gaps->items[low].end - start;
}

static void infer_trampolines(const struct inference *inference, const struct code_gap *gap)
{
	size_t size = gap->end - gap->start;
	const uint8_t *code = image_bytes(inference->image, gap->start, size);

	for (size_t i = 0; code && i < ARRAY_SIZE(trampolines); i++) {
		const struct trampoline *trampoline = &trampolines[i];
		struct unwind_rule rule = { .kind = RULE_SIGNAL };

		if (trampoline->machine != inference->machine)
			continue;
		/* The old i386 trampoline starts by popping the signal's number. */
		rule.cfa_offset = trampoline->registers_offset ?: 4;
		for (const uint8_t *at = code;
		     (at = memmem(at, code + size - at, trampoline->code, trampoline->size));
		     at++) {
			uint64_t start = gap->start + (at - code);

			/* A handler returns to its first byte, so the one before is looked up. */
			add(inference, start - (at > code),
			    start + (trampoline->registers_offset ? trampoline->size : 1), rule);
		}
	}
}

/* lld writes no CFI for a PLT, and no linker does on aarch64. */
static void infer_plt(const struct inference *inference, const char *name, const GElf_Shdr *header)
{
	uint64_t start = header->sh_addr, end = start + header->sh_size;
	struct unwind_rule lazy = entry_rule(inference->machine, 0);
	const uint8_t *code;

	if (strcmp(name, ".plt") != 0) {
		add(inference, start, end, lazy);
	} else if (inference->machine == UNWIND_AARCH64) {
		/* Only the 32-byte header, which calls the dynamic linker, moves sp. */
		if (header->sh_size > 32)
			add(inference, start + 32, end, lazy);
	} else if ((code = image_bytes(inference->image, start + PLT_ENTRY_BYTES, 1)) &&
		   header->sh_size > PLT_ENTRY_BYTES) {
		/* An entry is jmp, push, jmp; or endbr, push, jmp. */
		lazy.kind = RULE_PLT;
		lazy.extra = *code == 0xff ? 11 : 9;
		add(inference, start, start + 6, entry_rule(inference->machine, 1));
		add(inference, start + 6, start + PLT_ENTRY_BYTES,
		    entry_rule(inference->machine, 2));
		add(inference, start + PLT_ENTRY_BYTES, end, lazy);
	}
}

static void infer_plts(const struct inference *inference)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	GElf_Shdr header;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (section_find(inference->image->elf, names[i], &header) &&
		    is_in_gap(inference->gaps, header.sh_addr, header.sh_size))
			infer_plt(inference, names[i], &header);
}

static void infer_function(const struct inference *inference, const struct symbol *symbol)
{
	add(inference, symbol->address, symbol->address + 1, entry_rule(inference->machine, 0));
}

void infer_rules(struct image *image, const struct code_gaps *gaps, const struct rule_sink *sink)
{
	struct inference inference = { image, image->arch->machine, gaps, sink };
	struct symbols symbols = image_symbols(image);

	vec_for_each(gap, gaps)
		if (gap->end - gap->start >= SHORTEST_TRAMPOLINE)
			infer_trampolines(&inference, gap);
	infer_plts(&inference);
	vec_for_each(symbol, &symbols)
		if (symbol->type == STT_FUNC && symbol->size &&
		    is_in_gap(gaps, symbol->address, symbol->size))
			infer_function(&inference, symbol);
}
