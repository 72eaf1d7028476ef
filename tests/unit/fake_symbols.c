#include "fake_symbols.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

static int find_symbol(void *context, const char *name, struct operand_symbol *symbol)
{
	(void)context;
	if (!strcmp(name, "var") || !strcmp(name, "loc.0"))
		*symbol = (struct operand_symbol){ 0x4120, STT_OBJECT, true };
	else if (!strcmp(name, "fn"))
		*symbol = (struct operand_symbol){ 0x1100, STT_FUNC, true };
	else if (!strcmp(name, "tls"))
		*symbol = (struct operand_symbol){ 8, STT_TLS, false };
	else
		return strcmp(name, "twice") ? -ENOENT : -ENOTUNIQ;
	return 0;
}

static uint64_t find_got_slot(void *context, const char *name)
{
	(void)context;
	return strcmp(name, "shared") ? 0 : 0x3fd0;
}

static uint64_t find_got(void *context)
{
	(void)context;
	return 0x4000;
}

struct operand_file fake_operand_file(const struct arch *arch)
{
	return (struct operand_file){
		.arch = arch,
		.is_program = true,
		.tls_address = 0x3d00,
		.tls_size = 20,
		.tls_alignment = 32,
		.find_symbol = find_symbol,
		.find_got_slot = find_got_slot,
		.find_got = find_got,
	};
}
