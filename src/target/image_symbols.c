/* An image's symbols, and the two indexes into them. Each is built when first needed. */
#include <errno.h>
#include <string.h>

#include "base/bisect.h"
#include "base/compare.h"
#include "target/image_private.h"

/* False if the file has no table of that type. */
static bool add_table(struct image_private *self, Elf *elf, uint32_t type, uint64_t moved)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	Elf_Data *data;
	GElf_Sym entry;

	while ((section = elf_nextscn(elf, section)))
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			break;
	data = section_data(section);
	/* elf_strptr() would read the names later, and hide a lack of memory. */
	section_bytes(elf_getscn(elf, header.sh_link));
	for (int i = 1; data && gelf_getsym(data, i, &entry); i++) {
		struct symbol symbol = {
			.name = elf_strptr(elf, header.sh_link, entry.st_name),
			.address = entry.st_value,
			.size = entry.st_size,
			.type = GELF_ST_TYPE(entry.st_info),
			.binding = GELF_ST_BIND(entry.st_info),
		};

		if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS || !symbol.name ||
		    !*symbol.name || symbol.type == STT_SECTION || symbol.type == STT_FILE)
			continue;
		if (symbol.type != STT_TLS)
			symbol.address += moved;
		vec_push(&self->symbols, symbol);
	}
	return data;
}

/* Prelinking moves a file, but not its debug file. */
static uint64_t distance_from(const struct image *image, Elf *debug)
{
	const GElf_Phdr *ours = segments_find(&image->segments, PT_LOAD), *theirs;
	struct segments segments = { 0 };
	uint64_t distance = 0;

	segments_read(debug, &segments);
	theirs = segments_find(&segments, PT_LOAD);
	if (ours && theirs && image->type == ET_DYN)
		distance = ours->p_vaddr - theirs->p_vaddr;
	vec_free(&segments);
	return distance;
}

static bool add_companion(struct image_private *self, Elf *elf)
{
	return elf && add_table(self, elf, SHT_SYMTAB, distance_from(&self->image, elf));
}

struct symbols image_symbols(struct image *image)
{
	struct image_private *self = image_private(image);

	if (!self->has_symbols) {
		self->has_symbols = true;
		add_table(self, image->elf, SHT_DYNSYM, 0);
		if (!add_table(self, image->elf, SHT_SYMTAB, 0) &&
		    !add_companion(self, image_debug_file(image)) &&
		    !add_companion(self, image_mini_debug(image)))
			image_add_go_symbols(image);
	}
	return (struct symbols){ self->symbols.items, self->symbols.count };
}

static size_t hash_name(const char *name)
{
	uint64_t hash = 0;

	while (*name)
		hash = hash * 33 + (unsigned char)*name++;
	return (size_t)(hash * 0x9e3779b97f4a7c15ULL >> 32);
}

/* Keeps two addresses of a name at most: enough to know that it is ambiguous. */
static void index_symbol(struct image_private *self, size_t number)
{
	const struct symbol *symbol = &self->symbols.items[number];
	size_t slot = hash_name(symbol->name) & self->by_name_mask, namesakes = 0;

	for (; self->by_name[slot]; slot = (slot + 1) & self->by_name_mask) {
		const struct symbol *other = &self->symbols.items[self->by_name[slot] - 1];

		if (!strcmp(other->name, symbol->name) &&
		    (other->address == symbol->address || ++namesakes == 2))
			return;
	}
	self->by_name[slot] = (uint32_t)number + 1;
}

/* A struct table would copy every name, which costs more than all the look-ups. */
static void index_names(struct image_private *self)
{
	size_t count = image_symbols(&self->image).count, slots = 16;

	while (slots < 2 * count)
		slots *= 2;
	self->by_name = xcalloc(slots, sizeof(*self->by_name));
	self->by_name_mask = slots - 1;
	for (size_t i = 0; i < count; i++)
		index_symbol(self, i);
}

int image_find_symbol(struct image *image, const char *name, const struct symbol **symbol)
{
	struct image_private *self = image_private(image);

	if (!self->by_name)
		index_names(self);
	*symbol = NULL;
	for (size_t slot = hash_name(name) & self->by_name_mask; self->by_name[slot];
	     slot = (slot + 1) & self->by_name_mask) {
		const struct symbol *other = &self->symbols.items[self->by_name[slot] - 1];

		if (strcmp(other->name, name) != 0)
			continue;
		if (*symbol)
			return -ENOTUNIQ;
		*symbol = other;
	}
	return *symbol ? 0 : -ENOENT;
}

/* By address. Among aliases, first the one that people know: malloc, not __libc_malloc. */
static int compare_functions(const void *left, const void *right)
{
	const struct symbol *a = *(const struct symbol *const *)left;
	const struct symbol *b = *(const struct symbol *const *)right;

	return COMPARE(a->address, b->address) ?: COMPARE(!a->size, !b->size)
	       ?: COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL)
	       ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"))
	       ?: COMPARE(strlen(a->name), strlen(b->name)) ?: strcmp(a->name, b->name);
}

static void index_functions(struct image_private *self)
{
	size_t kept = 0;

	self->has_functions = true;
	image_symbols(&self->image);
	vec_for_each(symbol, &self->symbols)
		if (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC)
			vec_push(&self->functions, symbol);
	vec_sort(&self->functions, compare_functions);
	vec_for_each(function, &self->functions) {
		const struct symbol *last = kept ? self->functions.items[kept - 1] : NULL;
		uint64_t distance = last ? (*function)->address - last->address : 0;

		/* An alias, or a label inside the last function. */
		if (last && (!distance || (!(*function)->size && distance < last->size)))
			continue;
		self->functions.items[kept++] = *function;
	}
	self->functions.count = kept;
}

const struct symbol *image_function_at(struct image *image, uint64_t address)
{
	struct image_private *self = image_private(image);
	const struct symbol *function;
	size_t before;

	if (!self->has_functions)
		index_functions(self);
	before = vec_bisect(symbol, &self->functions, (*symbol)->address <= address);
	function = before ? self->functions.items[before - 1] : NULL;
	/* The nearest name is not enough: in a stripped file it belongs to some other function. */
	return function && address - function->address < (function->size ?: 1) ? function : NULL;
}
