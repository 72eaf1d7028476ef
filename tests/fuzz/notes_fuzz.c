/* A whole ELF file: notes, and the symbols and dynamic section that their operands lead to. */
#include "target/usdt.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct notes *notes;
	struct arena arena = { 0 };
	struct image *image;
	struct error err;

	if (image_open_memory(data, size, "input", &image, &err))
		return 0;
	image_notes(image, &notes, &err);
	vec_for_each(note, notes) {
		usdt_site_new(image, note, &arena);
		image_bytes(image, note->address, 4);
		image_function_at(image, note->address);
	}
	arena_free(&arena);
	image_free(image);
	return 0;
}
