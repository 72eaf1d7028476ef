#include "arch/x86_parts.h"
#include "stack/flow.h"

enum {
	BX = 3,
	SP = 4,
	BP = 5,
};

static void find_transfer(const struct x86_parts *parts, uint64_t next,
			  struct flow_instruction *out)
{
	uint16_t opcode = parts->opcode;
	bool is_relative = opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb;
	uint8_t group = opcode == 0xff ? parts->reg & 7 : 0;

	if (opcode >> 4 == 7 || opcode >> 4 == 0x18 || (opcode >= 0xe0 && opcode <= 0xe3)) {
		out->kind = FLOW_BRANCH;
		is_relative = true;
	} else if (opcode == 0xe8 || group == 2) {
		out->kind = FLOW_CALL;
	} else if (is_relative || group == 4) {
		out->kind = FLOW_JUMP;
	} else if (opcode == 0xc3 || opcode == 0xc2) {
		out->kind = FLOW_RETURN;
	} else if (opcode == 0xf4 || opcode == 0x10b || opcode == 0xc8) { /* hlt, ud2, enter */
		out->kind = FLOW_STOP;
	} else if (opcode == 0x11f || opcode == 0xcc ||
		   (opcode == 0x90 && !parts->has_f3 && !parts->rex)) {
		out->kind = FLOW_PADDING;
	} else if (opcode == 0x8d && parts->is_rip_relative) {
		out->target = next + parts->displacement;
	}
	if (is_relative)
		out->target = next + parts->immediate;
}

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
	else if (opcode == 0x87 && (parts->reg == SP || other == SP))
		out->effect = EFFECT_SP_UNKNOWN;
}

static void find_effect(const struct x86_parts *parts, struct flow_instruction *out)
{
	uint16_t opcode = parts->opcode;

	if (opcode >> 4 == 5)
		move_register(out, (opcode & 7) | (parts->rex & 1) << 3, opcode < 0x58);
	if (opcode == 0xc9) /* leave: restoring fp tells where sp is */
		move_register(out, BP, false);
	if (opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
	    (opcode == 0xff && (parts->reg & 7) == 6))
		out->sp_change = -8;
	else if (opcode >> 3 == 0x58 >> 3 || opcode == 0xc9 || opcode == 0x8f || opcode == 0x9d)
		out->sp_change = 8;
	else if (parts->rex & 8)
		find_assignment(parts, out);
}

struct flow_instruction flow_decode_x86_64(const struct flow_code *code, size_t position)
{
	struct flow_instruction out = { .registers = { FLOW_OTHER, FLOW_OTHER } };
	struct x86_parts parts;

	out.size = x86_read_parts(code->bytes + position, code->size - position, false, &parts);
	if (!out.size)
		return (struct flow_instruction){ .size = 1, .kind = FLOW_STOP };
	find_transfer(&parts, code->address + position + out.size, &out);
	find_effect(&parts, &out);
	return out;
}
