/* Finds the FDEs of each section and puts them in order. cfi_program.c runs them. */
#include "stack/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/table.h"
#include "stack/cfi_program.h"

struct cie {
	struct cfi_common common;
	uint8_t encoding;
	bool has_augmentation_data;
};

struct function {
	uint64_t start, end;
	const struct cie *cie;
	const uint8_t *instructions;
	uint32_t instructions_size, section;
};

struct reader {
	uint8_t machine;
	const struct cfi_section *section;
	uint32_t section_index;
	struct table cies; /* of this section, by offset */
	struct arena arena;
	VEC(struct function) functions;
};

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, uint8_t machine)
{
	size_t size = unwind_word_size(machine);

	switch (encoding & 7) {
	case DW_EH_PE_absptr:
		break;
	case DW_EH_PE_uleb128:
		return cursor_leb128(cursor, encoding & DW_EH_PE_signed);
	case DW_EH_PE_udata2:
	case DW_EH_PE_udata4:
	case DW_EH_PE_udata8:
		size = 1U << ((encoding & 7) - 1);
		break;
	default:
		cursor_fail(cursor);
	}
	return encoding & DW_EH_PE_signed ? (uint64_t)cursor_signed(cursor, size)
					  : cursor_unsigned(cursor, size);
}

/* `here` is the address of the cursor's next byte. */
static uint64_t read_address(struct cursor *cursor, uint8_t encoding, uint8_t machine,
			     uint64_t here)
{
	uint64_t address = read_encoded(cursor, encoding, machine);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		address += here;
	else if (encoding & 0xf0)
		cursor_fail(cursor);
	return machine == UNWIND_I386 ? (uint32_t)address : address;
}

uint64_t cfi_locate(const uint8_t *header, size_t size, uint64_t address, uint8_t machine)
{
	struct cursor cursor = cursor_over(header, size, false);
	uint8_t version = cursor_u8(&cursor), encoding = cursor_u8(&cursor);

	cursor_skip(&cursor, 2);
	address = read_address(&cursor, encoding, machine, address + 4);
	return version == 1 && !cursor.failed ? address : 0;
}

/* Empty and failed unless it lies within the section. */
static struct cursor part_of_section(const struct reader *reader, const uint8_t *start, size_t size)
{
	struct cursor section = cursor_over(reader->section->bytes, reader->section->size, false);

	cursor_seek(&section, (uintptr_t)start - (uintptr_t)section.start);
	return cursor_slice(&section, size);
}

static bool read_augmentation(const struct reader *reader, const Dwarf_CIE *entry, struct cie *cie)
{
	struct cursor data;

	if (entry->augmentation[0] != 'z')
		return !entry->augmentation[0];
	cie->has_augmentation_data = true;
	data = part_of_section(reader, entry->augmentation_data, entry->augmentation_data_size);
	for (const char *letter = entry->augmentation + 1; *letter; letter++) {
		if (*letter == 'R')
			cie->encoding = cursor_u8(&data);
		else if (*letter == 'L')
			cursor_u8(&data);
		else if (*letter == 'P')
			read_encoded(&data, cursor_u8(&data), reader->machine);
		else if (*letter != 'B' && *letter != 'G') /* aarch64's B key and tagged frames */
			return false;
	}
	return !data.failed;
}

static int next_entry(const struct reader *reader, Dwarf_Off *offset, Dwarf_CFI_Entry *entry)
{
	const unsigned char ident[EI_NIDENT] = {
		[EI_CLASS] = reader->machine == UNWIND_I386 ? ELFCLASS32 : ELFCLASS64,
		[EI_DATA] = ELFDATA2LSB,
	};
	Elf_Data data = { .d_buf = (void *)reader->section->bytes,
			  .d_size = reader->section->size };

	return dwarf_next_cfi(ident, &data, reader->section->is_eh_frame, *offset, offset, entry);
}

static void read_cie(struct reader *reader, Dwarf_Off offset, const Dwarf_CIE *entry)
{
	struct cie *cie = arena_new(&reader->arena, struct cie);
	struct cursor code = part_of_section(
		reader, entry->initial_instructions,
		(size_t)(entry->initial_instructions_end - entry->initial_instructions));

	cie->common = (struct cfi_common){
		.code_alignment = entry->code_alignment_factor,
		.data_alignment = entry->data_alignment_factor,
		.return_register = entry->return_address_register,
		.machine = reader->machine,
	};
	if (read_augmentation(reader, entry, cie) && cfi_run_common(&cie->common, code))
		table_intern(&reader->cies, &offset, sizeof(offset))->value = cie;
}

static void read_fde(struct reader *reader, const Dwarf_FDE *entry)
{
	const struct cie *cie = table_get(&reader->cies, &entry->CIE_pointer, sizeof(Dwarf_Off));
	struct cursor body =
		part_of_section(reader, entry->start, (size_t)(entry->end - entry->start));
	struct function function = { .cie = cie, .section = reader->section_index };

	if (!cie || body.failed)
		return;
	function.start = read_address(&body, cie->encoding, reader->machine,
				      reader->section->address +
					      (uint64_t)(entry->start - reader->section->bytes));
	function.end = function.start + read_encoded(&body, cie->encoding, reader->machine);
	if (cie->has_augmentation_data)
		cursor_skip(&body, cursor_uleb128(&body));
	function.instructions = body.at;
	function.instructions_size = (uint32_t)cursor_left(&body);
	/* Linkers leave the FDEs of discarded code at address 0. */
	if (!body.failed && function.start && function.start < function.end)
		vec_push(&reader->functions, function);
}

/* CIEs first, since one may come after its FDEs in .debug_frame. */
static void read_entries(struct reader *reader, bool cies)
{
	Dwarf_Off offset = 0, next = 0;
	Dwarf_CFI_Entry entry;

	for (; offset < reader->section->size; offset = next) {
		int result = next_entry(reader, &next, &entry);

		if (result > 0 || next <= offset)
			break;
		if (result < 0 || dwarf_cfi_cie_p(&entry) != cies)
			continue;
		if (cies)
			read_cie(reader, offset, &entry.cie);
		else
			read_fde(reader, &entry.fde);
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (int)a->section - (int)b->section;
}

void cfi_read(const struct cfi_section *sections, size_t count, uint8_t machine,
	      const struct rule_sink *sink)
{
	struct reader reader = { .machine = machine };
	uint64_t covered = 0;

	for (; reader.section_index < count; reader.section_index++) {
		reader.section = &sections[reader.section_index];
		read_entries(&reader, true);
		read_entries(&reader, false);
		table_free(&reader.cies);
	}
	vec_sort(&reader.functions, compare_functions);
	vec_for_each(function, &reader.functions) {
		if (function->start < covered)
			continue;
		cfi_run_function(
			&function->cie->common,
			cursor_over(function->instructions, function->instructions_size, false),
			function->start, function->end, sink);
		covered = function->end;
	}
	vec_free(&reader.functions);
	arena_free(&reader.arena);
}
