/* The kernel's side of these rules is in arch/x86/kernel/uprobes.c. */
#include <string.h>
#include <sys/param.h>

#include "arch/instruction.h"
#include "arch/x86_parts.h"

enum {
	AX = 0,
	DX = 2,
	SP = 4,
	BP = 5,
};

struct decoding {
	struct x86_parts parts;
	bool is_32_bit;
	uint8_t group; /* the ModRM field that extends some opcodes */
	struct instruction *out;
};

static int16_t dwarf_number(const struct decoding *d, uint8_t number)
{
	static const uint8_t first_eight[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	return (int16_t)(d->is_32_bit || number >= 8 ? number : first_eight[number]);
}

static bool is_among(uint8_t byte, const char *bytes)
{
	return byte && strchr(bytes, byte);
}

static bool is_conditional(uint16_t opcode)
{
	return opcode >> 4 == 7 || opcode >> 4 == 0x18;
}

static void find_transfer(const struct decoding *d)
{
	uint16_t opcode = d->parts.opcode;
	struct instruction *out = d->out;
	bool is_relative = opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb;
	uint8_t group = opcode == 0xff ? d->group : 0;

	if (is_conditional(opcode) || opcode >> 2 == 0xe0 >> 2) {
		out->transfer = TRANSFER_BRANCH;
		is_relative = true;
	} else if (opcode == 0xe8 || group == 2 || group == 3) {
		out->transfer = TRANSFER_CALL;
	} else if (is_relative || group == 4 || group == 5) {
		out->transfer = TRANSFER_JUMP;
	} else if (opcode == 0xc3 || opcode == 0xc2) {
		out->transfer = TRANSFER_RETURN;
	} else if (opcode == 0xf4 || opcode == 0x10b || opcode == 0xcc) { /* hlt, ud2, int3 */
		out->transfer = TRANSFER_STOP;
	}
	if (is_relative)
		out->target = out->address + out->size + (uint64_t)d->parts.immediate;
	else if (out->transfer && d->parts.is_direct)
		out->source = dwarf_number(d, d->parts.base);
}

static bool is_refused(const struct decoding *d)
{
	static const char privileged[] = "\x6c\x6d\x6e\x6f\xcc\xcd\xcf\xe4\xe5\xe6\xe7\xec\xed\xee"
					 "\xef\xf1\xf4\xfa\xfb";
	static const char invalid[] = "\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x62\x82"
				      "\x9a\xce\xd4\xd5\xd6\xea";
	static const char transfers[] = "\x90\x9d\xc2\xc3\xca\xcb\xe8\xe9\xeb\xff";
	const struct x86_parts *parts = &d->parts;
	uint8_t vector = parts->vector_opcode;

	if (parts->has_lock || parts->has_flat_segment || (parts->is_16_bit && d->out->target))
		return true;
	/* The kernel reads a VEX opcode as a plain one: it would carry out vpor as a jump. */
	if (parts->opcode == X86_OTHER_MAP)
		return is_among(vector, privileged) || is_among(vector, invalid) ||
		       is_among(vector, transfers) || is_conditional(vector) || vector == 0x8e;
	/* A system call made out of line would start a new thread there. */
	if (parts->opcode > 0xff)
		return parts->opcode == 0x105 || parts->opcode == 0x134;
	return is_among((uint8_t)parts->opcode, privileged) || parts->opcode == 0x8e;
}

static enum probing find_probing(const struct decoding *d)
{
	uint16_t opcode = d->parts.opcode;
	uint8_t size = d->out->size;

	if (is_refused(d))
		return PROBING_REFUSED;
	if (is_conditional(opcode) || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb ||
	    (opcode == 0x90 && size == 1) ||
	    (opcode >> 3 == 0x50 >> 3 && (size == 1 || (size == 2 && d->parts.rex == 0x41))))
		return PROBING_EMULATED;
	return PROBING_STEPPED;
}

static void find_reference(const struct decoding *d)
{
	const struct x86_parts *parts = &d->parts;
	struct instruction *out = d->out;

	if (parts->opcode >> 3 == 0xb8 >> 3 || (parts->opcode == 0xc7 && parts->is_direct)) {
		out->has_reference = true;
		out->reference = (uint64_t)parts->immediate;
	}
	if (!parts->has_modrm || parts->is_direct || parts->opcode == 0x11f ||
	    parts->segment >= 0x64)
		return;
	out->has_reference = true;
	out->accesses_reference = parts->opcode != 0x8d;
	out->reference_is_indexed = parts->has_index;
	out->reference = (uint64_t)parts->displacement;
	if (parts->is_rip_relative)
		out->reference += out->address + out->size;
	else if (parts->base != X86_NO_BASE)
		out->base = dwarf_number(d, parts->base);
}

/* Without a REX prefix, byte registers 4 to 7 are ah, ch, dh and bh. */
static void write_register(const struct decoding *d, uint8_t number, bool is_byte)
{
	if (is_byte && !d->parts.rex)
		number &= 3;
	d->out->written |= 1U << dwarf_number(d, number);
}

static bool is_on_stack(const struct x86_parts *parts)
{
	return !parts->is_direct && parts->base == SP && !parts->has_index && !parts->segment;
}

/* A register, the stack, one of the file's own variables, or the thread's. */
static bool can_read(const struct x86_parts *parts)
{
	bool is_fixed = parts->base == X86_NO_BASE && !parts->has_index;

	return parts->is_direct || is_on_stack(parts) ||
	       (is_fixed && (parts->is_rip_relative || parts->segment >= 0x64));
}

/* Writes the ModRM operand, and tells whether that is quiet. */
static bool write_operand(const struct decoding *d, bool is_byte)
{
	if (d->parts.is_direct)
		write_register(d, d->parts.base, is_byte);
	d->out->writes_reference = !d->parts.is_direct;
	return d->parts.is_direct || is_on_stack(&d->parts);
}

static void note_copy(const struct decoding *d, uint8_t source, int64_t addend)
{
	if (d->parts.is_16_bit)
		return;
	d->out->source = dwarf_number(d, source);
	d->out->copy_size = d->parts.rex & 8 ? 8 : 4;
	d->out->addend = (int32_t)addend;
}

/* add, or, adc, sbb, and, sub, xor, cmp */
static bool arithmetic(const struct decoding *d, uint8_t operation, uint8_t form, bool is_byte)
{
	const struct x86_parts *parts = &d->parts;
	bool has_immediate = form == 4 || (parts->opcode >= 0x80 && parts->is_direct);

	d->out->is_addition = operation == 0;
	if (has_immediate && !is_byte && (operation == 0 || operation == 5) &&
	    parts->immediate != INT32_MIN)
		note_copy(d, form == 4 ? AX : parts->base,
			  operation ? -parts->immediate : parts->immediate);
	if (operation == 7)
		return form == 4 || can_read(&d->parts);
	if (form == 0)
		return write_operand(d, is_byte);
	write_register(d, form == 4 ? AX : d->parts.reg, is_byte);
	return form == 4 || can_read(&d->parts);
}

static bool move(const struct decoding *d)
{
	const struct x86_parts *parts = &d->parts;
	bool is_load = parts->opcode & 2, is_byte = !(parts->opcode & 1);

	if (parts->is_direct && !is_byte)
		note_copy(d, is_load ? parts->base : parts->reg, 0);
	if (!is_load)
		return write_operand(d, is_byte);
	write_register(d, parts->reg, is_byte);
	return can_read(parts);
}

/* movsx, movzx, movsxd: the low bytes are a copy. */
static bool widen(const struct decoding *d)
{
	const struct x86_parts *parts = &d->parts;
	uint8_t size = parts->opcode == 0x63 ? 4 : parts->opcode & 1 ? 2 : 1;

	if (parts->is_direct && !d->is_32_bit && (size > 1 || parts->rex || parts->base < SP)) {
		note_copy(d, parts->base, 0);
		d->out->copy_size = MIN(d->out->copy_size, size);
	}
	write_register(d, parts->reg, false);
	return can_read(parts);
}

static bool push(const struct decoding *d)
{
	d->out->sp_change = d->is_32_bit ? -4 : -8;
	return !d->parts.is_16_bit && (!d->parts.has_modrm || can_read(&d->parts));
}

static bool writes_only_vectors(const struct x86_parts *parts)
{
	static const char plain[] =
		"\x10\x14\x28\x54\x57\x60\x61\x62\x6c\x6e\x6f\x70\x74\x76\xeb\xef";

	if (parts->opcode == X86_OTHER_MAP && parts->vector_map == 1 &&
	    parts->vector_opcode == 0x77)
		return true;
	if (!parts->is_direct && !parts->is_rip_relative)
		return false;
	if (parts->opcode != X86_OTHER_MAP)
		return parts->opcode > 0xff && is_among((uint8_t)parts->opcode, plain);
	return is_among(parts->vector_opcode, parts->vector_map == 1 ? plain
					      : parts->vector_map == 2
						      ? "\x18\x58\x59\x78\x79\x7a\x7b\x7c"
						      : "");
}

static bool find_group_effect(const struct decoding *d)
{
	uint16_t opcode = d->parts.opcode;
	bool is_byte = !(opcode & 1);

	switch (opcode) {
	case 0x80 ... 0x83:
		return arithmetic(d, d->group, 0, is_byte);
	case 0xc0 ... 0xc1: /* shifts */
	case 0xd0 ... 0xd3:
		return write_operand(d, is_byte);
	case 0xc6 ... 0xc7:
		return !d->group && write_operand(d, is_byte);
	case 0xf6 ... 0xf7: /* test; not, neg */
		return d->group < 2 ? can_read(&d->parts)
				    : d->group < 4 && write_operand(d, is_byte);
	case 0xfe ... 0xff: /* inc, dec; push */
		if (d->parts.is_direct && !is_byte && d->group < 2)
			note_copy(d, d->parts.base, d->group ? -1 : 1);
		return d->group < 2 ? write_operand(d, is_byte)
				    : d->group == 6 && !is_byte && push(d);
	case 0x111: /* movups, movss, movsd; movq: they need no alignment */
	case 0x1d6:
		return !d->parts.is_direct && write_operand(d, false);
	case 0x17e: /* movd, movq */
		return d->parts.has_f3 ? can_read(&d->parts)
				       : d->parts.is_16_bit && write_operand(d, false);
	case 0x1ba: /* bt, bts, btr, btc */
		return d->parts.is_direct && d->group >= 4 &&
		       (d->group == 4 || write_operand(d, false));
	case 0x11e:
		d->out->is_landing_pad = d->parts.has_f3 && d->parts.is_direct && d->group == 7;
		return d->out->is_landing_pad;
	default:
		return writes_only_vectors(&d->parts);
	}
}

/* Knows the instructions that compilers put first in a function. True if it is quiet. */
static bool find_effect(const struct decoding *d)
{
	const struct x86_parts *parts = &d->parts;
	uint16_t opcode = parts->opcode;
	uint8_t named = (opcode & 7) | (parts->rex & 1) << 3;

	switch (opcode) {
	case 0x00 ... 0x3f:
		return arithmetic(d, opcode >> 3, opcode & 6, !(opcode & 1));
	case 0x50 ... 0x57:
	case 0x68:
	case 0x6a:
		return push(d);
	case 0x58 ... 0x5f: /* pop */
		d->out->sp_change = d->is_32_bit ? 4 : 8;
		write_register(d, named, false);
		return !parts->is_16_bit;
	case 0x84 ... 0x85: /* test */
		return can_read(parts);
	case 0x88 ... 0x8b:
		return move(d);
	case 0x90:
		d->out->is_padding = !parts->rex && !parts->has_f3;
		return d->out->is_padding;
	case 0x11f:
		d->out->is_padding = true;
		return true;
	case 0xa8 ... 0xa9: /* test */
		return true;
	case 0xb0 ... 0xbf: /* mov */
		write_register(d, named, opcode < 0xb8);
		return true;
	case 0x98 ... 0x99: /* cltq, cqto and their like */
		write_register(d, opcode == 0x98 ? AX : DX, false);
		return true;
	case 0x1c8 ... 0x1cf: /* bswap */
		write_register(d, named, false);
		return true;
	case 0x63:
	case 0x1b6 ... 0x1b7:
	case 0x1be ... 0x1bf:
		return widen(d);
	case 0x8d: /* lea */
		if (!parts->is_direct && parts->base != X86_NO_BASE && !parts->has_index)
			note_copy(d, parts->base, parts->displacement);
		write_register(d, parts->reg, false);
		return true;
	case 0x69: /* imul, cmov, imul */
	case 0x6b:
	case 0x140 ... 0x14f:
	case 0x1af:
		write_register(d, parts->reg, false);
		return can_read(parts);
	case 0x190 ... 0x19f: /* set */
		return write_operand(d, true);
	default:
		return find_group_effect(d);
	}
}

static void find_stack_change(const struct decoding *d)
{
	const struct x86_parts *parts = &d->parts;
	struct instruction *out = d->out;
	uint32_t sp = 1U << dwarf_number(d, SP);
	bool is_whole = d->is_32_bit ? !parts->is_16_bit : parts->rex & 8;
	bool has_immediate = parts->opcode == 0x81 || parts->opcode == 0x83;

	out->enters_kernel = parts->opcode == 0x105 || parts->opcode == 0xcd;
	out->replaces_sp = parts->opcode == 0x87 &&
			   (parts->reg == SP || (parts->is_direct && parts->base == SP));
	if (!(out->written & sp))
		return;
	out->written &= ~sp;
	out->copy_size = 0;
	if (is_whole && has_immediate && (d->group == 0 || d->group == 5)) {
		out->sp_change = (int32_t)(d->group ? -parts->immediate : parts->immediate);
		return;
	}
	out->is_quiet = false;
	out->replaces_sp = !has_immediate && out->base != dwarf_number(d, BP) &&
			   out->base != dwarf_number(d, SP) && out->source != dwarf_number(d, BP);
}

bool x86_decode(const uint8_t *code, size_t size, bool is_32_bit, struct instruction *out)
{
	struct decoding d = { .is_32_bit = is_32_bit, .out = out };

	out->size = (uint8_t)x86_read_parts(code, size, is_32_bit, &d.parts);
	if (!out->size)
		return false;
	d.group = d.parts.reg & 7;
	find_transfer(&d);
	find_reference(&d);
	out->probing = find_probing(&d);
	out->is_quiet = !out->transfer && find_effect(&d) && !d.parts.has_short_address;
	out->is_padding |= d.parts.opcode == 0xcc;
	find_stack_change(&d);
	return true;
}
