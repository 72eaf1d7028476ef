/*
 * The linker. Each file of bpf/ is embedded as clang's object file. Starting from the calls that
 * a program makes, this copies one function at a time to the program's end, so that the verifier
 * never sees a routine which the program does not use.
 */
#include <errno.h>
#include <gelf.h>
#include <string.h>

#include "base/embedded.h"
#include "base/table.h"
#include "codegen/program.h"

#define VERIFIED_ONCE_PREFIX "once/"
#define INSTRUCTION_SIZE sizeof(struct bpf_insn)

struct object {
	Elf *elf;
	const Elf64_Sym *symbols;
	size_t symbol_count, symbol_names, section_names;
};

struct routine {
	const struct object *object;
	const Elf64_Sym *symbol;
	const char *name;
	long placed_at; /* in the program, or -1 */
};

/* A call or a function address whose target is a routine. */
struct use {
	uint32_t instruction;
	struct routine *routine;
};

struct linker {
	struct program *program;
	VEC(struct object *) objects;
	VEC(struct routine *) routines;
	struct table exported;
	VEC(struct use) uses;
	struct arena arena;
};

/* Names point into the embedded bytes, so they outlive the linker. */
static const char *symbol_name(const struct object *object, const Elf64_Sym *symbol)
{
	return elf_strptr(object->elf, object->symbol_names, symbol->st_name);
}

static void add_routines(struct linker *linker, const struct object *object)
{
	for (size_t i = 0; i < object->symbol_count; i++) {
		const Elf64_Sym *symbol = &object->symbols[i];
		struct routine *routine;

		if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
			continue;
		routine = arena_new(&linker->arena, struct routine);
		*routine = (struct routine){ object, symbol, symbol_name(object, symbol), -1 };
		vec_push(&linker->routines, routine);
		if (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL)
			table_intern(&linker->exported, routine->name, strlen(routine->name))
				->value = routine;
	}
}

static void add_object(struct linker *linker, const struct embedded_file *file)
{
	struct object *object = arena_new(&linker->arena, struct object);

	object->elf = elf_memory((char *)file->data, file->size);
	elf_getshdrstrndx(object->elf, &object->section_names);
	vec_push(&linker->objects, object);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);

		if (header->sh_type != SHT_SYMTAB)
			continue;
		object->symbols = elf_getdata(section, NULL)->d_buf;
		object->symbol_count = header->sh_size / sizeof(Elf64_Sym);
		object->symbol_names = header->sh_link;
		add_routines(linker, object);
	}
}

static int use_routine(struct linker *linker, uint32_t instruction, struct routine *routine,
		       const char *name, struct error *err)
{
	if (!routine)
		return error_set(err, ENOENT, "bug in sdtrace: '%s' is no BPF routine", name);
	vec_push(&linker->uses, { instruction, routine });
	return 0;
}

static struct routine *routine_at(const struct linker *linker, const struct object *object,
				  size_t section, uint64_t offset)
{
	vec_for_each(routine, &linker->routines)
		if ((*routine)->object == object && (*routine)->symbol->st_shndx == section &&
		    (*routine)->symbol->st_value == offset)
			return *routine;
	return NULL;
}

static bool is_call(const struct bpf_insn *instruction)
{
	return instruction->code == (BPF_JMP | BPF_CALL) && instruction->src_reg == BPF_PSEUDO_CALL;
}

static int relocate(struct linker *linker, const struct object *object, uint32_t at,
		    const Elf64_Sym *symbol, struct error *err)
{
	struct bpf_insn *instruction = &linker->program->instructions.items[at];
	const char *name = symbol_name(object, symbol);
	struct routine *routine;

	if (symbol->st_shndx != SHN_UNDEF) {
		int64_t addend = is_call(instruction)
					 ? (instruction->imm + 1) * (int64_t)INSTRUCTION_SIZE
					 : instruction->imm;

		routine = routine_at(linker, object, symbol->st_shndx, symbol->st_value + addend);
		return use_routine(linker, at, routine, *name ? name : "constant data", err);
	}
	routine = table_get(&linker->exported, name, strlen(name));
	if (routine || is_call(instruction))
		return use_routine(linker, at, routine, name, err);
	instruction[1].imm = instruction->imm;
	instruction->imm = 0;
	vec_push(&linker->program->references, { at, name });
	return 0;
}

