/* What the files that implement an image share. */
#pragma once

#include "base/table.h"
#include "sdt/notes.h"
#include "target/image.h"

/* A second ELF file that describes the image. */
struct companion {
	bool was_sought;
	Elf *elf;
	int fd;	     /* if elf reads a file */
	char *bytes; /* if it reads memory */
};

struct image_private {
	struct image image;
	struct arena arena;
	int root_fd;
	uint64_t size;
	struct timespec modified;

	/* As large as the file, and filled a chunk at a time. */
	uint8_t *bytes;
	bool *chunk_is_read;

	bool has_dynamic;
	struct dynamic_info dynamic;

	struct companion debug_file, mini_debug, supplement;
	struct Dwarf *dwarf, *supplement_dwarf;

	bool has_symbols, has_functions;
	VEC(struct symbol) symbols;
	uint32_t *by_name; /* open addressing: an index into symbols, plus one */
	size_t by_name_mask;
	VEC(const struct symbol *) functions; /* by address */

	bool has_notes, has_got_slots;
	struct notes notes;
	struct table got_slots; /* name to the slot's address */
};

static inline struct image_private *image_private(const struct image *image)
{
	return (struct image_private *)image;
}

/* The symbols-only file that .gnu_debugdata holds, or NULL. */
Elf *image_mini_debug(struct image *image);

/* Where the debug file of a build id is installed. */
const char *build_id_path(const uint8_t *id, size_t size, struct arena *arena);

/* Appends the functions that a Go runtime's own table has. */
void image_add_go_symbols(struct image *image);

/* The id's size, or 0. It lives as long as the Elf. */
size_t build_id_of(Elf *elf, const uint8_t **build_id);
