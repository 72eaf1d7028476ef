#include "target/function_match.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/buffer.h"
#include "base/compare.h"
#include "base/demangle.h"
#include "base/table.h"
#include "target/probe_spec.h"

#define VERSION_INDEX 0x7fff

struct matcher {
	const char *pattern;
	bool as_glob, with_parameters, with_aliases;
	/* The last identifier of an exact name, which its mangled form must contain. */
	char stem[64];
	struct buffer plain;
};

bool symbol_is_cold_part(const struct symbol *symbol)
{
	const char *mark = strstr(symbol->name, ".cold");

	return mark && symbol->binding == STB_LOCAL && (!mark[5] || mark[5] == '.');
}

static bool is_code(const struct symbol *symbol)
{
	return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

bool symbol_is_function(const struct symbol *symbol)
{
	const char *name = symbol->name;

	if (!is_code(symbol) || !strchr(name, '.'))
		return is_code(symbol);
	return !symbol_is_cold_part(symbol) && !strstr(name, ".part.") &&
	       !strstr(name, ".localalias") && !strstr(name, ".get_pc_thunk.") &&
	       strcmp(name, "runtime.text") != 0 && strcmp(name, "runtime.etext") != 0;
}

/* Go's names may hold an @, in a module's version, but then they hold a dot before it. */
static size_t length_without_version(const char *name)
{
	size_t length = strcspn(name, "@");

	return memchr(name, '.', length) ? strlen(name) : length;
}

static void remove_abi_tags(char *name)
{
	for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));)
		memmove(tag, end + 1, strlen(end));
}

static char *source_name(const char *symbol, bool with_parameters)
{
	char *name = demangle(symbol, with_parameters);

	if (name)
		remove_abi_tags(name);
	return name;
}

const char *symbol_spelling(const char *symbol, bool with_parameters, struct arena *arena)
{
	size_t length = length_without_version(symbol);
	const char *plain = symbol[length] ? arena_copy(arena, symbol, length) : symbol;
	char *name = source_name(plain, with_parameters);

	if (name)
		plain = arena_strdup(arena, name);
	free(name);
	return plain;
}

static void find_stem(struct matcher *matcher)
{
	const char *pattern = matcher->pattern;
	size_t end = strcspn(pattern, "<("), start = end;

	while (start && (isalnum((unsigned char)pattern[start - 1]) || pattern[start - 1] == '_'))
		start--;
	/* Mangling abbreviates operators and much of std. */
	if (end - start < sizeof(matcher->stem) && !strstr(pattern, "operator") &&
	    !strstr(pattern, "std::"))
		memcpy(matcher->stem, pattern + start, end - start);
}

static bool text_matches(const struct matcher *matcher, const char *text)
{
	return matcher->as_glob ? !fnmatch(matcher->pattern, text, 0)
				: !strcmp(matcher->pattern, text);
}

static bool name_matches(struct matcher *matcher, const char *symbol)
{
	size_t length = length_without_version(symbol);
	bool matches;
	char *name;

	if (symbol[length]) {
		matcher->plain.length = 0;
		buffer_add(&matcher->plain, symbol, length);
		symbol = buffer_text(&matcher->plain);
	}
	if (text_matches(matcher, symbol))
		return true;
	if (symbol[0] != '_' || (!matcher->as_glob && !strstr(symbol, matcher->stem)))
		return false;
	name = source_name(symbol, matcher->with_parameters);
	matches = name && text_matches(matcher, name);
	free(name);
	return matches;
}

static bool symbol_matches(struct matcher *matcher, const struct symbol *symbol)
{
	if (!is_code(symbol))
		return false;
	if (!matcher->as_glob && !strcmp(matcher->pattern, symbol->name))
		return true;
	return name_matches(matcher, symbol->name) && symbol_is_function(symbol);
}

static struct table_entry *entry_of(struct matcher *matcher, struct table *by_address,
				    const struct symbol *symbol)
{
	struct buffer *key = &matcher->plain;

	key->length = 0;
	buffer_add(key, &symbol->address, sizeof(symbol->address));
	if (matcher->with_aliases)
		buffer_add(key, symbol->name, length_without_version(symbol->name));
	return table_intern(by_address, key->data, key->length);
}