static Elf_Data *relocations_of(const struct object *object, size_t code_section)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		const Elf64_Shdr *header = elf64_getshdr(section);

		if (header->sh_type == SHT_REL && header->sh_info == code_section)
			return elf_getdata(section, NULL);
	}
	return NULL;
}

static const Elf64_Sym *relocation_at(const struct object *object, const Elf_Data *relocations,
				      uint64_t offset)
{
	const Elf64_Rel *entries = relocations ? relocations->d_buf : NULL;

	for (size_t i = 0; entries && i < relocations->d_size / sizeof(*entries); i++)
		if (entries[i].r_offset == offset)
			return &object->symbols[ELF64_R_SYM(entries[i].r_info)];
	return NULL;
}

/* The section's name tells what bpf/routine.h's macros said of it. */
static struct program_function describe_routine(const struct routine *routine, Elf_Scn *section)
{
	struct program_function function = { routine->placed_at, routine->name, -1, false };
	const struct object *object = routine->object;
	const char *name =
		elf_strptr(object->elf, object->section_names, elf64_getshdr(section)->sh_name);
	size_t length = strlen(VERIFIED_ONCE_PREFIX);

	if (!strncmp(name, VERIFIED_ONCE_PREFIX, length)) {
		function.global_arguments = name[length] - '0';
		function.is_on_word = name[length + 1] == 'w';
	}
	return function;
}

static Elf_Scn *section_of(const struct routine *routine)
{
	return elf_getscn(routine->object->elf, routine->symbol->st_shndx);
}

static const struct bpf_insn *code_of(const struct routine *routine, size_t *count)
{
	const struct bpf_insn *section = elf_getdata(section_of(routine), NULL)->d_buf;

	*count = routine->symbol->st_size / INSTRUCTION_SIZE;
	return section + routine->symbol->st_value / INSTRUCTION_SIZE;
}

/* The routine's first `count` instructions have been copied to `start`. */
static int relocate_copy(struct linker *linker, const struct routine *routine, uint32_t start,
			 size_t count, struct error *err)
{
	const struct object *object = routine->object;
	const Elf64_Sym *symbol = routine->symbol;
	const Elf_Data *relocations = relocations_of(object, symbol->st_shndx);
	int status = 0;

	for (size_t i = 0; i < count && !status; i++) {
		const struct bpf_insn *instruction =
			&linker->program->instructions.items[start + i];
		uint64_t offset = symbol->st_value + i * INSTRUCTION_SIZE;
		const Elf64_Sym *target;

		if (!is_call(instruction) && instruction->code != LOAD_WIDE)
			continue;
		target = relocation_at(object, relocations, offset);
		if (target) {
			status = relocate(linker, object, start + i, target, err);
		} else if (is_call(instruction)) {
			offset += (instruction->imm + 1) * INSTRUCTION_SIZE;
			status = use_routine(linker, start + i,
					     routine_at(linker, object, symbol->st_shndx, offset),
					     routine->name, err);
		}
	}
	return status;
}

static int place_routine(struct linker *linker, struct routine *routine, struct error *err)
{
	struct program *program = linker->program;
	size_t count;
	const struct bpf_insn *code = code_of(routine, &count);

	routine->placed_at = (long)program->instructions.count;
	vec_push(&program->functions, describe_routine(routine, section_of(routine)));
	for (size_t i = 0; i < count; i++)
		vec_push(&program->instructions, code[i]);
	return relocate_copy(linker, routine, routine->placed_at, count, err);
}

/* Whether it spares the caller's registers and stack, and ends with its only exit. */
static bool can_be_inlined(const struct bpf_insn *code, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (code[i].dst_reg > BPF_REG_5 || code[i].src_reg > BPF_REG_5 ||
		    (code[i].code == (BPF_JMP | BPF_EXIT)) != (i == count - 1))
			return false;
	return true;
}

