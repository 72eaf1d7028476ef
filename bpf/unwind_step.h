/*
 * The unwinder, compiled both for BPF and for the host. The file that includes this defines
 * struct walker, with the members `state` and `hidden_returns`, and the functions declared here.
 * It is all inlined because the verifier allows few call frames.
 */
#pragma once

#include "bpf/unwind.h"

#define UNWIND_INLINE static inline __attribute__((always_inline))

/* One word of the stack. */
UNWIND_INLINE enum walk_end walker_read(struct walker *walker, uint64_t address, uint64_t *value);
/* What to add to an address of code to make its frame. */
UNWIND_INLINE enum walk_end walker_locate(struct walker *walker, uint64_t address,
					  uint64_t *to_frame);
UNWIND_INLINE uint64_t *walker_rule_cache(struct walker *walker);
UNWIND_INLINE const struct unwind_rule *walker_rule(struct walker *walker, uint32_t number);
UNWIND_INLINE uint32_t walker_table_word(struct walker *walker, uint32_t position);
UNWIND_INLINE void walker_add_word(struct walker *walker, uint64_t word);
/* These call unwind_search() and unwind_hidden_return(), out of line. */
UNWIND_INLINE uint32_t walker_search(struct walker *walker, uint64_t frame);
UNWIND_INLINE uint64_t walker_hidden_return(struct walker *walker);

/* A frame that is larger than this was not made by following a frame pointer. */
#define LARGEST_GUESSED_FRAME (8 << 20)

UNWIND_INLINE uint32_t unwind_rule_number(struct walker *walker, uint64_t frame)
{
	uint64_t entry = *rule_cache_entry(walker_rule_cache(walker), frame);

	return cache_entry_is_for(entry, frame) ? (uint16_t)(entry >> 32)
						: walker_search(walker, frame);
}

UNWIND_INLINE uint32_t unwind_search(struct walker *walker, union table_place place, uint64_t frame)
{
	uint64_t page = (frame & FRAME_OFFSET_MASK) >> TABLE_PAGE_BITS, number;
	uint32_t wanted = (uint32_t)frame << 16 | 0xffff;
	uint32_t table = place.position, row, count;

	if (!place.page_count)
		return place.position;
	if (page >= place.page_count)
		return RULE_NUMBER_NONE;
	row = table + walker_table_word(walker, table + page);
	count = table + walker_table_word(walker, table + page + 1) - row;
	for (int round = 0; round < TABLE_PAGE_BITS && count > 1; round++) {
		uint32_t half = count / 2;
		/* Without a branch, which would double the verifier's paths in each round. */
		uint64_t is_past = (uint64_t)wanted - walker_table_word(walker, row + half);

		__asm__("" : "+r"(is_past));
		row += half & ~(is_past >> 32);
		count -= half;
	}
	number = walker_table_word(walker, row) & 0xffff;
	*rule_cache_entry(walker_rule_cache(walker), frame) = frame | number << 32;
	return number;
}

/* Starts from state->registers and a pc, as at a probe or where a signal came. */
UNWIND_INLINE void unwind_start(struct unwind_state *state, uint64_t pc)
{
	uint8_t machine = state->machine;

	state->pc = pc;
	state->sp = state->registers[unwind_sp_register(machine)];
	state->kept[KEPT_FP] = state->registers[unwind_kept_register(machine, KEPT_FP)];
	state->kept[KEPT_BX] = state->registers[unwind_kept_register(machine, KEPT_BX)];
	state->kept_state[KEPT_FP] = state->kept_state[KEPT_BX] = KEPT_IS_VALUE;
	state->is_exact = true;
	state->sp_is_lower_bound = false;
}

UNWIND_INLINE enum walk_end unwind_kept_value(struct walker *walker, enum kept_register kept,
					      uint64_t *value)
{
	struct unwind_state *state = &walker->state;

	*value = state->kept[kept];
	if (state->kept_state[kept] == KEPT_IS_ADDRESS)
		return walker_read(walker, *value, value);
	return state->kept_state[kept] == KEPT_IS_VALUE ? WALK_GOES_ON : WALK_LOST_REGISTER;
}

/* The place of a DWARF register in the kernel's sigcontext, in words. */
UNWIND_INLINE uint64_t signal_slot(uint8_t machine, uint64_t number)
{
	if (machine == UNWIND_X86_64)
		return 0x76543210fa89becdULL >> (number % 16 * 4) & 15;
	return machine == UNWIND_I386 ? 11 - number % 8 : number;
}

