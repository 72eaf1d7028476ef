/* A traced process chooses the names and line tables of its code objects. */
#include <string.h>

#include "stack/python_code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	struct python_code_record *record = arena_new(&arena, struct python_code_record);
	const struct python_code *code;

	if (size && size <= sizeof(*record))
		memcpy(record, data, size);
	code = python_code_new(record, size, &arena);
	for (int64_t instruction = -1; code && instruction < 4096; instruction += instruction + 2)
		python_code_line(code, instruction);
	arena_free(&arena);
	return 0;
}
