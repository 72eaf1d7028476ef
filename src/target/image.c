#include "target/image_private.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/open.h"

#define CHUNK_SIZE 4096
#define MAX_DYNAMIC_ENTRIES 4096
#define MAX_IMAGE_SIZE (1ULL << 36)

size_t build_id_of(Elf *elf, const uint8_t **build_id)
{
	const void *bytes = NULL;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

	*build_id = size > 0 ? bytes : NULL;
	return size > 0 ? (size_t)size : 0;
}

static struct image_private *image_new(int fd, const char *path)
{
	struct image_private *self = xcalloc(1, sizeof(*self));

	elf_version(EV_CURRENT);
	self->image.path = arena_strdup(&self->arena, path);
	self->image.fd = fd;
	self->root_fd = -1;
	return self;
}

static bool starts_like_elf(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static int read_headers(struct image *image, struct error *err)
{
	GElf_Ehdr header;

	if (!gelf_getehdr(image->elf, &header) || !segments_read(image->elf, &image->segments)) {
		if (elf_kind(image->elf) != ELF_K_ELF && !starts_like_elf(image->fd))
			return error_set(
				err, ENOEXEC,
				"%s is not an ELF file; name a compiled program or a shared "
				"library (for a script, its interpreter)",
				image->path);
		return error_set(err, EBADMSG,
				 "%s is cut short or damaged: its ELF headers cannot be read; copy "
				 "or build it again",
				 image->path);
	}
	image->arch = arch_find(header.e_machine, header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8)
			      ?: &arch_unknown;
	image->type = header.e_type;
	image->big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
	image->build_id_size = build_id_of(image->elf, &image->build_id);
	return 0;
}

/* Room for the file's bytes, which costs nothing until it is used. */
static int reserve_bytes(struct image_private *self, struct error *err)
{
	void *room;

	if (self->size > MAX_IMAGE_SIZE)
		return error_set(err, EFBIG, "%s is larger than the limit of 64 GiB",
				 self->image.path);
	room = mmap(NULL, self->size + 1, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (room == MAP_FAILED && errno == ENOMEM)
		out_of_memory();
	if (room == MAP_FAILED)
		return error_from_errno(err, "cannot make room for %s", self->image.path);
	/* A huge page would be cleared for the sake of one chunk. */
	madvise(room, self->size + 1, MADV_NOHUGEPAGE);
	self->bytes = room;
	self->chunk_is_read = xcalloc(self->size / CHUNK_SIZE + 1, sizeof(bool));
	return 0;
}

static int hand_over(struct image_private *self, int result, struct image **image)
{
	*image = result ? NULL : &self->image;
	if (result)
		image_free(&self->image);
	return result;
}

int image_open_fd(int fd, const char *path, int root_fd, struct image **image, struct error *err)
{
	struct image_private *self = image_new(fd, path);
	struct stat status;

	if (fstat(fd, &status))
		return hand_over(self, error_from_errno(err, "cannot examine %s", path), image);
	self->image.device = status.st_dev;
	self->image.inode = status.st_ino;
	self->size = (uint64_t)status.st_size;
	self->modified = status.st_mtim;
	self->image.elf = elf_begin(fd, ELF_C_READ, NULL);
	if (!root_is_ours(root_fd))
		self->root_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	return hand_over(self, read_headers(&self->image, err) ?: reserve_bytes(self, err), image);
}

int image_open_memory(const void *bytes, size_t size, const char *path, struct image **image,
		      struct error *err)
{
	struct image_private *self = image_new(-1, path);
	int result;

	self->size = size;
	result = reserve_bytes(self, err);
	if (result)
		return hand_over(self, result, image);
	memcpy(self->bytes, bytes, size);
	memset(self->chunk_is_read, true, size / CHUNK_SIZE + 1);
	self->image.elf = elf_memory((char *)self->bytes, size);
	return hand_over(self, read_headers(&self->image, err), image);
}

int image_check_unchanged(const struct image *image, struct error *err)
{
	const struct image_private *self = image_private(image);
	struct stat status;

	if (fstat(image->fd, &status) ||
	    ((uint64_t)status.st_size == self->size &&
	     !memcmp(&status.st_mtim, &self->modified, sizeof(self->modified))))
		return 0;
	return error_set(err, EBADMSG, "%s changed while it was read; try again once it is written",
			 image->path);
}

static void companion_free(struct companion *companion)
{
	if (companion->elf && !companion->bytes)
		close(companion->fd);
	elf_end(companion->elf);
	free(companion->bytes);
}

void image_free(struct image *image)
{
	struct image_private *self = image_private(image);

	if (!image)
		return;
	dwarf_end(self->dwarf);
	dwarf_end(self->supplement_dwarf);
	companion_free(&self->supplement);
	companion_free(&self->debug_file);
	companion_free(&self->mini_debug);
	elf_end(image->elf);
	if (self->bytes)
		munmap(self->bytes, self->size + 1);
	if (image->fd >= 0)
		close(image->fd);
	if (self->root_fd >= 0)
		close(self->root_fd);
	free(self->chunk_is_read);
	free(self->by_name);
	vec_free(&image->segments);
	vec_free(&self->dynamic.needed);
	vec_free(&self->symbols);
	vec_free(&self->functions);
	vec_free(&self->notes);
	table_free(&self->got_slots);
	arena_free(&self->arena);
	free(self);
}

bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset)
{
	const GElf_Phdr *segment = segments_at_address(&image->segments, address);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment;
}

bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address)
{
	const GElf_Phdr *segment = segments_at_offset(&image->segments, offset);

	if (segment)
		*address = offset - segment->p_offset + segment->p_vaddr;
	return segment;
}

