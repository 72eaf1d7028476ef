/*
 * A note holds three addresses (site, .stapsdt.base, semaphore) and three strings (provider, name,
 * operands). Nothing relocates it after linking, so prelinking shows as a difference between the
 * recorded and the real address of .stapsdt.base.
 */
#include "sdt/notes.h"

#include <errno.h>
#include <string.h>

#include "base/cursor.h"
#include "base/memory.h"

#define NOTE_OWNER "stapsdt"
#define NOTE_TYPE 3
#define NOTE_ALIGNMENT 4
#define SMALLEST_PAGE 4096

struct reader {
	const struct arch *arch;
	const struct segments *segments;
	size_t word_size;
	bool big_endian;
	uint64_t base;	     /* of .stapsdt.base, or 0 */
	uint64_t code_start; /* the lowest address of any section of code */
	bool has_code;	     /* false in a separate debug file */
	VEC(Elf_Scn *) sections;
	struct notes *notes;
};

static int damaged(struct error *err, const char *what)
{
	return error_set(err, EBADMSG, "%s", what);
}

static int survey_sections(struct reader *reader, Elf *elf, struct error *err)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return damaged(err, "its section headers cannot be read");
	for (Elf_Scn *section = NULL; names && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;

		if (!name)
			return damaged(err, "its section headers cannot be read");
		if (!strcmp(name, ".note.stapsdt") && header.sh_type != SHT_NOBITS)
			vec_push(&reader->sections, section);
		if (!strcmp(name, ".stapsdt.base"))
			reader->base = header.sh_addr;
		if (header.sh_flags & SHF_EXECINSTR && header.sh_type != SHT_NOBITS) {
			if (!reader->has_code || header.sh_addr < reader->code_start)
				reader->code_start = header.sh_addr;
			reader->has_code = true;
		}
	}
	return 0;
}

static void locate_semaphore(const struct reader *reader, struct note *note)
{
	const GElf_Phdr *home = segments_at_address(reader->segments, note->semaphore_address);
	uint64_t offset;

	if (!home || !(home->p_flags & PF_W))
		return;
	offset = note->semaphore_address - home->p_vaddr + home->p_offset;
	if (offset % 2)
		return;
	note->semaphore_offset = offset;
	for (const GElf_Phdr *other = reader->segments->items; other < home; other++)
		if (other->p_type == PT_LOAD && other->p_flags & PF_W &&
		    offset < ROUND_UP(other->p_offset + other->p_filesz, SMALLEST_PAGE))
			note->semaphore_is_shadowed = true;
}

static int read_site(struct reader *reader, struct cursor *body, struct error *err)
{
	struct note note = { .address = cursor_unsigned(body, reader->word_size) };
	uint64_t recorded_base = cursor_unsigned(body, reader->word_size);
	/* With --gc-sections, some linkers drop the base section and record 0. */
	uint64_t moved = recorded_base && reader->base ? reader->base - recorded_base : 0;
	const GElf_Phdr *code;

	note.semaphore_address = cursor_unsigned(body, reader->word_size);
	note.provider = cursor_string(body);
	note.name = cursor_string(body);
	note.operands = cursor_left(body) ? cursor_string(body) : "";
	if (body->failed)
		return damaged(err, "a probe note is incomplete");

	/* The note of a discarded function is left with an address at or near 0. */
	note.address += moved;
	code = segments_at_address(reader->segments, note.address);
	if (!code || !(code->p_flags & PF_X) || note.address < reader->code_start)
		return 0;
	note.offset = note.address - code->p_vaddr + code->p_offset;
	if (note.semaphore_address) {
		note.semaphore_address += moved;
		locate_semaphore(reader, &note);
	}
	if (reader->arch->syntax_of)
		reader->notes->syntax |= reader->arch->syntax_of(reader->arch, note.operands);
	vec_push(reader->notes, note);
	return 0;
}

static int read_section(struct reader *reader, Elf_Scn *section, struct error *err)
{
	Elf_Data *data = section_bytes(section);
	struct cursor cursor;
	int result = 0;

	if (!data)
		return damaged(err, "its probe notes lie outside the file");
	cursor = cursor_over(data->d_buf, data->d_size, reader->big_endian);
	while (!result && cursor_left(&cursor)) {
		uint32_t owner_size = cursor_u32(&cursor);
		uint32_t body_size = cursor_u32(&cursor);
		uint32_t type = cursor_u32(&cursor);
		const uint8_t *owner = cursor_bytes(&cursor, owner_size);
		struct cursor body;

		cursor_align(&cursor, NOTE_ALIGNMENT);
		body = cursor_slice(&cursor, body_size);
		cursor_align(&cursor, NOTE_ALIGNMENT);
		if (cursor.failed)
			return damaged(err, "a probe note runs past the end of its section");
		if (type == NOTE_TYPE && owner_size == sizeof(NOTE_OWNER) &&
		    !memcmp(owner, NOTE_OWNER, owner_size))
			result = read_site(reader, &body, err);
	}
	return result;
}

int notes_read(Elf *elf, const struct arch *arch, const struct segments *segments,
	       struct notes *notes, struct error *err)
{
	struct reader reader = { .arch = arch, .segments = segments, .notes = notes };
	GElf_Ehdr header;
	int result;

	if (!gelf_getehdr(elf, &header))
		return damaged(err, "its header cannot be read");
	reader.word_size = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	reader.big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
	result = survey_sections(&reader, elf, err);
	if (reader.sections.count && header.e_type == ET_REL)
		notes->why_none = "it is an object file, whose probes get their places when linked";
	else if (reader.sections.count && !reader.has_code)
		notes->why_none = "it is a separate debug file; name the file that it describes";
	/* Linkers merge these sections. Many could overlap, and multiply the work. */
	if (reader.sections.count > 16 && !notes->why_none)
		result = damaged(err, "it has too many sections of probe notes");
	vec_for_each(section, &reader.sections)
		if (!result && !notes->why_none)
			result = read_section(&reader, *section, err);
	vec_free(&reader.sections);
	return result;
}