UNWIND_INLINE enum walk_end unwind_signal(struct walker *walker, const struct unwind_rule *rule)
{
	struct unwind_state *state = &walker->state;
	uint64_t context = state->sp + rule->cfa_offset, pc;
	uint8_t machine = state->machine, word = state->word_size;
	uint64_t pc_slot = machine == UNWIND_X86_64 ? 16 : machine == UNWIND_I386 ? 14 : 32;
	enum walk_end end;

	if (state->sp_is_lower_bound)
		return WALK_LOST_REGISTER;
	for (uint64_t number = 0; number < UNWIND_REGISTERS; number++) {
		end = walker_read(walker, context + signal_slot(machine, number) * word,
				  &state->registers[number]);
		if (end)
			return end;
	}
	end = walker_read(walker, context + pc_slot * word, &pc);
	if (end)
		return end;
	unwind_start(state, pc);
	state->met_signal = true;
	return WALK_GOES_ON;
}

/* The return address that the trampoline stands for in the frame just left, or 0. */
UNWIND_INLINE uint64_t unwind_hidden_return(struct walker *walker)
{
	const struct unwind_state *state = &walker->state;
	uint64_t entry_sp = state->sp - (state->machine == UNWIND_AARCH64 ? 0 : state->word_size);

	/* Innermost first. Some may be left over from frames that longjmp() skipped. */
	for (uint32_t i = 0; i < MAX_HIDDEN_RETURNS && i < state->hidden_return_count; i++) {
		const struct hidden_return *hidden = &walker->hidden_returns[i];

		if (hidden->sp == entry_sp || (state->sp_is_lower_bound && hidden->sp > entry_sp))
			return hidden->address;
	}
	return 0;
}

UNWIND_INLINE enum walk_end unwind_return(struct walker *walker, uint64_t sp, uint64_t address)
{
	struct unwind_state *state = &walker->state;

	state->sp = sp;
	state->pc = address & state->address_mask;
	state->is_exact = false;
	if (!state->pc)
		return WALK_COMPLETE;
	if (state->pc == state->trampoline) {
		state->pc = walker_hidden_return(walker) & state->address_mask;
		if (!state->pc)
			return WALK_LOST_RETURN;
	}
	return WALK_GOES_ON;
}

UNWIND_INLINE enum walk_end unwind_frame_pointer(struct walker *walker)
{
	struct unwind_state *state = &walker->state;
	uint64_t word = state->word_size, fp, address;
	enum walk_end end = unwind_kept_value(walker, KEPT_FP, &fp);

	if (end)
		return end;
	if (!fp && state->follows_fp)
		return WALK_COMPLETE;
	if (fp & (word - 1) || fp - state->sp > LARGEST_GUESSED_FRAME)
		return WALK_NO_FRAME_POINTER;
	end = walker_read(walker, fp + word, &address);
	if (end)
		return end;
	if (!address)
		return state->follows_fp ? WALK_COMPLETE : WALK_NO_FRAME_POINTER;
	state->kept[KEPT_FP] = fp;
	state->kept_state[KEPT_FP] = KEPT_IS_ADDRESS;
	state->kept_state[KEPT_BX] = KEPT_IS_LOST;
	state->sp_is_lower_bound = state->machine == UNWIND_AARCH64;
	return unwind_return(walker, fp + 2 * word, address);
}

/* With no sp to go by, a function that has a frame record is found through that. */
UNWIND_INLINE enum walk_end cfa_from_record(struct walker *walker, const struct unwind_rule *rule,
					    uint64_t *cfa)
{
	enum walk_end end;

	if (rule->kind != RULE_FROM_SP || rule->kept_kind[KEPT_FP] != SAVED_AT_CFA ||
	    rule->return_offset != (int64_t)rule->kept_offset[KEPT_FP] + 8)
		return WALK_LOST_REGISTER;
	end = unwind_kept_value(walker, KEPT_FP, cfa);
	*cfa -= rule->kept_offset[KEPT_FP];
	return end;
}