/* Reads chunks first to end - 1. */
static bool read_chunks(struct image_private *self, uint64_t first, uint64_t end)
{
	uint64_t at = first * CHUNK_SIZE;
	uint64_t stop = end * CHUNK_SIZE < self->size ? end * CHUNK_SIZE : self->size;

	while (at < stop) {
		ssize_t got = pread(self->image.fd, self->bytes + at, stop - at, (off_t)at);

		if (got <= 0)
			return false;
		at += (uint64_t)got;
	}
	memset(self->chunk_is_read + first, true, end - first);
	return true;
}

static const uint8_t *bytes_at_offset(struct image_private *self, uint64_t offset, uint64_t size)
{
	if (offset > self->size || size > self->size - offset)
		return NULL;
	for (uint64_t chunk = offset / CHUNK_SIZE; chunk * CHUNK_SIZE < offset + size; chunk++) {
		uint64_t end = chunk;

		while (end * CHUNK_SIZE < offset + size && !self->chunk_is_read[end])
			end++;
		if (end > chunk && !read_chunks(self, chunk, end))
			return NULL;
		chunk = end;
	}
	return self->bytes + offset;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t size)
{
	const GElf_Phdr *segment = segments_at_address(&image->segments, address);
	uint64_t inside = segment ? address - segment->p_vaddr : 0;

	if (!segment || size > segment->p_filesz - inside)
		return NULL;
	return bytes_at_offset(image_private(image), segment->p_offset + inside, size);
}

static const char *string_at_offset(struct image_private *self, uint64_t offset)
{
	for (uint64_t at = offset; at < self->size && at - offset < 16 * (uint64_t)PATH_MAX; at++) {
		const uint8_t *byte = bytes_at_offset(self, at, 1);

		if (!byte)
			break;
		if (!*byte)
			return (const char *)self->bytes + offset;
	}
	return NULL;
}

static bool next_dynamic(const struct image *image, struct cursor *cursor, uint64_t *tag,
			 uint64_t *value)
{
	*tag = cursor_unsigned(cursor, image->arch->word_size);
	*value = cursor_unsigned(cursor, image->arch->word_size);
	return !cursor->failed && *tag != DT_NULL;
}

static void read_dynamic(struct image_private *self, const GElf_Phdr *segment)
{
	const struct image *image = &self->image;
	struct dynamic_info *info = &self->dynamic;
	uint64_t limit = MAX_DYNAMIC_ENTRIES * sizeof(Elf64_Dyn);
	uint64_t size = segment->p_filesz < limit ? segment->p_filesz : limit;
	struct cursor cursor = cursor_over(bytes_at_offset(self, segment->p_offset, size), size,
					   image->big_endian);
	struct cursor again = cursor;
	uint64_t tag, value, strings = 0;

	while (next_dynamic(image, &cursor, &tag, &value)) {
		if (tag == DT_STRTAB)
			image_offset_of(image, value, &strings);
		else if (tag == DT_PLTGOT)
			info->got = value;
		else if (tag == DT_FLAGS_1 && value & DF_1_PIE)
			info->is_program = true;
	}
	while (strings && next_dynamic(image, &again, &tag, &value)) {
		bool is_string = tag == DT_NEEDED || tag == DT_SONAME || tag == DT_RPATH ||
				 tag == DT_RUNPATH;
		const char *text = is_string ? string_at_offset(self, strings + value) : NULL;

		if (tag == DT_NEEDED && text)
			vec_push(&info->needed, text);
		else if (tag == DT_SONAME)
			info->soname = text;
		else if (tag == DT_RPATH)
			info->rpath = text;
		else if (tag == DT_RUNPATH)
			info->runpath = text;
	}
}

const struct dynamic_info *image_dynamic(struct image *image)
{
	struct image_private *self = image_private(image);
	const GElf_Phdr *interpreter = segments_find(&image->segments, PT_INTERP);
	const GElf_Phdr *dynamic = segments_find(&image->segments, PT_DYNAMIC);
	struct dynamic_info *info = &self->dynamic;

	if (self->has_dynamic)
		return info;
	self->has_dynamic = true;
	if (interpreter && interpreter->p_filesz)
		info->interpreter = string_at_offset(self, interpreter->p_offset);
	if (dynamic)
		read_dynamic(self, dynamic);
	/* Older linkers do not flag a PIE; libc has an interpreter too, but also a soname. */
	if (image->type == ET_EXEC || (info->interpreter && !info->soname))
		info->is_program = true;
	return info;
}
