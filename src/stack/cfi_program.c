/*
 * libdw answers for one address at a time, by running its FDE from the start and allocating every
 * register. A table needs all rows and four registers, so this runs each FDE once. The unit tests
 * check every row against libdw.
 */
#include "stack/cfi_program.h"

#include <dwarf.h>

#define MAX_REMEMBERED_ROWS 32

enum {
	PLACE_RETURN = KEPT_COUNT,
	PLACE_SP
};
enum cfa_form {
	CFA_UNKNOWN,
	CFA_SUM,
	CFA_LOAD,
	CFA_PLT
};

struct machine {
	const struct cfi_common *common;
	struct cursor code;
	struct cfi_row row, remembered[MAX_REMEMBERED_ROWS];
	size_t remembered_count;
	uint64_t advance; /* what the last instruction added to the address */
};

static int place_of(const struct cfi_common *common, uint64_t number)
{
	if (number == common->return_register)
		return PLACE_RETURN;
	if (number == unwind_sp_register(common->machine))
		return PLACE_SP;
	for (int kept = 0; kept < KEPT_COUNT; kept++)
		if (number == unwind_kept_register(common->machine, kept))
			return kept;
	return -1;
}

static void set_place(struct machine *machine, uint64_t number, uint8_t kind, uint64_t offset)
{
	int place = place_of(machine->common, number);

	if (place >= 0)
		machine->row.places[place] = (struct cfi_place){ (int64_t)offset, kind };
}

static void restore_place(struct machine *machine, uint64_t number)
{
	int place = place_of(machine->common, number);

	if (place >= 0)
		machine->row.places[place] = machine->common->initial.places[place];
}

static uint64_t read_factored(struct machine *machine, bool is_signed)
{
	return cursor_leb128(&machine->code, is_signed) * (uint64_t)machine->common->data_alignment;
}

static struct cursor read_block(struct machine *machine)
{
	return cursor_slice(&machine->code, cursor_uleb128(&machine->code));
}

static bool take_bytes(struct cursor *cursor, const uint8_t *wanted, size_t size)
{
	if (cursor_left(cursor) < size || memcmp(cursor->at, wanted, size) != 0)
		return false;
	cursor_skip(cursor, size);
	return true;
}

#define TAKE(cursor, ...)                                    \
	take_bytes(cursor, (const uint8_t[]){ __VA_ARGS__ }, \
		   sizeof((const uint8_t[]){ __VA_ARGS__ }))

/* What follows sp + N in a PLT: + (((pc & 15) >= threshold) << log2 of the word size). */
static bool read_plt_tail(struct cursor *block, uint8_t machine, int64_t *threshold)
{
	bool is_i386 = machine == UNWIND_I386;

	if (!TAKE(block, is_i386 ? DW_OP_breg8 : DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and))
		return false;
	*threshold = cursor_u8(block) - DW_OP_lit0;
	return TAKE(block, DW_OP_ge, is_i386 ? DW_OP_lit2 : DW_OP_lit3, DW_OP_shl, DW_OP_plus);
}

/* Only the few expressions that compilers, linkers and OpenSSL write. */
static void set_cfa_expression(struct machine *machine, struct cursor block)
{
	struct cfi_row *row = &machine->row;

	row->cfa_register = (uint8_t)(cursor_u8(&block) - DW_OP_breg0);
	row->cfa_offset = cursor_sleb128(&block);
	row->cfa_extra = 0;
	row->cfa_form = CFA_SUM;
	if (TAKE(&block, DW_OP_deref)) {
		row->cfa_form = CFA_LOAD;
		if (TAKE(&block, DW_OP_plus_uconst))
			row->cfa_extra = (int64_t)cursor_uleb128(&block);
	} else if (cursor_left(&block)) {
		bool is_plt = read_plt_tail(&block, machine->common->machine, &row->cfa_extra);

		row->cfa_form = is_plt ? CFA_PLT : CFA_UNKNOWN;
	}
	if (block.failed || cursor_left(&block))
		row->cfa_form = CFA_UNKNOWN;
}

