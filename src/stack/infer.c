#include "stack/infer.h"

#include <gelf.h>
#include <string.h>
#include <sys/param.h>

#include "base/bisect.h"
#include "base/compare.h"
#include "base/cstring.h"
#include "stack/flow.h"

#define FUNCTION_ALIGNMENT 16
/* Following code takes about 20 bytes of memory for each of its own, and time. */
#define MOST_FOLLOWED_BYTES (16 << 20)
#define MOST_TRAMPOLINES 16 /* in one gap */
#define PLT_ENTRY_BYTES 16
#define STARTS_THREAD (-1)

struct inference {
	struct image *image;
	uint8_t machine;
	const struct rule_sink *sink;
	VEC(uint64_t) functions; /* rising */
	uint64_t entry;
	size_t followed_bytes;
};

/*
 * Code that nothing calls. Most calls sigreturn, and the kernel has put the registers so far above
 * its sp. The rest is where musl's new threads call their first function.
 */
static const struct trampoline {
	uint8_t machine, size;
	int16_t registers_offset; /* or STARTS_THREAD */
	const char *code;
	bool pops_first; /* after which the offset is another */
} trampolines[] = {
	{ UNWIND_X86_64, 9, 40, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", false },
	{ UNWIND_X86_64, 7, 40, "\xb8\x0f\x00\x00\x00\x0f\x05", false },
	{ UNWIND_I386, 8, 4, "\x58\xb8\x77\x00\x00\x00\xcd\x80", true },
	{ UNWIND_I386, 7, 160, "\xb8\xad\x00\x00\x00\xcd\x80", false },
	{ UNWIND_AARCH64, 8, 312, "\x68\x11\x80\xd2\x01\x00\x00\xd4", false },
	{ UNWIND_X86_64, 6, STARTS_THREAD, "\x31\xed\x5f\x41\xff\xd1", false },
	{ UNWIND_I386, 6, STARTS_THREAD, "\x89\xe8\x31\xed\xff\xd0", false },
	{ UNWIND_AARCH64, 8, STARTS_THREAD, "\xe1\x03\xc1\xa8\x20\x00\x3f\xd6", false },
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
					     .return_offset = AARCH64_LINK_REGISTER };
	return (struct unwind_rule){
		.cfa_offset = word * (1 + pushed),
		.return_kind = SAVED_AT_CFA,
		.return_offset = -word,
	};
}

static int compare_addresses(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return COMPARE(a, b);
}

/* Nothing calls the cold part of a function: it runs in the frame of the rest. */
static void list_functions(struct inference *inference, const struct code_gaps *gaps)
{
	struct symbols symbols = image_symbols(inference->image);

	vec_for_each(symbol, &symbols) {
		size_t before = symbol->type == STT_FUNC
					? vec_bisect(gap, gaps, gap->start <= symbol->address)
					: 0;

		if (before && symbol->address < gaps->items[before - 1].end &&
		    !strstr(symbol->name, ".cold"))
			vec_push(&inference->functions, symbol->address);
	}
	vec_sort(&inference->functions, compare_addresses);
}

static size_t functions_below(const struct inference *inference, uint64_t address)
{
	return vec_bisect(start, &inference->functions, *start < address);
}

static void follow(struct inference *inference, const uint8_t *bytes, uint64_t start, uint64_t end,
		   const struct rule_sink *sink)
{
	size_t first = functions_below(inference, start);
	struct flow_code code = { inference->image->arch, bytes, start, end - start,
				  .entry = inference->entry };
	struct unwind_rule rule = entry_rule(inference->machine, 0);

	code.function_count = functions_below(inference, end) - first;
	code.functions = code.function_count ? &inference->functions.items[first] : NULL;
	if (code.size <= MOST_FOLLOWED_BYTES - inference->followed_bytes) {
		inference->followed_bytes += code.size;
		flow_infer(&code, sink);
		return;
	}
	for (size_t i = 0; i < code.function_count; i++)
		sink->add(sink->context, code.functions[i], code.functions[i] + 1, &rule);
}

/* Cuts *size to where the first trampoline starts, if there is one. */
static const struct trampoline *find_trampoline(uint8_t machine, const uint8_t *code, size_t *size)
{
	const struct trampoline *first = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(trampolines); i++) {
		const struct trampoline *trampoline = &trampolines[i];
		const uint8_t *found =
			trampoline->machine == machine
				? memmem(code, *size, trampoline->code, trampoline->size)
				: NULL;

		if (found) {
			first = trampoline;
			*size = found - code;
		}
	}
	return first;
}

