#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "arch/arch.h"
#include "base/error.h"
#include "base/memory.h"
#include "sdt/segments.h"

/* One ELF file, held open, so that it can be traced and read after it is deleted or replaced. */
struct image {
	const char *path; /* as the user or the target calls it; for messages only */
	int fd;		  /* the kernel reaches the file through /proc/self/fd */
	dev_t device;
	ino_t inode;
	Elf *elf; /* reads with pread, not mmap: a file cut under us is an error, not SIGBUS */
	const struct arch *arch; /* never NULL; may be arch_unknown */
	uint16_t type;		 /* ET_EXEC, ET_DYN */
	bool big_endian;
	struct segments segments;
	const uint8_t *build_id;
	size_t build_id_size;
	bool is_outdated; /* the file was rewritten in place, and now needs another image */
};

struct symbol {
	const char *name; /* as stored: mangled; lives as long as the image */
	uint64_t address, size;
	uint8_t type, binding; /* STT_, STB_ */
};

struct symbols {
	const struct symbol *items;
	size_t count;
};

/* What a file asks of the loader. Missing strings are NULL. */
struct dynamic_info {
	const char *interpreter, *soname, *rpath, *runpath;
	VEC(const char *) needed;
	uint64_t got;
	bool is_program; /* not a shared library */
};

/*
 * Takes over fd, on failure too; -ENOEXEC if it is no ELF file. Debug files are looked for inside
 * root_fd (-1: our own root), which stays the caller's, then in ours.
 */
int image_open_fd(int fd, const char *path, int root_fd, struct image **image, struct error *err);
/* An image that is no file, such as the vDSO. Copies the bytes. */
int image_open_memory(const void *bytes, size_t size, const char *path, struct image **image,
		      struct error *err);
void image_free(struct image *image);

/* Fails if the file was written to since it was opened: what was read may be a mixture. */
int image_check_unchanged(const struct image *image, struct error *err);

/* Through the PT_LOAD segment that holds it; false if none does. */
bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset);
bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address);

/* The file's bytes at a link-time address, or NULL if it does not hold that many there. */
const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t size);

/* Read on first use. */
const struct dynamic_info *image_dynamic(struct image *image);

/* The separate debug file (build id, debuglink, debuginfod if DEBUGINFOD_URLS is set) or NULL. */
Elf *image_debug_file(struct image *image);

/* The DWARF of the file or of its debug file, or NULL. It belongs to the image. */
struct Dwarf *image_dwarf(struct image *image);

/* Defined symbols of .symtab, .dynsym, MiniDebugInfo and the debug file, read on first use. */
struct symbols image_symbols(struct image *image);

/* 0, -ENOENT, or -ENOTUNIQ when the name has several addresses. */
int image_find_symbol(struct image *image, const char *name, const struct symbol **symbol);

/* The function that holds an address, by its best-known name, or NULL. */
const struct symbol *image_function_at(struct image *image, uint64_t address);

/* Whether it has the function table of Go 1.18 or later. */
bool image_is_recent_go(const struct image *image);
