#include "target/provider_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct table signatures = { 0 };
	struct arena arena = { 0 };
	struct error err;

	provider_file_parse("input", text, &signatures, &arena, &err);
	table_free(&signatures);
	arena_free(&arena);
	free(text);
	return 0;
}
