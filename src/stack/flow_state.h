/* What one instruction does to its function's frame. */
#pragma once

#include "arch/instruction.h"
#include "stack/flow.h"

enum flow_effect {
	EFFECT_NONE,
	EFFECT_SAVE,	   /* registers go to sp + offset, after sp has moved */
	EFFECT_RESTORE,	   /* they come from there, before it moves */
	EFFECT_FP_FROM_SP, /* fp = sp + offset */
	EFFECT_SP_FROM_FP, /* sp = fp + offset */
	EFFECT_SP_UNKNOWN,
};

/* After the kept registers. */
enum {
	FLOW_LINK = KEPT_COUNT,
	FLOW_REGISTERS,
	FLOW_OTHER = FLOW_REGISTERS
};

struct flow_instruction {
	uint64_t target; /* of a transfer, or an address that it computes; else 0 */
	int32_t sp_change, offset;
	uint8_t size, transfer, effect;
	uint8_t registers[2]; /* in neighbouring words */
	uint8_t written;      /* a bit for each of the FLOW_REGISTERS */
	bool is_padding, is_invalid;
};

/* The instruction at a position. Bytes that are none are invalid, and TRANSFER_STOP. */
struct flow_instruction flow_decode(const struct flow_code *code, size_t position);

/* These add what it does to the stack. */
void flow_decode_x86(const struct flow_code *code, size_t position, struct flow_instruction *out);
void flow_decode_aarch64(const struct flow_code *code, size_t position,
			 struct flow_instruction *out);

#define FLOW_UNKNOWN INT32_MIN

/* Distances below the CFA. */
struct flow_state {
	int32_t sp;
	int32_t fp;		       /* 0 unless it is the frame pointer */
	int32_t saved[FLOW_REGISTERS]; /* 0 while it is in its register */
};

/* At a function's first instruction. */
struct flow_state flow_entry_state(uint8_t machine);

/* False if no function does that in such a state. */
bool flow_execute(uint8_t machine, const struct flow_instruction *instruction,
		  struct flow_state *state);

bool flow_finds_caller(uint8_t machine, const struct flow_state *state);
bool flow_states_agree(const struct flow_state *a, const struct flow_state *b);
/* Whether the calling convention allows a call in this state. */
bool flow_may_call(uint8_t machine, const struct flow_state *state);

struct unwind_rule flow_rule(uint8_t machine, const struct flow_state *state);
