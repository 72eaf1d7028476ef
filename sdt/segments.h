/* The program headers of an ELF file: how addresses and file offsets correspond. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

struct segments {
	GElf_Phdr *items;
	size_t count, capacity;
};

/* False if they are damaged. Free with vec_free(). */
bool segments_read(Elf *elf, struct segments *segments);

/* The first of that type, or NULL. */
const GElf_Phdr *segments_find(const struct segments *segments, uint32_t type);

/* The PT_LOAD whose bytes in the file include that address or offset, or NULL. */
const GElf_Phdr *segments_at_address(const struct segments *segments, uint64_t address);
const GElf_Phdr *segments_at_offset(const struct segments *segments, uint64_t offset);

/* The first section of that name, or NULL. */
Elf_Scn *section_find(Elf *elf, const char *name, GElf_Shdr *header);

/* elf_getdata() and elf_rawdata(), but a lack of memory is not taken for an empty section. */
Elf_Data *section_data(Elf_Scn *section);
Elf_Data *section_bytes(Elf_Scn *section);
