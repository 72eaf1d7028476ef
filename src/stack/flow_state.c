#include "stack/flow_state.h"

#define DEEPEST (1 << 28)
#define CALL_ALIGNMENT 16

static uint8_t written_registers(uint8_t machine, const struct instruction *instruction)
{
	uint8_t written = 0;

	for (int kept = 0; kept < KEPT_COUNT; kept++)
		written |= (instruction->written >> unwind_kept_register(machine, kept) & 1)
			   << kept;
	if (machine == UNWIND_AARCH64 && (instruction->written >> AARCH64_LINK_REGISTER & 1 ||
					  instruction->transfer == TRANSFER_CALL))
		written |= 1 << FLOW_LINK;
	return written;
}

struct flow_instruction flow_decode(const struct flow_code *code, size_t position)
{
	uint8_t machine = code->arch->machine;
	uint64_t address = code->address + position;
	struct flow_instruction out;
	struct instruction plain;

	if (!instruction_decode(code->arch, code->bytes + position, code->size - position, address,
				&plain))
		return (struct flow_instruction){ .size = 1,
						  .transfer = TRANSFER_STOP,
						  .is_invalid = true };
	out = (struct flow_instruction){
		.target = plain.target,
		.size = plain.size,
		.transfer = plain.transfer,
		.registers = { FLOW_OTHER, FLOW_OTHER },
		.written = written_registers(machine, &plain),
		.is_padding = plain.is_padding,
	};
	if (machine == UNWIND_AARCH64)
		flow_decode_aarch64(code, position, &out);
	else
		flow_decode_x86(code, position, &out);
	if (plain.replaces_sp)
		out.effect = EFFECT_SP_UNKNOWN;
	return out;
}

struct flow_state flow_entry_state(uint8_t machine)
{
	return (struct flow_state){ .sp = machine == UNWIND_AARCH64 ? 0
								    : unwind_word_size(machine) };
}

/* Where the return address is, or 0 for its register. */
static int32_t return_depth(uint8_t machine, const struct flow_state *state)
{
	return flow_entry_state(machine).sp ?: state->saved[FLOW_LINK];
}

/* Returns a bit for each register that it has restored. */
static uint8_t move_registers(const struct flow_instruction *instruction, struct flow_state *state)
{
	uint8_t restored = 0;

	for (int i = 0; i < 2; i++) {
		uint8_t number = instruction->registers[i];
		int64_t offset = instruction->offset + 8 * i, depth;

		if (number == FLOW_OTHER)
			continue;
		if (instruction->effect == EFFECT_RESTORE && number == KEPT_FP && state->fp) {
			state->sp = (int32_t)(state->fp + offset);
			state->fp = 0;
		}
		depth = state->sp - offset;
		if (state->sp == FLOW_UNKNOWN || depth <= 0 || depth > DEEPEST)
			continue;
		if (instruction->effect == EFFECT_SAVE && !state->saved[number]) {
			state->saved[number] = (int32_t)depth;
		} else if (instruction->effect == EFFECT_RESTORE && state->saved[number] == depth) {
			state->saved[number] = 0;
			restored |= 1 << number;
		}
	}
	return restored;
}

/* What sp rises past is lost. */
static void set_depth(struct flow_state *state, int32_t base, int64_t offset)
{
	int64_t depth = base - offset;

	if (base == FLOW_UNKNOWN || depth < 0 || depth > DEEPEST) {
		state->sp = FLOW_UNKNOWN;
		return;
	}
	for (int number = 0; number < FLOW_REGISTERS; number++)
		if (state->saved[number] > depth && state->saved[number] <= state->sp)
			state->saved[number] = FLOW_UNKNOWN;
	state->sp = (int32_t)depth;
}

/* A frame pointer points at its own saved value, just below the return address. */
static void point_fp(uint8_t machine, int64_t offset, struct flow_state *state)
{
	int32_t record = state->saved[KEPT_FP];

	if (record > 0 && record == state->sp - offset &&
	    record == (int64_t)return_depth(machine, state) + unwind_word_size(machine))
		state->fp = record;
}

bool flow_execute(uint8_t machine, const struct flow_instruction *instruction,
		  struct flow_state *state)
{
	uint8_t effect = instruction->effect, written = instruction->written;
	bool saves_record = effect == EFFECT_SAVE && instruction->registers[0] == KEPT_FP &&
			    instruction->registers[1] == FLOW_LINK;

	if ((saves_record && state->saved[FLOW_LINK]) || (effect == EFFECT_FP_FROM_SP && state->fp))
		return false;
	if (effect == EFFECT_RESTORE)
		written &= ~move_registers(instruction, state);
	set_depth(state, state->sp, instruction->sp_change);
	for (int number = 0; number < FLOW_REGISTERS; number++)
		if (written >> number & 1 && !state->saved[number])
			state->saved[number] = FLOW_UNKNOWN;
	/* Paths may have met with the same fp, but not the same sp. */
	if (written >> KEPT_FP & 1 && state->fp) {
		state->fp = 0;
		state->sp = FLOW_UNKNOWN;
	}
	if (effect == EFFECT_SAVE)
		move_registers(instruction, state);
	else if (effect == EFFECT_SP_FROM_FP)
		set_depth(state, state->fp ?: FLOW_UNKNOWN, instruction->offset);
	else if (effect == EFFECT_SP_UNKNOWN)
		state->sp = FLOW_UNKNOWN;
	else if (effect == EFFECT_FP_FROM_SP)
		point_fp(machine, instruction->offset, state);
	return true;
}

bool flow_finds_caller(uint8_t machine, const struct flow_state *state)
{
	return state->saved[FLOW_LINK] != FLOW_UNKNOWN &&
	       (state->fp || state->sp >= flow_entry_state(machine).sp);
}

bool flow_states_agree(const struct flow_state *a, const struct flow_state *b)
{
	return a->fp == b->fp && (a->fp || a->sp == b->sp) &&
	       a->saved[KEPT_FP] == b->saved[KEPT_FP] && a->saved[FLOW_LINK] == b->saved[FLOW_LINK];
}

bool flow_may_call(uint8_t machine, const struct flow_state *state)
{
	if (machine == UNWIND_AARCH64)
		return state->saved[FLOW_LINK];
	return machine == UNWIND_I386 || state->fp || state->sp % CALL_ALIGNMENT == 0;
}

struct unwind_rule flow_rule(uint8_t machine, const struct flow_state *state)
{
	int32_t returns = return_depth(machine, state);
	struct unwind_rule rule = {
		.kind = state->fp ? RULE_FROM_KEPT : RULE_FROM_SP,
		.cfa_offset = state->fp ?: state->sp,
		.return_kind = returns ? SAVED_AT_CFA : SAVED_IN_REGISTER,
		.return_offset = returns ? -returns : AARCH64_LINK_REGISTER,
	};

	for (int kept = 0; kept < KEPT_COUNT; kept++) {
		if (state->saved[kept] == FLOW_UNKNOWN) {
			rule.kept_kind[kept] = SAVED_NOWHERE;
		} else if (state->saved[kept]) {
			rule.kept_kind[kept] = SAVED_AT_CFA;
			rule.kept_offset[kept] = -state->saved[kept];
		}
	}
	return rule;
}
