#include "arch/x86_parts.h"

#include <sys/param.h>

#include "arch/instruction.h"
#include "base/cursor.h"

enum {
	SP = 4,
	BP = 5,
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

static void note_prefix(struct x86_parts *parts, uint8_t byte)
{
	bool is_flat_segment = (byte & 0xe7) == 0x26; /* es, cs, ss, ds */

	parts->rex = (byte & 0xf0) == 0x40 ? byte : 0;
	parts->is_16_bit |= byte == 0x66;
	parts->has_short_address |= byte == 0x67;
	parts->has_lock |= byte == 0xf0;
	parts->has_f3 |= byte == 0xf3;
	parts->has_flat_segment |= is_flat_segment;
	if (is_flat_segment || byte == 0x64 || byte == 0x65)
		parts->segment = byte;
}

static char read_vector_opcode(struct cursor *bytes, uint8_t prefix, struct x86_parts *parts)
{
	uint8_t map = prefix == 0xc5 ? 1 : cursor_u8(bytes) & 7, byte;

	cursor_skip(bytes, prefix == 0x62 ? 2 : 1);
	byte = cursor_u8(bytes);
	parts->opcode = X86_OTHER_MAP;
	parts->vector_map = map;
	parts->vector_opcode = byte;
	if (map == 1 && (escaped_shapes[byte] == 'B' || byte == 0x77))
		return escaped_shapes[byte];
	return map == 3 ? 'B' : 'm';
}

static char read_opcode(struct cursor *bytes, bool is_32_bit, struct x86_parts *parts)
{
	uint8_t byte;

	while (plain_shapes[byte = cursor_u8(bytes)] == 'p' && !(is_32_bit && byte >> 4 == 4))
		note_prefix(parts, byte);
	parts->opcode = byte;
	if (byte >> 4 == 4) /* inc and dec */
		return '-';
	if (byte == 0x0f) {
		byte = cursor_u8(bytes);
		parts->opcode = 0x100 | byte;
		cursor_skip(bytes, byte == 0x38 || byte == 0x3a);
		return escaped_shapes[byte];
	}
	if (byte != 0xc4 && byte != 0xc5 && byte != 0x62)
		return plain_shapes[byte];
	if (is_32_bit && cursor_left(bytes) && *bytes->at >> 6 != 3) /* les, lds, bound */
		return '!';
	return read_vector_opcode(bytes, byte, parts);
}

static void read_modrm(struct cursor *bytes, bool is_32_bit, struct x86_parts *parts)
{
	uint8_t modrm = cursor_u8(bytes), mode = modrm >> 6, base = modrm & 7;

	parts->has_modrm = true;
	parts->reg = (modrm >> 3 & 7) | (parts->rex & 4) << 1;
	parts->is_direct = mode == 3;
	parts->is_rip_relative = mode == 0 && base == BP && !is_32_bit;
	if (mode != 3 && base == SP) {
		uint8_t sib = cursor_u8(bytes);

		base = sib & 7;
		parts->has_index = (sib >> 3 & 7) != SP || parts->rex & 2;
	}
	parts->base = mode == 0 && base == BP ? X86_NO_BASE : base | (parts->rex & 1) << 3;
	if (mode == 1)
		parts->displacement = cursor_signed(bytes, 1);
	else if (mode == 2 || parts->base == X86_NO_BASE)
		parts->displacement = cursor_signed(bytes, 4);
}

static size_t immediate_size(const struct x86_parts *parts, char shape, bool is_32_bit)
{
	size_t operand_size = parts->is_16_bit && !(parts->rex & 8) ? 2 : 4;

	/* Of their groups, only `test` has an immediate. */
	if ((parts->opcode == 0xf6 || parts->opcode == 0xf7) && (parts->reg & 7) < 2)
		return parts->opcode == 0xf6 ? 1 : operand_size;
	if (shape == 'o')
		return is_32_bit || parts->has_short_address ? 4 : 8;
	if (shape == 'v' && parts->rex & 8)
		return 8;
	if (shape == 'z' || shape == 'Z' || shape == 'v')
		return operand_size;
	if (shape >= '1' && shape <= '3')
		return (size_t)(shape - '0');
	return shape == 'B';
}

size_t x86_read_parts(const uint8_t *code, size_t size, bool is_32_bit, struct x86_parts *parts)
{
	struct cursor bytes = cursor_over(code, MIN(size, LONGEST_INSTRUCTION), false);
	char shape;

	*parts = (struct x86_parts){ 0 };
	shape = read_opcode(&bytes, is_32_bit, parts);
	if (shape == 'm' || shape == 'B' || shape == 'Z')
		read_modrm(&bytes, is_32_bit, parts);
	size = immediate_size(parts, shape, is_32_bit);
	if (size)
		parts->immediate = cursor_signed(&bytes, size);
	/* AMD's XOP and 16-bit addressing have lengths of their own. */
	if ((parts->opcode == 0x8f && parts->reg & 7) || (is_32_bit && parts->has_short_address))
		return 0;
	return shape == '!' || bytes.failed ? 0 : cursor_position(&bytes);
}