static void set_place_expression(struct machine *machine, uint64_t number, struct cursor block)
{
	uint8_t fp = unwind_kept_register(machine->common->machine, KEPT_FP);
	bool is_at_fp = cursor_u8(&block) == DW_OP_breg0 + fp;
	int64_t offset = cursor_sleb128(&block);

	is_at_fp = is_at_fp && !block.failed && !cursor_left(&block);
	/* An offset tells "nowhere that we can find" from "undefined". */
	set_place(machine, number, is_at_fp ? SAVED_AT_FP : SAVED_NOWHERE, is_at_fp ? offset : 1);
}

static bool run_cfa_instruction(struct machine *machine, uint8_t opcode)
{
	struct cursor *code = &machine->code;
	struct cfi_row *row = &machine->row;

	switch (opcode) {
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
		row->cfa_form = CFA_SUM;
		row->cfa_register = cursor_uleb128(code);
		row->cfa_offset =
			(int64_t)(opcode == DW_CFA_def_cfa ? cursor_uleb128(code)
							   : read_factored(machine, true));
		return true;
	case DW_CFA_def_cfa_register:
		row->cfa_register = cursor_uleb128(code);
		break;
	case DW_CFA_def_cfa_offset:
		row->cfa_offset = (int64_t)cursor_uleb128(code);
		break;
	case DW_CFA_def_cfa_offset_sf:
		row->cfa_offset = (int64_t)read_factored(machine, true);
		break;
	case DW_CFA_def_cfa_expression:
		set_cfa_expression(machine, read_block(machine));
		return true;
	default:
		return false;
	}
	if (row->cfa_form != CFA_SUM)
		row->cfa_form = CFA_UNKNOWN;
	return true;
}

static bool run_register_instruction(struct machine *machine, uint8_t opcode)
{
	uint64_t number = cursor_uleb128(&machine->code);

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_place(machine, number, SAVED_AT_CFA,
			  read_factored(machine, opcode == DW_CFA_offset_extended_sf));
		return true;
	case DW_CFA_GNU_negative_offset_extended:
		set_place(machine, number, SAVED_AT_CFA, -read_factored(machine, false));
		return true;
	case DW_CFA_restore_extended:
		restore_place(machine, number);
		return true;
	case DW_CFA_undefined:
		set_place(machine, number, SAVED_NOWHERE, 0);
		return true;
	case DW_CFA_same_value:
		set_place(machine, number, SAVED_UNCHANGED, 0);
		return true;
	case DW_CFA_register:
		set_place(machine, number, SAVED_IN_REGISTER, cursor_uleb128(&machine->code));
		return true;
	case DW_CFA_expression:
		set_place_expression(machine, number, read_block(machine));
		return true;
	case DW_CFA_val_expression:
		read_block(machine);
		set_place(machine, number, SAVED_NOWHERE, 1);
		return true;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		/* sp = CFA is what holds anyway. */
		if (read_factored(machine, opcode == DW_CFA_val_offset_sf) ||
		    place_of(machine->common, number) != PLACE_SP)
			set_place(machine, number, SAVED_NOWHERE, 1);
		return true;
	default:
		return false;
	}
}

static bool run_instruction(struct machine *machine)
{
	struct cursor *code = &machine->code;
	uint8_t opcode = cursor_u8(code), operand = opcode & 0x3f;

	machine->advance = 0;
	switch (opcode & 0xc0 ?: opcode) {
	case DW_CFA_advance_loc:
		machine->advance = operand;
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		machine->advance = cursor_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1));
		return true;
	case DW_CFA_offset:
		set_place(machine, operand, SAVED_AT_CFA, read_factored(machine, false));
		return true;
	case DW_CFA_restore:
		restore_place(machine, operand);
		return true;
	case DW_CFA_remember_state:
		if (machine->remembered_count == MAX_REMEMBERED_ROWS)
			return false;
		machine->remembered[machine->remembered_count++] = machine->row;
		return true;
	case DW_CFA_restore_state:
		if (!machine->remembered_count)
			return false;
		machine->row = machine->remembered[--machine->remembered_count];
		return true;
	case DW_CFA_GNU_args_size:
		cursor_uleb128(code);
		return true;
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* signatures are always taken off */
		return true;
	default:
		return run_cfa_instruction(machine, opcode) ||
		       run_register_instruction(machine, opcode);
	}
}

