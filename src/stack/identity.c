#include "stack/identity.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

const uint8_t *image_identity(const struct image *image, size_t *size, struct arena *arena)
{
	uint64_t checksum = 0;

	*size = image->build_id_size;
	if (*size)
		return image->build_id;
	vec_for_each(segment, &image->segments) {
		/* Stripping a file changes its header, which can be part of a code segment. */
		uint64_t skipped = segment->p_offset ? 0 : sizeof(Elf64_Ehdr);
		const uint8_t *code;

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    segment->p_filesz <= skipped)
			continue;
		code = image_bytes(image, segment->p_vaddr + skipped, segment->p_filesz - skipped);
		if (code)
			checksum =
				XXH3_64bits_withSeed(code, segment->p_filesz - skipped, checksum);
	}
	*size = sizeof(checksum);
	return arena_copy(arena, &checksum, sizeof(checksum));
}
