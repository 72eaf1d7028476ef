#include "arch/x86_parts.h"
#include "stack/flow_state.h"

enum {
	BX = 3,
	SP = 4,
	BP = 5,
};

static void move_register(struct flow_instruction *out, uint8_t number, bool is_save)
{
	out->effect = is_save ? EFFECT_SAVE : EFFECT_RESTORE;
	out->registers[0] = number == BP ? KEPT_FP : number == BX ? KEPT_BX : FLOW_OTHER;
	if (number == SP && !is_save)
		out->effect = EFFECT_SP_UNKNOWN;
}

/* to = from + offset */
static void assign(struct flow_instruction *out, uint8_t to, uint8_t from, int64_t offset)
{
	out->offset = (int32_t)offset;
	if (to == SP && from == SP)
		out->sp_change = (int32_t)offset;
	else if (to == SP)
		out->effect = from == BP ? EFFECT_SP_FROM_FP : EFFECT_SP_UNKNOWN;
	else if (to == BP && from == SP)
		out->effect = EFFECT_FP_FROM_SP;
}

static void find_assignment(const struct x86_parts *parts, struct flow_instruction *out)
{
	uint16_t opcode = parts->opcode;
	uint8_t other = parts->is_direct ? parts->base : UINT8_MAX, group = parts->reg & 7;
	bool is_on_stack = !parts->is_direct && parts->base == SP && !parts->has_index;
	bool is_arithmetic = opcode < 0x38 && (opcode & 5) == 1; /* not cmp */

	if ((opcode == 0x89 || opcode == 0x8b) && is_on_stack) {
		move_register(out, parts->reg, opcode == 0x89);
		out->offset = (int32_t)parts->displacement;
		return;
	}
	if (opcode == 0x8d)
		assign(out, parts->reg, parts->has_index ? UINT8_MAX : parts->base,
		       parts->displacement);
	else if (opcode == 0x89)
		assign(out, other, parts->reg, 0);
	else if (opcode == 0x8b)
		assign(out, parts->reg, other, 0);
	else if ((opcode == 0x81 || opcode == 0x83) && other == SP && group != 7)
		assign(out, SP, group == 0 || group == 5 ? SP : UINT8_MAX,
		       group ? -parts->immediate : parts->immediate);
	else if (is_arithmetic)
		assign(out, opcode & 2 ? parts->reg : other, UINT8_MAX, 0);
}

static void find_effect(const struct x86_parts *parts, int word, struct flow_instruction *out)
{
	uint16_t opcode = parts->opcode;

	if (opcode >> 4 == 5)
		move_register(out, (opcode & 7) | (parts->rex & 1) << 3, opcode < 0x58);
	if (opcode == 0xc9) { /* leave: restoring fp tells where sp is */
		move_register(out, BP, false);
		out->written = 1 << KEPT_FP;
	}
	if (opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
	    (opcode == 0xff && (parts->reg & 7) == 6))
		out->sp_change = -word;
	else if (opcode >> 3 == 0x58 >> 3 || opcode == 0xc9 || opcode == 0x8f || opcode == 0x9d)
		out->sp_change = word;
	else if (word == 4 || parts->rex & 8)
		find_assignment(parts, out);
	/* A push of two bytes or of fs or gs, and enter. */
	if ((out->sp_change && parts->is_16_bit && !(parts->rex & 8)) || (opcode & ~9) == 0x1a0 ||
	    opcode == 0xc8)
		out->transfer = TRANSFER_STOP;
}

void flow_decode_x86(const struct flow_code *code, size_t position, struct flow_instruction *out)
{
	uint64_t next = code->address + position + out->size;
	int word = code->arch->word_size;
	struct x86_parts parts;

	x86_read_parts(code->bytes + position, out->size, word == 4, &parts);
	find_effect(&parts, word, out);
	if (parts.opcode == 0x8d && parts.is_rip_relative)
		out->target = next + parts.displacement;
	/* Assemblers pad i386 code with lea 0(%esi),%esi. */
	out->is_padding |= word == 4 && parts.opcode == 0x8d && parts.reg == parts.base &&
			   !parts.displacement && !parts.has_index;
	/* This is how i386 code learns its own address. */
	if (word == 4 && out->transfer == TRANSFER_CALL && out->target == next) {
		out->transfer = TRANSFER_NONE;
		out->target = 0;
		out->sp_change = -word;
	}
}
