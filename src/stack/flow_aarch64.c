#include <string.h>

#include "arch/aarch64_fields.h"
#include "stack/flow_state.h"

enum {
	X19 = 19,
	FP = 29,
	LR = 30,
	SP = 31
};

/* How far back the instruction that set up an operand is looked for. */
#define LOOK_BACK 8

static uint32_t word_at(const struct flow_code *code, size_t position)
{
	uint32_t word;

	memcpy(&word, code->bytes + position, sizeof(word));
	return word;
}

/* The place of the last instruction of that form with that destination, or `position`. */
static size_t look_back(const struct flow_code *code, size_t position, uint32_t mask, uint32_t form,
			uint32_t destination)
{
	for (size_t back = 4; back <= 4 * LOOK_BACK && back <= position; back += 4) {
		uint32_t word = word_at(code, position - back);

		if (field(word, 0, 5) == destination)
			return (word & mask) == form ? position - back : position;
	}
	return position;
}

static uint8_t tracked(uint32_t number)
{
	return number == FP    ? KEPT_FP
	       : number == X19 ? KEPT_BX
	       : number == LR  ? FLOW_LINK
			       : FLOW_OTHER;
}

/* indexing: 1 after the access, 3 before it. */
static void access_stack(struct flow_instruction *out, bool is_load, uint32_t indexing,
			 int64_t offset)
{
	out->effect = is_load ? EFFECT_RESTORE : EFFECT_SAVE;
	out->offset = (int32_t)offset;
	if (!(indexing & 1))
		return;
	out->sp_change = (int32_t)offset;
	/* A save counts from the new sp, and a restore from the old. */
	if (is_load)
		out->offset = indexing == 3 ? out->sp_change : 0;
	else
		out->offset = indexing == 3 ? 0 : -out->sp_change;
}

static void find_access(uint32_t word, struct flow_instruction *out)
{
	bool is_vector = field(word, 26, 1), is_load = field(word, 22, 1);
	uint32_t size = word >> 30;

	if ((word & 0x3a000000) == 0x28000000) { /* a pair */
		access_stack(out, is_load, field(word, 23, 2),
			     signed_field(word, 15, 7) * (4 << (is_vector ? size : size >> 1)));
		if (!is_vector && size == 2) {
			out->registers[0] = tracked(field(word, 0, 5));
			out->registers[1] = tracked(field(word, 10, 5));
		}
		return;
	}
	if ((word & 0xbe800000) == 0x0c800000) /* a structure of vectors, after which sp moves */
		out->effect = EFFECT_SP_UNKNOWN;
	else if ((word & 0x3b200000) == 0x38000000)
		access_stack(out, is_load, field(word, 10, 2), signed_field(word, 12, 9));
	else if ((word & 0x3b000000) == 0x39000000)
		access_stack(out, is_load, 0, field(word, 10, 12) << size);
	if (!is_vector && size == 3 && !field(word, 23, 1))
		out->registers[0] = tracked(field(word, 0, 5));
}

static void find_arithmetic(const struct flow_code *code, size_t position,
			    struct flow_instruction *out)
{
	uint32_t word = word_at(code, position), to = field(word, 0, 5), from = field(word, 5, 5);
	int32_t sign = field(word, 30, 1) ? -1 : 1;
	size_t setter;

	if ((word & 0xbf800000) == 0x91000000) { /* add or sub, immediate */
		out->offset = sign * (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1));
		if (to == SP && from == SP)
			out->sp_change = out->offset;
		else if (to == SP)
			out->effect = from == FP ? EFFECT_SP_FROM_FP : EFFECT_SP_UNKNOWN;
		else if (to == FP && from == SP)
			out->effect = EFFECT_FP_FROM_SP;
		setter = look_back(code, position, 0x9f000000, 0x90000000, from); /* adrp */
		if (setter != position && from != SP) {
			uint32_t page = word_at(code, setter);

			out->target = ((code->address + setter) & ~0xfffULL) + out->offset +
				      (signed_field(page, 5, 19) * 4 + field(page, 29, 2)) * 4096;
		}
	} else if (to == SP && (word & 0xbfe00000) == 0x8b200000) { /* the same, register */
		setter = look_back(code, position, 0xffe00000, 0xd2800000, field(word, 16, 5));
		if (setter != position && from == SP && field(word, 10, 6) == 0x18)
			out->sp_change = sign * (int32_t)field(word_at(code, setter), 5, 16);
		else
			out->effect = EFFECT_SP_UNKNOWN;
	} else if (to == SP && (word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3) {
		out->effect = EFFECT_SP_UNKNOWN; /* and, orr, eor */
	} else if (to == SP && (word & 0xffa0f000) == 0x04205000) {
		out->effect = EFFECT_SP_UNKNOWN; /* by the size of a scalable vector */
	}
}

void flow_decode_aarch64(const struct flow_code *code, size_t position,
			 struct flow_instruction *out)
{
	uint32_t word = word_at(code, position);

	if (word && field(word, 25, 4) < 4 &&
	    field(word, 25, 4) != 2) /* no group of instructions */
		out->is_invalid = true;
	else if ((word & 0xfffff01f) ==
		 0xd503201f) /* signed or not, it is the same return address */
		out->written = 0;
	else if ((word & 0x0a000000) != 0x08000000)
		find_arithmetic(code, position, out);
	else if (field(word, 5, 5) == SP)
		find_access(word, out);
}