static bool convert_cfa(const struct cfi_row *row, uint8_t machine, struct unwind_rule *rule)
{
	bool from_sp = row->cfa_register == unwind_sp_register(machine);
	bool from_fp = row->cfa_register == unwind_kept_register(machine, KEPT_FP);

	rule->cfa_offset = (int32_t)row->cfa_offset;
	if (row->cfa_form == CFA_UNKNOWN || rule->cfa_offset != row->cfa_offset)
		return false;
	if (row->cfa_form != CFA_SUM) {
		rule->extra = (int16_t)row->cfa_extra;
		if (row->cfa_form == CFA_PLT)
			rule->kind = RULE_PLT;
		else
			rule->kind = from_sp ? RULE_LOAD_AT_SP : RULE_LOAD_AT_FP;
		return rule->extra == row->cfa_extra &&
		       (from_sp || (from_fp && row->cfa_form == CFA_LOAD));
	}
	if (from_sp) {
		rule->kind = RULE_FROM_SP;
	} else if (from_fp || row->cfa_register == unwind_kept_register(machine, KEPT_BX)) {
		rule->kind = RULE_FROM_KEPT;
		rule->base = from_fp ? KEPT_FP : KEPT_BX;
	} else {
		rule->kind = RULE_FROM_REGISTER;
		rule->base = (uint8_t)row->cfa_register;
	}
	return row->cfa_register <= unwind_last_register(machine);
}

static uint8_t convert_place(struct cfi_place place, uint8_t machine, int32_t *offset)
{
	if (place.kind == SAVED_NOWHERE || place.offset != (int32_t)place.offset ||
	    (place.kind == SAVED_IN_REGISTER &&
	     (uint64_t)place.offset > unwind_last_register(machine)))
		return SAVED_NOWHERE;
	*offset = (int32_t)place.offset;
	return place.kind;
}

static struct unwind_rule convert_row(const struct cfi_common *common, const struct cfi_row *row)
{
	struct cfi_place returns = row->places[PLACE_RETURN];
	struct unwind_rule rule = { 0 };

	if (returns.kind == SAVED_NOWHERE && !returns.offset)
		return (struct unwind_rule){ .kind = RULE_END, .extra = WALK_COMPLETE };
	if (returns.kind == SAVED_UNCHANGED)
		returns = (struct cfi_place){ (int64_t)common->return_register, SAVED_IN_REGISTER };
	rule.return_kind = convert_place(returns, common->machine, &rule.return_offset);
	if (!convert_cfa(row, common->machine, &rule) ||
	    row->places[PLACE_SP].kind != SAVED_UNCHANGED ||
	    (rule.return_kind != SAVED_AT_CFA && rule.return_kind != SAVED_IN_REGISTER))
		return (struct unwind_rule){ .kind = RULE_END, .extra = WALK_UNSUPPORTED_RULE };
	for (int kept = 0; kept < KEPT_COUNT; kept++) {
		/* gcc does not say so when the epilogue of a realigned frame has restored these. */
		if (row->places[kept].kind == SAVED_AT_FP && rule.kind == RULE_FROM_SP)
			continue;
		rule.kept_kind[kept] =
			convert_place(row->places[kept], common->machine, &rule.kept_offset[kept]);
	}
	return rule;
}

bool cfi_run_common(struct cfi_common *common, struct cursor instructions)
{
	struct machine machine = { .common = common, .code = instructions };

	common->initial = machine.row;
	while (cursor_left(&machine.code))
		if (!run_instruction(&machine) || machine.advance)
			return false;
	common->initial = machine.row;
	return !machine.code.failed;
}

void cfi_run_function(const struct cfi_common *common, struct cursor instructions, uint64_t start,
		      uint64_t end, const struct rule_sink *sink)
{
	struct machine machine; /* not zeroed: it is large, and this runs for every function */

	machine.common = common;
	machine.code = instructions;
	machine.row = common->initial;
	machine.remembered_count = 0;
	while (start < end) {
		uint64_t size = end - start;
		struct unwind_rule rule;

		if (cursor_left(&machine.code)) {
			if (!run_instruction(&machine) || machine.code.failed)
				return;
			if (machine.advance * common->code_alignment < size)
				size = machine.advance * common->code_alignment;
		}
		if (!size)
			continue;
		rule = convert_row(common, &machine.row);
		sink->add(sink->context, start, start + size, &rule);
		start += size;
	}
}
