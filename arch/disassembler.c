#include "arch/disassembler.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <errno.h>

#include "base/memory.h"

#define TEXT_OF(number) #number
#define LIBRARY_OF(major) "libcapstone.so." TEXT_OF(major)
#define LIBRARY LIBRARY_OF(CS_API_MAJOR)

#define CALLS(X) X(cs_version) X(cs_open) X(cs_option) X(cs_disasm) X(cs_free) X(cs_close)
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */

struct disassembler {
	CALLS(DECLARE)
	csh handle;
};

static const struct machine {
	const struct arch *arch;
	cs_arch family;
	cs_mode mode;
} machines[] = {
	{ &arch_x86_64, CS_ARCH_X86, CS_MODE_64 },
	{ &arch_i386, CS_ARCH_X86, CS_MODE_32 },
	{ &arch_aarch64, CS_ARCH_ARM64, CS_MODE_ARM },
	{ &arch_ppc64, CS_ARCH_PPC, CS_MODE_64 },
	{ &arch_s390x, CS_ARCH_SYSZ, CS_MODE_BIG_ENDIAN },
#if CS_API_MAJOR >= 5
	{ &arch_riscv64, CS_ARCH_RISCV, CS_MODE_RISCV64 | CS_MODE_RISCVC },
#endif
};

#ifdef SDTRACE_STATIC
#define BIND(name) self->name = name;

static int load(struct disassembler *self, struct error *err)
{
	(void)err;
	CALLS(BIND)
	return 0;
}
#else
#define BIND(name) is_whole = is_whole && (self->name = dlsym(library, #name));

static int load(struct disassembler *self, struct error *err)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY);
	bool is_whole = library;
	int major = 0, minor = 0;

	CALLS(BIND)
	if (!is_whole)
		return error_set(err, ENOPKG, "cannot load Capstone (%s); install %s", dlerror(),
				 LIBRARY);
	/* Its structs change between releases. */
	self->cs_version(&major, &minor);
	if (major != CS_API_MAJOR || minor != CS_API_MINOR)
		return error_set(err, ENOPKG,
				 "sdtrace was built for Capstone %d.%d, but %s is %d.%d; build it "
				 "again",
				 CS_API_MAJOR, CS_API_MINOR, LIBRARY, major, minor);
	return 0;
}
#endif

static int open_machine(struct disassembler *self, const struct arch *arch, bool big_endian,
			struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
		cs_mode mode = machines[i].mode | (big_endian ? CS_MODE_BIG_ENDIAN : 0);

		if (machines[i].arch != arch ||
		    self->cs_open(machines[i].family, mode, &self->handle) != CS_ERR_OK)
			continue;
		if (machines[i].family == CS_ARCH_X86)
			self->cs_option(self->handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
		return 0;
	}
	return error_set(err, ENOTSUP, "no disassembler for %s code", arch->name);
}

int disassembler_new(const struct arch *arch, bool big_endian, struct disassembler **disassembler,
		     struct error *err)
{
	struct disassembler *self = xcalloc(1, sizeof(*self));
	int result = load(self, err) ?: open_machine(self, arch, big_endian, err);

	if (result)
		free(self);
	*disassembler = result ? NULL : self;
	return result;
}

void disassembler_free(struct disassembler *disassembler)
{
	if (disassembler)
		disassembler->cs_close(&disassembler->handle);
	free(disassembler);
}

size_t disassemble(struct disassembler *disassembler, const uint8_t *code, size_t size,
		   uint64_t address, struct buffer *text)
{
	cs_insn *instruction;

	if (!disassembler->cs_disasm(disassembler->handle, code, size, address, 1, &instruction))
		return 0;
	if (text)
		buffer_printf(text, "%s%s%s", instruction->mnemonic,
			      *instruction->op_str ? " " : "", instruction->op_str);
	size = instruction->size;
	disassembler->cs_free(instruction, 1);
	return size;
}