/* In the order of the code, so that what has been relocated moves no more. */
static int inline_routines(struct linker *linker, struct error *err)
{
	struct program *program = linker->program;
	int status = 0;

	for (size_t i = 0, own = program->references.count; i < own && !status; i++) {
		struct map_reference *reference = &program->references.items[i];
		uint32_t at = reference->instruction;
		struct bpf_insn *call = &program->instructions.items[at];
		const struct routine *routine;
		const struct bpf_insn *code;
		size_t count;

		if (!is_call(call) || call->off != CALL_TO_INLINE)
			continue;
		call->off = 0;
		routine = table_get(&linker->exported, reference->name, strlen(reference->name));
		code = routine ? code_of(routine, &count) : NULL;
		if (!code || !can_be_inlined(code, count))
			continue;
		reference->name = NULL;
		program_widen(program, at, --count);
		memcpy(&program->instructions.items[at], code, count * INSTRUCTION_SIZE);
		status = relocate_copy(linker, routine, at, count, err);
	}
	return status;
}

static void point_at(struct program *program, uint32_t from, uint32_t target)
{
	struct bpf_insn *instruction = &program->instructions.items[from];

	if (!is_call(instruction))
		instruction->src_reg = BPF_PSEUDO_FUNC;
	instruction->imm = (int32_t)(target - from - 1);
}

static const struct program_function *own_function(const struct program *program, const char *name)
{
	vec_for_each(function, &program->functions)
		if (!strcmp(function->name, name))
			return function;
	return NULL;
}

/* Takes the references to functions out of the generated code's list. */
static int collect_uses(struct linker *linker, struct error *err)
{
	struct program *program = linker->program;
	size_t kept = 0;

	vec_for_each(reference, &program->references) {
		const struct bpf_insn *instruction =
			&program->instructions.items[reference->instruction];
		const char *name = reference->name;
		const struct program_function *own;

		if (!name) /* it was inlined */
			continue;
		if (!is_call(instruction) && instruction->src_reg != BPF_PSEUDO_FUNC)
			program->references.items[kept++] = *reference;
		else if ((own = own_function(program, name)))
			point_at(program, reference->instruction, own->instruction);
		else if (use_routine(linker, reference->instruction,
				     table_get(&linker->exported, name, strlen(name)), name, err))
			return -ENOENT;
	}
	program->references.count = kept;
	return 0;
}

static int link_from(struct program *program, const char *entry, struct error *err)
{
	struct linker linker = { .program = program };
	struct routine *routine;
	int status;

	elf_version(EV_CURRENT);
	for (const struct embedded_file *file = embedded_routines; file->name; file++)
		add_object(&linker, file);
	if (!entry)
		status = inline_routines(&linker, err) ?: collect_uses(&linker, err);
	else if ((routine = table_get(&linker.exported, entry, strlen(entry))))
		status = place_routine(&linker, routine, err);
	else
		status = use_routine(&linker, 0, NULL, entry, err);

	/* Placing a routine appends its own uses. */
	for (size_t i = 0; i < linker.uses.count && !status; i++) {
		struct use use = linker.uses.items[i];

		if (use.routine->placed_at < 0)
			status = place_routine(&linker, use.routine, err);
		point_at(program, use.instruction, use.routine->placed_at);
	}

	vec_for_each(object, &linker.objects)
		elf_end((*object)->elf);
	vec_free(&linker.objects);
	vec_free(&linker.routines);
	vec_free(&linker.uses);
	table_free(&linker.exported);
	arena_free(&linker.arena);
	return status;
}

int program_link(struct program *program, struct error *err)
{
	return link_from(program, NULL, err);
}

int program_from_routine(const char *name, struct program *program, struct error *err)
{
	int status;

	*program = (struct program){ 0 };
	status = link_from(program, name, err);
	if (status)
		program_free(program);
	return status;
}
