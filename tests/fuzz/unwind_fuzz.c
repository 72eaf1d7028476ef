/*
 * A whole ELF file to a table, which is then used for a walk. The end of the file is also the raw
 * sample's registers and stack, and the file as a whole is tried as a sample and as a perf map.
 */
#include <string.h>

#include "stack/names.h"
#include "stack/perf_map.h"
#include "stack/sample.h"

#define STACK_BYTES 512
#define STACK_START 0x100000

struct test_sample {
	struct stack_sample head;
	struct code_region region;
	uint8_t stack[STACK_BYTES];
};

static void walk(struct catalog *catalog, const void *sample, size_t size)
{
	struct names *names = names_new(catalog, false);
	struct stack_words walked;

	if (sample_walk(catalog, sample, size, &walked))
		names_stack(names, walked.words, walked.count);
	names_free(names);
}

static void walk_from_everywhere(struct catalog *catalog, const struct image *image,
				 const uint8_t *data, size_t size)
{
	struct test_sample sample = {
		.head = { .type = STACK_RECORD_SAMPLE,
			  .region_count = 1,
			  .is_raw = true,
			  .ranges = { { STACK_START, STACK_START + STACK_BYTES } } },
		.region = { 0, size, frame_make(FRAME_ID_FIRST_FILE, 0) },
	};

	memcpy(sample.stack, data + size - STACK_BYTES, STACK_BYTES);
	for (uint64_t pc = 0; pc < size; pc += 1 + size / 64) {
		sample.head.state = (struct unwind_state){
			.pc = pc,
			.sp = STACK_START,
			.kept = { STACK_START + 64 },
			.address_mask = 0xfff,
			.frames_left = 16,
			.machine = image->arch->machine,
			.word_size = image->arch->word_size,
			.is_exact = pc & 1,
		};
		walk(catalog, &sample, sizeof(sample));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct catalog *catalog = catalog_new();
	struct code *code = catalog_add(catalog, FRAME_ID_FIRST_FILE, "input");
	struct image *image;
	struct error err;
	uint64_t start;

	if (size >= STACK_BYTES && !image_open_memory(data, size, "input", &image, &err)) {
		code_set_image(code, image, true);
		code_table(catalog, code);
		walk_from_everywhere(catalog, image, data, size);
	}
	walk(catalog, data, size);

	code->perf_map = perf_map_new(0, 0);
	perf_map_parse(code->perf_map, (const char *)data, size);
	perf_map_name(code->perf_map, 0x1000, &start);
	catalog_free(catalog);
	return 0;
}
