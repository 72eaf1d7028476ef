#include "arch/arch.h"

#include <string.h>

#include "base/memory.h"

static bool parse_nothing(struct operand_parse *parse)
{
	parse->operand->unavailable = "sdtrace does not know this architecture's operands";
	return false;
}

const struct arch arch_unknown = {
	.name = "unknown",
	.word_size = 8,
	.stack_pointer = NO_REGISTER,
	.pc_context_offset = -1,
	.parse_operand = parse_nothing,
};

const struct arch *arch_find(uint16_t machine, uint8_t word_size)
{
	static const struct arch *const all[] = {
		&arch_x86_64,  &arch_i386,  &arch_aarch64, &arch_arm,
		&arch_riscv64, &arch_ppc64, &arch_s390x,
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i]->machine == machine && all[i]->word_size == word_size)
			return all[i];
	return NULL;
}

const struct arch *arch_native(void)
{
#if defined(__x86_64__)
	return &arch_x86_64;
#elif defined(__aarch64__)
	return &arch_aarch64;
#else
#error "sdtrace runs on x86-64 and aarch64"
#endif
}

bool arch_is_attachable(const struct arch *arch)
{
	return arch == arch_native() || (arch == &arch_i386 && arch_native() == &arch_x86_64);
}

int16_t arch_register_number(const struct arch *arch, const char *name, size_t length)
{
	for (size_t i = 0; length && i < arch->register_count; i++) {
		const char *known = arch->registers[i].name;

		if (*known == *name && !strncmp(known, name, length) && !known[length])
			return (int16_t)i;
	}
	return NO_REGISTER;
}