/* The trampolines of one gap, rising. */
struct claims {
	const struct rule_sink *sink;
	struct code_gap ranges[MOST_TRAMPOLINES];
	size_t count;
};

static void claim_trampolines(const struct inference *inference, const uint8_t *code,
			      uint64_t start, uint64_t end, struct claims *claims)
{
	while (claims->count < MOST_TRAMPOLINES) {
		size_t size = end - start;
		const struct trampoline *found = find_trampoline(inference->machine, code, &size);
		struct unwind_rule rule = { .kind = RULE_END, .extra = WALK_COMPLETE };
		struct code_gap *range = &claims->ranges[claims->count];

		if (!found)
			break;
		claims->count++;
		*range = (struct code_gap){ start + size, start + size + found->size };
		if (found->registers_offset != STARTS_THREAD) {
			rule = (struct unwind_rule){ .kind = RULE_SIGNAL,
						     .cfa_offset = found->registers_offset };
			/* A handler returns to the first byte, so the one before is looked up. */
			range->start -= size > 0;
		}
		add(inference, range->start, found->pops_first ? start + size + 1 : range->end,
		    rule);
		code += range->end - start;
		start = range->end;
	}
}

static void add_unclaimed(void *context, uint64_t start, uint64_t end,
			  const struct unwind_rule *rule)
{
	const struct claims *claims = context;

	for (size_t i = 0; i < claims->count && claims->ranges[i].start < end; i++) {
		if (start < claims->ranges[i].start)
			claims->sink->add(claims->sink->context, start, claims->ranges[i].start,
					  rule);
		start = MAX(start, claims->ranges[i].end);
	}
	if (start < end)
		claims->sink->add(claims->sink->context, start, end, rule);
}

static void infer_code(struct inference *inference, uint64_t start, uint64_t end)
{
	const uint8_t *code = image_bytes(inference->image, start, end - start);
	struct claims claims = { .sink = inference->sink };

	if (!code)
		return;
	claim_trampolines(inference, code, start, end, &claims);
	follow(inference, code, start, end, &(struct rule_sink){ add_unclaimed, &claims });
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

static bool is_plt(const char *name)
{
	return has_prefix(name, ".plt") || !strcmp(name, ".iplt");
}

/* Most gaps are the padding between two functions, and are not worth reading. */
static bool is_padding(const struct code_gap *gap)
{
	return gap->end - gap->start < FUNCTION_ALIGNMENT && gap->end % FUNCTION_ALIGNMENT == 0;
}

/* Takes the parts of the gaps that are in one section, from gap *next on. */
static void infer_section(struct inference *inference, const struct code_gaps *gaps, size_t *next,
			  const char *name, const GElf_Shdr *header)
{
	uint64_t start = header->sh_addr, end = start + header->sh_size;

	for (; *next < gaps->count && gaps->items[*next].start < end; ++*next) {
		const struct code_gap *gap = &gaps->items[*next];

		if (is_plt(name) && gap->start <= start && gap->end >= end)
			infer_plt(inference, name, header);
		else if (!is_plt(name) && gap->end > start && (!is_padding(gap) || gap->end >= end))
			infer_code(inference, gap->start > start ? gap->start : start,
				   gap->end < end ? gap->end : end);
		if (gap->end > end)
			break;
	}
}

/* Other libraries have an entry point too, which means nothing. */
static bool starts_processes(struct image *image)
{
	const struct dynamic_info *info = image_dynamic(image);

	return info->is_program || (info->soname && has_prefix(info->soname, "ld-"));
}

void infer_rules(struct image *image, const struct code_gaps *gaps, const struct rule_sink *sink)
{
	struct inference inference = { image, image->arch->machine, .sink = sink };
	Elf_Scn *section = NULL;
	uint64_t done = 0;
	size_t next = 0, names = 0;
	GElf_Ehdr file;
	GElf_Shdr header;

	list_functions(&inference, gaps);
	if (gelf_getehdr(image->elf, &file) && starts_processes(image))
		inference.entry = file.e_entry;
	elf_getshdrstrndx(image->elf, &names);
	/* A code segment can hold constants too. */
	while ((section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header)) {
		if (!(header.sh_flags & SHF_EXECINSTR) || header.sh_addr < done ||
		    header.sh_addr + header.sh_size <= header.sh_addr)
			continue;
		done = header.sh_addr + header.sh_size;
		infer_section(&inference, gaps, &next,
			      elf_strptr(image->elf, names, header.sh_name) ?: "", &header);
	}
	if (!done)
		infer_section(&inference, gaps, &next, "", &(GElf_Shdr){ .sh_size = UINT64_MAX });
	vec_free(&inference.functions);
}
