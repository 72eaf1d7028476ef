/* Rules for code without CFI, such as musl's, found by following what it does to the stack. */
#pragma once

#include "base/memory.h"
#include "stack/cfi.h"

struct flow_code {
	uint8_t machine;
	const uint8_t *bytes;
	uint64_t address;
	size_t size;
	const uint64_t *functions; /* addresses where one is known to start; any may be missing */
	size_t function_count;
	uint64_t entry; /* of the program, which has no caller */
};

/* Gives no rule where the code contradicts itself or leaves a doubt. */
void flow_infer(const struct flow_code *code, const struct rule_sink *sink);

enum flow_kind {
	FLOW_NEXT,
	FLOW_PADDING,
	FLOW_CALL,
	FLOW_BRANCH,
	FLOW_JUMP, /* without a target: through a register */
	FLOW_RETURN,
	FLOW_STOP,
};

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
	uint8_t size, kind, effect;
	uint8_t registers[2]; /* in neighbouring words */
};

/* The instruction at a position. Bytes that are none give FLOW_STOP. */
struct flow_instruction flow_decode_x86_64(const struct flow_code *code, size_t position);
struct flow_instruction flow_decode_aarch64(const struct flow_code *code, size_t position);
