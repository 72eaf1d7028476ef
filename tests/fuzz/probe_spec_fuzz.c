#include "target/probe_spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct operand operand = { .kind = OPERAND_VALUE, .size = 4 };
	struct argument arguments[] = { argument_plain(0, &operand), argument_plain(1, &operand) };
	struct site site = { .label = "a:b", .arguments = arguments, .argument_count = 2 };
	char *text = strndup((const char *)data, size);
	struct arena arena = { 0 };
	struct probe_spec spec;
	struct error err;

	if (!probe_spec_parse(text, &spec, &arena, &err)) {
		if (spec.kind == SITE_USDT && (!spec.provider || !spec.name))
			abort();
		argument_list_apply(&spec.arguments, &site, &err);
	}
	arena_free(&arena);
	free(text);
	return 0;
}
