/* A stripped Go program still has its runtime's table of functions. This reads Go 1.18's layout. */
#include "base/cursor.h"
#include "target/image_private.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

struct go_table {
	struct cursor bytes;
	uint64_t count, text, names, functions;
};

static bool read_header(const struct image *image, struct go_table *table)
{
	GElf_Shdr header;
	Elf_Scn *section = section_find(image->elf, ".gopclntab", &header)
				   ?: section_find(image->elf, ".data.rel.ro.gopclntab", &header);
	Elf_Data *data = section_bytes(section);
	struct cursor *bytes = &table->bytes;
	size_t word = image->arch->word_size;
	uint32_t magic;

	if (!data || !word)
		return false;
	*bytes = cursor_over(data->d_buf, data->d_size, image->big_endian);
	magic = cursor_u32(bytes);
	cursor_skip(bytes, 4);
	table->count = cursor_unsigned(bytes, word);
	cursor_skip(bytes, word);
	table->text = cursor_unsigned(bytes, word);
	table->names = cursor_unsigned(bytes, word);
	cursor_skip(bytes, 3 * word);
	table->functions = cursor_unsigned(bytes, word);
	/* Where only a relocation gives the start of the text, a guess could misplace probes. */
	return (magic == MAGIC_1_18 || magic == MAGIC_1_20) && !bytes->failed && table->text;
}

static const char *name_of(const struct go_table *table, uint32_t description)
{
	struct cursor bytes = table->bytes;

	cursor_seek(&bytes, table->functions + description + 4);
	cursor_seek(&bytes, table->names + cursor_u32(&bytes));
	return cursor_string(&bytes);
}

bool image_is_recent_go(const struct image *image)
{
	struct go_table table;

	return read_header(image, &table);
}

void image_add_go_symbols(struct image *image)
{
	struct image_private *self = image_private(image);
	struct go_table table;
	struct cursor entries;
	uint32_t start;

	if (!read_header(image, &table))
		return;
	entries = table.bytes;
	cursor_seek(&entries, table.functions);
	start = cursor_u32(&entries);
	vec_push(&self->symbols, { "runtime.text", table.text + start, 0, STT_NOTYPE, STB_LOCAL });
	for (uint64_t i = 0; i < table.count && !entries.failed; i++) {
		const char *name = name_of(&table, cursor_u32(&entries));
		uint32_t end = cursor_u32(&entries);

		if (name && *name && end > start)
			vec_push(&self->symbols,
				 { name, table.text + start, end - start, STT_FUNC, STB_GLOBAL });
		start = end;
	}
	vec_push(&self->symbols, { "runtime.etext", table.text + start, 0, STT_NOTYPE, STB_LOCAL });
}
