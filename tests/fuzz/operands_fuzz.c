#include "sdt/fetch.h"
#include "tests/unit/fake_symbols.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct arch *const all[] = { &arch_x86_64, &arch_i386,    &arch_aarch64,
						  &arch_arm,	&arch_riscv64, &arch_ppc64,
						  &arch_s390x };
	char *text = strndup((const char *)data, size);
	struct buffer fetch = { 0 };
	struct arena arena = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		struct operand_file file = fake_operand_file(all[i]);
		struct fetch_site site = { .arch = all[i] };
		struct operand operands[4];
		size_t count = operands_parse(&file, text, operands, ARRAY_SIZE(operands), &arena);

		for (size_t j = 0; j < count && j < ARRAY_SIZE(operands); j++) {
			const struct operand *operand = &operands[j];
			int registers = (int)all[i]->register_count;

			if (!operand->unavailable != (operand->kind != OPERAND_UNAVAILABLE))
				abort();
			if (!operand->unavailable &&
			    (operand->base >= registers || operand->index >= registers))
				abort();
			fetch_add_argument(&fetch, &site, operand);
		}
	}
	buffer_free(&fetch);
	arena_free(&arena);
	free(text);
	return 0;
}