UNWIND_INLINE enum walk_end unwind_cfa(struct walker *walker, const struct unwind_rule *rule,
				       uint64_t *cfa)
{
	const struct unwind_state *state = &walker->state;
	enum walk_end end = WALK_GOES_ON;
	uint64_t base = state->sp;

	if (rule->kind == RULE_FROM_KEPT || rule->kind == RULE_LOAD_AT_FP) {
		end = rule->base == KEPT_FP ? unwind_kept_value(walker, KEPT_FP, &base)
					    : unwind_kept_value(walker, KEPT_BX, &base);
	} else if (rule->kind == RULE_FROM_REGISTER) {
		end = state->is_exact ? WALK_GOES_ON : WALK_LOST_REGISTER;
		base = state->registers[rule->base % UNWIND_REGISTERS];
	} else if (state->sp_is_lower_bound) {
		return cfa_from_record(walker, rule, cfa);
	}
	*cfa = base + rule->cfa_offset;
	if (end)
		return end;
	if (rule->kind == RULE_LOAD_AT_SP || rule->kind == RULE_LOAD_AT_FP) {
		end = walker_read(walker, *cfa, cfa);
		*cfa += rule->extra;
	} else if (rule->kind == RULE_PLT && (int16_t)(state->pc & 15) >= rule->extra) {
		*cfa += state->word_size;
	}
	return end;
}

/* KEPT_FP must come last: the others may be saved relative to it. */
UNWIND_INLINE void unwind_kept(struct walker *walker, const struct unwind_rule *rule,
			       enum kept_register kept, uint64_t cfa)
{
	struct unwind_state *state = &walker->state;
	uint8_t kind = rule->kept_kind[kept];
	uint64_t base = cfa;

	if (kind == SAVED_UNCHANGED)
		return;
	if (kind == SAVED_IN_REGISTER && state->is_exact) {
		state->kept[kept] =
			state->registers[(uint32_t)rule->kept_offset[kept] % UNWIND_REGISTERS];
		state->kept_state[kept] = KEPT_IS_VALUE;
	} else if (kind == SAVED_AT_CFA ||
		   (kind == SAVED_AT_FP && !unwind_kept_value(walker, KEPT_FP, &base))) {
		state->kept[kept] = base + rule->kept_offset[kept];
		state->kept_state[kept] = KEPT_IS_ADDRESS;
	} else {
		state->kept_state[kept] = KEPT_IS_LOST;
	}
}

UNWIND_INLINE enum walk_end unwind_step(struct walker *walker, const struct unwind_rule *rule)
{
	struct unwind_state *state = &walker->state;
	uint64_t cfa, address;
	enum walk_end end;

	if (rule->kind == RULE_END)
		return (enum walk_end)rule->extra;
	if (rule->kind == RULE_SIGNAL)
		return unwind_signal(walker, rule);
	if (rule->kind == RULE_FRAME_POINTER)
		return unwind_frame_pointer(walker);
	end = unwind_cfa(walker, rule, &cfa);
	if (end)
		return end;
	if (cfa < state->sp + !state->is_exact)
		return WALK_CORRUPT;
	if (rule->return_kind == SAVED_AT_CFA)
		end = walker_read(walker, cfa + rule->return_offset, &address);
	else if (state->is_exact)
		address = state->registers[(uint32_t)rule->return_offset % UNWIND_REGISTERS];
	else
		end = WALK_LOST_REGISTER;
	if (end)
		return end;
	unwind_kept(walker, rule, KEPT_BX, cfa);
	unwind_kept(walker, rule, KEPT_FP, cfa);
	state->sp_is_lower_bound = false;
	return unwind_return(walker, cfa, address);
}

/* Adds the frame at pc and goes to its caller. WALK_BUSY and WALK_DEFERRED change nothing. */
UNWIND_INLINE enum walk_end unwind_frame(struct walker *walker)
{
	struct unwind_state *state = &walker->state;
	/* A call can be a function's last instruction, so its return address says nothing. */
	uint64_t inside = state->pc - 1 + state->is_exact, to_frame, frame;
	uint32_t number = RULE_NUMBER_FRAME_POINTER;
	const struct unwind_rule *rule;
	enum walk_end end = walker_locate(walker, inside, &to_frame);

	if (end)
		return end;
	if (!state->frames_left)
		return WALK_AT_LIMIT;
	/* The innermost function may not have set up its frame pointer yet. */
	if (!state->follows_fp || state->is_exact)
		number = unwind_rule_number(walker, inside + to_frame);
	if (number < RULE_NUMBER_FRAME_POINTER) {
		if (number == RULE_NUMBER_PENDING)
			return WALK_DEFERRED;
		if (state->follows_fp)
			number = RULE_NUMBER_FRAME_POINTER;
	}
	rule = walker_rule(walker, number);
	frame = (state->pc + to_frame) | (uint64_t)state->is_exact << 63;
	if (rule->kind == RULE_SIGNAL)
		frame |= FRAME_IS_EXACT;
	walker_add_word(walker, frame);
	if (state->with_addresses)
		walker_add_word(walker, state->pc);
	state->frames_left--;
	return unwind_step(walker, rule);
}
