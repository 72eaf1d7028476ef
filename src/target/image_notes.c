#include "target/image_notes.h"

#include <errno.h>
#include <string.h>

#include "sdt/operands.h"
#include "target/image_private.h"

/* libelf takes a file whose section headers were cut off for one that has none. */
static bool is_cut(const struct image_private *self)
{
	GElf_Ehdr header;
	size_t sections;

	if (!gelf_getehdr(self->image.elf, &header) || elf_getshdrnum(self->image.elf, &sections))
		return true;
	if (header.e_shoff)
		return !sections || header.e_shoff > self->size ||
		       sections * header.e_shentsize > self->size - header.e_shoff;
	vec_for_each(segment, &self->image.segments)
		if (segment->p_type == PT_LOAD &&
		    segment->p_offset + segment->p_filesz > self->size)
			return true;
	return false;
}

static int refuse_damaged(const struct image *image, const char *why, struct error *err)
{
	return error_set(err, EBADMSG, "%s is cut short or damaged: %s; copy or build it again",
			 image->path, why);
}

int image_check_whole(const struct image *image, struct error *err)
{
	int result = image_check_unchanged(image, err);

	if (!result && is_cut(image_private(image)))
		return refuse_damaged(image, "its headers point past its end", err);
	return result;
}

int image_notes(struct image *image, const struct notes **notes, struct error *err)
{
	struct image_private *self = image_private(image);
	int result;

	*notes = &self->notes;
	if (self->has_notes)
		return 0;
	result = notes_read(image->elf, image->arch, &image->segments, &self->notes, err);
	if (result)
		result = refuse_damaged(image, err->message, err);
	result = image_check_whole(image, err) ?: result;
	if (result)
		vec_free(&self->notes);
	self->has_notes = !result;
	return result;
}

static int find_symbol(void *image, const char *name, struct operand_symbol *found)
{
	const struct symbol *symbol;
	int result = image_find_symbol(image, name, &symbol);

	if (!result)
		*found = (struct operand_symbol){ symbol->address, symbol->type,
						  symbol->binding != STB_LOCAL };
	return result;
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rel *relocation)
{
	GElf_Rela with_addend;

	if (data->d_type == ELF_T_REL)
		return gelf_getrel(data, index, relocation);
	if (!gelf_getrela(data, index, &with_addend))
		return false;
	*relocation = (GElf_Rel){ with_addend.r_offset, with_addend.r_info };
	return true;
}

static void index_got_slots(struct image_private *self)
{
	Elf *elf = self->image.elf;
	GElf_Shdr header, table_header;
	Elf_Scn *section =
		section_find(elf, ".rela.dyn", &header) ?: section_find(elf, ".rel.dyn", &header);
	Elf_Scn *table = section ? elf_getscn(elf, header.sh_link) : NULL;
	Elf_Data *relocations = section_data(section), *symbols = section_data(table);
	GElf_Rel relocation;

	self->has_got_slots = true;
	if (!relocations || !symbols || !gelf_getshdr(table, &table_header))
		return;
	for (int i = 0; read_relocation(relocations, i, &relocation); i++) {
		const char *name;
		GElf_Sym symbol;

		if (GELF_R_TYPE(relocation.r_info) != self->image.arch->got_relocation ||
		    !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
			continue;
		name = elf_strptr(elf, table_header.sh_link, symbol.st_name);
		if (name) {
			uint64_t *slot = arena_new(&self->arena, uint64_t);

			*slot = relocation.r_offset;
			table_intern(&self->got_slots, name, strlen(name))->value = slot;
		}
	}
}

static uint64_t find_got_slot(void *image, const char *name)
{
	struct image_private *self = image_private(image);
	const uint64_t *slot;

	if (!self->has_got_slots)
		index_got_slots(self);
	slot = table_get(&self->got_slots, name, strlen(name));
	return slot ? *slot : 0;
}

static uint64_t find_got(void *context)
{
	struct image *image = context;
	const struct symbol *symbol;
	GElf_Shdr header;

	if (image_dynamic(image)->got)
		return image_dynamic(image)->got;
	if (!image_find_symbol(image, "_GLOBAL_OFFSET_TABLE_", &symbol))
		return symbol->address;
	return section_find(image->elf, ".got.plt", &header) ? header.sh_addr : 0;
}

size_t image_operands(struct image *image, const struct note *note, struct operand *operands,
		      size_t capacity, struct arena *arena)
{
	const GElf_Phdr *tls = segments_find(&image->segments, PT_TLS);
	struct operand_file file = {
		.arch = image->arch,
		.syntax = image_private(image)->notes.syntax,
		.is_fixed = image->type == ET_EXEC,
		.is_program = image_dynamic(image)->is_program,
		.tls_address = tls ? tls->p_vaddr : 0,
		.tls_size = tls ? tls->p_memsz : 0,
		.tls_alignment = tls ? tls->p_align : 0,
		.context = image,
		.find_symbol = find_symbol,
		.find_got_slot = find_got_slot,
		.find_got = find_got,
	};

	return operands_parse(&file, note->operands, operands, capacity, arena);
}
