/* Capstone takes longer over one libc than a whole start may, and only lengths and few opcodes
 * matter. */
#include "base/cursor.h"
#include "stack/flow.h"

enum {
	BX = 3,
	SP = 4,
	BP = 5,
	LONGEST = 15
};

/*
 * What follows each opcode: m a ModRM byte; 1, 2 or 3 that many bytes; z an immediate of the
 * operand size; B and Z a ModRM byte and 1 or z; v and o may be 8 bytes; p it is a prefix.
 */
static const char plain_shapes[] = "mmmm1z!!mmmm1z!-"
				   "mmmm1z!!mmmm1z!!"
				   "mmmm1zp!mmmm1zp!"
				   "mmmm1zp!mmmm1zp!"
				   "pppppppppppppppp"
				   "----------------"
				   "!!-mppppzZ1B----"
				   "1111111111111111"
				   "BZ!Bmmmmmmmmmmmm"
				   "----------!-----"
				   "oooo----1z------"
				   "11111111vvvvvvvv"
				   "BB2---BZ3-2--1!-"
				   "mmmm!!!-mmmmmmmm"
				   "11111111zz!1----"
				   "p-pp--mm------mm";
/* After 0f. */
static const char escaped_shapes[] = "mmmm!-----!-!m-B"
				     "mmmmmmmmmmmmmmmm"
				     "mmmm!!!!mmmmmmmm"
				     "------!-m!B!!!!!"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "BBBBmmm-mmmmmmmm"
				     "zzzzzzzzzzzzzzzz"
				     "mmmmmmmmmmmmmmmm"
				     "---mBm!!---mBmmm"
				     "mmmmmmmmmmBmmmmm"
				     "mmBmBBBm--------"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm";

struct parts {
	uint16_t opcode; /* 0x1NN after 0f; 0x200 for any other map */
	uint8_t rex, reg, base;
	bool is_16_bit, has_f3, is_direct, is_rip_relative, has_index;
	int64_t displacement, immediate;
};

static char read_opcode(struct cursor *bytes, struct parts *parts)
{
	uint8_t byte, map;

	while (plain_shapes[byte = cursor_u8(bytes)] == 'p') {
		parts->rex = (byte & 0xf0) == 0x40 ? byte : 0;
		parts->is_16_bit |= byte == 0x66;
		parts->has_f3 |= byte == 0xf3;
	}
	parts->opcode = byte;
	if (byte == 0x0f) {
		byte = cursor_u8(bytes);
		parts->opcode = 0x100 | byte;
		cursor_skip(bytes, byte == 0x38 || byte == 0x3a);
		return escaped_shapes[byte];
	}
	if (byte != 0xc4 && byte != 0xc5 && byte != 0x62)
		return plain_shapes[byte];
	/* VEX and EVEX. */
	parts->opcode = 0x200;
	map = byte == 0xc5 ? 1 : cursor_u8(bytes) & 7;
	cursor_skip(bytes, byte == 0x62 ? 2 : 1);
	byte = cursor_u8(bytes);
	if (map == 1 && (escaped_shapes[byte] == 'B' || byte == 0x77))
		return escaped_shapes[byte];
	return map == 3 ? 'B' : 'm';
}

static void read_modrm(struct cursor *bytes, struct parts *parts)
{
	uint8_t modrm = cursor_u8(bytes), mode = modrm >> 6, base = modrm & 7;

	parts->reg = (modrm >> 3 & 7) | (parts->rex & 4) << 1;
	parts->is_direct = mode == 3;
	parts->is_rip_relative = mode == 0 && base == BP;
	if (mode != 3 && base == SP) {
		uint8_t sib = cursor_u8(bytes);

		base = sib & 7;
		parts->has_index = (sib >> 3 & 7) != SP || parts->rex & 2;
	}
	parts->base = mode == 0 && base == BP ? UINT8_MAX : base | (parts->rex & 1) << 3;
	if (mode == 1)
		parts->displacement = cursor_signed(bytes, 1);
	else if (mode == 2 || parts->base == UINT8_MAX)
		parts->displacement = cursor_signed(bytes, 4);
}

static bool read_parts(struct cursor *bytes, struct parts *parts)
{
	char shape = read_opcode(bytes, parts);
	size_t operand_size = parts->is_16_bit && !(parts->rex & 8) ? 2 : 4, size = 0;

	if (shape == 'm' || shape == 'B' || shape == 'Z')
		read_modrm(bytes, parts);
	/* Of their groups, only `test` has an immediate. */
	if ((parts->opcode == 0xf6 || parts->opcode == 0xf7) && (parts->reg & 7) < 2)
		size = parts->opcode == 0xf6 ? 1 : operand_size;
	else if (shape == 'o' || (shape == 'v' && parts->rex & 8))
		size = 8;
	else if (shape == 'z' || shape == 'Z' || shape == 'v')
		size = operand_size;
	else if (shape == 'B' || (shape >= '1' && shape <= '3'))
		size = shape == 'B' ? 1 : shape - '0';
	if (size)
		parts->immediate = cursor_signed(bytes, size);
	return shape != '!' && !bytes->failed;
}

static void find_transfer(const struct parts *parts, uint64_t next, struct flow_instruction *out)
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

static void find_assignment(const struct parts *parts, struct flow_instruction *out)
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

static void find_effect(const struct parts *parts, struct flow_instruction *out)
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
	size_t left = code->size - position;
	struct cursor bytes =
		cursor_over(code->bytes + position, left < LONGEST ? left : LONGEST, false);
	struct flow_instruction out = { .registers = { FLOW_OTHER, FLOW_OTHER } };
	struct parts parts = { 0 };

	if (!read_parts(&bytes, &parts))
		return (struct flow_instruction){ .size = 1, .kind = FLOW_STOP };
	out.size = cursor_position(&bytes);
	find_transfer(&parts, code->address + position + out.size, &out);
	find_effect(&parts, &out);
	return out;
}