static void add_match(struct matcher *matcher, struct table *by_address, struct image *image,
		      const struct symbol *symbol)
{
	struct table_entry *entry = entry_of(matcher, by_address, symbol);
	const struct symbol *known = entry->value;

	if (!known || (strcmp(known->name, symbol->name) != 0 &&
		       symbol == image_function_at(image, symbol->address)))
		entry->value = (void *)symbol;
}

static void match_all(struct image *image, struct matcher *matcher, struct table *by_address)
{
	struct symbols symbols = image_symbols(image);

	for (size_t i = 0; i < symbols.count; i++)
		if (symbol_matches(matcher, &symbols.items[i]))
			add_match(matcher, by_address, image, &symbols.items[i]);
}

static Elf_Data *section_of_type(Elf *elf, uint32_t type, GElf_Shdr *header)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, header) && header->sh_type == type)
			return section_data(section);
	return NULL;
}

/* 0 if the file defines no version of that name. */
static unsigned version_index(Elf *elf, const char *version)
{
	GElf_Shdr header;
	Elf_Data *data = section_of_type(elf, SHT_GNU_verdef, &header);
	GElf_Verdef definition;
	GElf_Verdaux first;

	for (uint64_t at = 0; data && at < INT32_MAX && gelf_getverdef(data, (int)at, &definition);
	     at += definition.vd_next) {
		const char *name = NULL;

		if (at + definition.vd_aux < INT32_MAX &&
		    gelf_getverdaux(data, (int)(at + definition.vd_aux), &first))
			name = elf_strptr(elf, header.sh_link, first.vda_name);
		if (name && !strcmp(name, version))
			return definition.vd_ndx;
		if (!definition.vd_next)
			break;
	}
	return 0;
}

static bool has_version(Elf *elf, const struct symbol *symbol, unsigned index)
{
	GElf_Shdr header;
	Elf_Data *versions = section_of_type(elf, SHT_GNU_versym, &header);
	Elf_Data *symbols = section_of_type(elf, SHT_DYNSYM, &header);
	GElf_Versym version;
	GElf_Sym entry;

	for (int i = 1; index && symbols && gelf_getsym(symbols, i, &entry); i++)
		if (entry.st_value == symbol->address && gelf_getversym(versions, i, &version) &&
		    (version & VERSION_INDEX) == index)
			return true;
	return false;
}

static int compare_addresses(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return COMPARE(a->address, b->address);
}

void functions_match(struct image *image, const char *pattern, bool with_aliases,
		     struct arena *arena, struct functions *found)
{
	size_t length = length_without_version(pattern), before = found->count;
	const char *version = pattern + length + strspn(pattern + length, "@");
	unsigned index = *version ? version_index(image->elf, version) : 0;
	struct matcher matcher = { .pattern = arena_copy(arena, pattern, length),
				   .with_parameters = strchr(pattern, '('),
				   .with_aliases = with_aliases };
	struct table by_address = { 0 };

	/* Names such as main.(*T).Run and f(char*) only look like globs. */
	find_stem(&matcher);
	if (!is_glob(pattern) || strpbrk(pattern, "([<") || strstr(pattern, "operator"))
		match_all(image, &matcher, &by_address);
	matcher.as_glob = true;
	if (!by_address.entries.count && is_glob(pattern))
		match_all(image, &matcher, &by_address);
	table_for_each(entry, &by_address) {
		const struct symbol *symbol = entry->value;

		if (!*version || has_version(image->elf, symbol, index))
			vec_push(found,
				 { symbol->name, symbol_spelling(symbol->name, true, arena),
				   symbol->address, symbol->size, symbol->type == STT_GNU_IFUNC });
	}
	if (found->count > before)
		qsort(found->items + before, found->count - before, sizeof(*found->items),
		      compare_addresses);
	table_free(&by_address);
	buffer_free(&matcher.plain);
}

bool image_find_import(struct image *image, bool (*visit)(const char *name, const void *context),
		       const void *context)
{
	GElf_Shdr header;
	Elf_Data *symbols = section_of_type(image->elf, SHT_DYNSYM, &header);
	GElf_Sym entry;

	for (int i = 1; symbols && gelf_getsym(symbols, i, &entry); i++) {
		const char *name = elf_strptr(image->elf, header.sh_link, entry.st_name);

		if (entry.st_shndx == SHN_UNDEF && name && visit(name, context))
			return true;
	}
	return false;
}
