/* The kernel's side of these rules is in arch/arm64/kernel/probes/decode-insn.c. */
#include <string.h>

#include "arch/aarch64_fields.h"
#include "arch/instruction.h"

enum {
	FRAME = 29,
	LINK = 30,
	SP = 31, /* or the zero register */
};

static void write_register(struct instruction *out, uint32_t number)
{
	if (number != SP)
		out->written |= 1U << number;
}

static void refer_to(struct instruction *out, int base, int64_t offset)
{
	out->has_reference = true;
	out->base = (int16_t)base;
	out->reference = (uint64_t)offset;
}

static void transfer_by(struct instruction *out, enum transfer transfer, int64_t words)
{
	out->transfer = transfer;
	out->target = out->address + (uint64_t)(4 * words);
	out->probing = PROBING_EMULATED;
}

static void decode_hint(uint32_t number, struct instruction *out)
{
	enum {
		NOP = 0,
		XPACLRI = 7,
		PACIAZ = 24,
		PACIBSP = 27,
		AUTIAZ = 28,
		AUTIBSP = 31,
		BTI = 32,
		BTI_JC = 38
	};
	bool signs = number >= PACIAZ && number <= PACIBSP;

	out->is_padding = number == NOP;
	out->is_landing_pad = signs || (number >= BTI && number <= BTI_JC && number % 2 == 0);
	out->reads_link = number == XPACLRI;
	out->is_quiet = out->is_padding || out->is_landing_pad;
	if (!out->is_quiet && !out->reads_link)
		out->probing = PROBING_REFUSED;
	if (signs || out->reads_link || (number >= AUTIAZ && number <= AUTIBSP))
		write_register(out, LINK);
}

static void decode_register_transfer(uint32_t word, struct instruction *out)
{
	static const enum transfer kinds[] = { TRANSFER_JUMP, TRANSFER_CALL, TRANSFER_RETURN,
					       TRANSFER_STOP };
	bool authenticates = field(word, 11, 1);

	out->transfer = field(word, 23, 1) ? TRANSFER_STOP : kinds[field(word, 21, 2)];
	out->source = (int16_t)field(word, 5, 5);
	out->probing = authenticates || out->transfer == TRANSFER_STOP ? PROBING_REFUSED
								       : PROBING_EMULATED;
}

static void decode_system(uint32_t word, struct instruction *out)
{
	if ((word & 0x7c000000) == 0x14000000) {
		transfer_by(out, word >> 31 ? TRANSFER_CALL : TRANSFER_JUMP,
			    signed_field(word, 0, 26));
	} else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) { /* b.cond, cbz */
		transfer_by(out, TRANSFER_BRANCH, signed_field(word, 5, 19));
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz */
		transfer_by(out, TRANSFER_BRANCH, signed_field(word, 5, 14));
	} else if ((word & 0xfe000000) == 0xd6000000) {
		decode_register_transfer(word, out);
	} else if ((word & 0xfffff01f) == 0xd503201f) {
		decode_hint(field(word, 5, 7), out);
	} else if ((word & 0xffffffe0) == 0xd53bd040) { /* mrs of the thread pointer */
		write_register(out, field(word, 0, 5));
		out->is_quiet = true;
	} else if (word >> 24 == 0xd4) { /* svc, brk */
		out->enters_kernel = true;
		out->transfer = field(word, 21, 3) ? TRANSFER_STOP : TRANSFER_NONE;
		out->probing = PROBING_REFUSED;
	} else if ((word & 0xfffff01f) != 0xd503301f) { /* all but barriers */
		out->probing = PROBING_REFUSED;
	}
}

static void decode_add_immediate(uint32_t word, struct instruction *out)
{
	uint32_t to = field(word, 0, 5), from = field(word, 5, 5);
	int64_t amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
	bool sets_flags = field(word, 29, 1);

	amount = field(word, 30, 1) ? -amount : amount;
	refer_to(out, (int)from, amount);
	if (to != SP && from != SP) {
		out->source = (int16_t)from;
		out->copy_size = word >> 31 ? 8 : 4;
		out->addend = (int32_t)amount;
	}
	if (to != SP || sets_flags)
		return;
	out->is_quiet = from == SP;
	out->sp_change = from == SP ? (int32_t)amount : 0;
	out->replaces_sp = from != SP && from != FRAME;
}

static void decode_immediate(uint32_t word, struct instruction *out)
{
	uint32_t to = field(word, 0, 5);

	write_register(out, to);
	out->is_quiet = true;
	if (field(word, 24, 5) == 0x10) { /* adr, adrp */
		uint64_t distance = (uint64_t)(signed_field(word, 5, 19) * 4 + field(word, 29, 2));

		refer_to(out, NO_REGISTER, 0);
		out->reference = word >> 31 ? (out->address & ~0xfffULL) + (distance << 12)
					    : out->address + distance;
		out->probing = PROBING_EMULATED;
	} else if (field(word, 23, 6) == 0x22) {
		decode_add_immediate(word, out);
	} else if (to != SP && field(word, 5, 5) != SP &&
		   (word & 0xfffffc00) == 0x93407c00) { /* sxtw */
		out->source = (int16_t)field(word, 5, 5);
		out->copy_size = 4;
	} else if (to == SP) { /* it means sp to all but ands */
		out->is_quiet = field(word, 23, 8) == 0xe4;
	}
}

static void decode_register(uint32_t word, struct instruction *out)
{
	uint32_t to = field(word, 0, 5), second = field(word, 16, 5);
	bool is_comparison = (word & 0x1fe00000) == 0x1a400000; /* ccmp keeps flags in `to` */
	bool may_write_sp = (word & 0x3f200000) == 0x0b200000;

	if (!is_comparison)
		write_register(out, to);
	/* Pointer authentication can fault. */
	out->is_quiet = !(may_write_sp && to == SP) && (word & 0x7fff0000) != 0x5ac10000;
	out->is_addition = (word & 0x7f000000) == 0x0b000000;
	if ((word & 0x7fe0ffe0) == 0x2a0003e0 && second != SP) { /* mov */
		out->source = (int16_t)second;
		out->copy_size = word >> 31 ? 8 : 4;
		out->reads_link = second == LINK;
	}
}

struct access {
	int64_t offset;
	bool is_load, is_pair, writes_back, is_after; /* is_after: the base moves afterwards */
};

static void decode_access(uint32_t word, const struct access *access, struct instruction *out)
{
	uint32_t base = field(word, 5, 5), first = field(word, 0, 5);
	uint32_t second = access->is_pair ? field(word, 10, 5) : SP;
	bool is_vector = field(word, 26, 1);

	refer_to(out, (int)base, access->is_after ? 0 : access->offset);
	out->accesses_reference = true;
	out->writes_reference = !access->is_load;
	out->is_quiet = base == SP;
	if (access->writes_back && base == SP)
		out->sp_change = (int32_t)access->offset;
	else if (access->writes_back)
		write_register(out, base);
	if (is_vector)
		return;
	if (access->is_load) {
		write_register(out, first);
		write_register(out, second);
	} else {
		out->reads_link = base != SP && base != FRAME && (first == LINK || second == LINK);
	}
}

static void decode_memory(uint32_t word, struct instruction *out)
{
	bool is_vector = field(word, 26, 1);
	uint32_t size = word >> 30, operation = field(word, 22, 2), mode;
	struct access access = { .is_load = is_vector ? operation & 1 : operation };

	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		mode = field(word, 23, 2);
		access = (struct access){ signed_field(word, 15, 7) *
						  (4 << (is_vector ? size : size / 2)),
					  operation & 1, true, mode & 1, mode == 1 };
	} else if ((word & 0x3b000000) == 0x39000000) {
		access.offset = field(word, 10, 12) << (is_vector && operation & 2 ? 4 : size);
	} else if ((word & 0x3b200000) == 0x38000000) {
		mode = field(word, 10, 2);
		access.offset = signed_field(word, 12, 9);
		access.writes_back = mode & 1;
		access.is_after = mode == 1;
	} else {
		bool is_exclusive =
			(word & 0x3f800000) == 0x08000000 && (size >= 2 || !field(word, 21, 1));

		out->locks = is_exclusive && operation & 1;
		out->unlocks = is_exclusive && !(operation & 1);
		write_register(out, field(word, 0, 5));
		/* Older kernels take a literal load, and then oops on it. */
		if ((word & 0x3f800000) == 0x08000000 || (word & 0x3b000000) == 0x18000000)
			out->probing = PROBING_REFUSED;
		if ((word & 0x3b000000) == 0x18000000)
			out->is_quiet = true;
		return;
	}
	decode_access(word, &access, out);
}

bool aarch64_decode(const uint8_t *code, size_t size, struct instruction *out)
{
	uint32_t word;

	if (size < sizeof(word))
		return false;
	memcpy(&word, code, sizeof(word));
	out->size = sizeof(word);
	if (!field(word, 16, 16)) { /* udf */
		out->transfer = TRANSFER_STOP;
		out->is_padding = !word;
		out->probing = PROBING_REFUSED;
	} else if (field(word, 26, 3) == 4) {
		decode_immediate(word, out);
	} else if (field(word, 26, 3) == 5) {
		decode_system(word, out);
	} else if (field(word, 25, 3) == 5) {
		decode_register(word, out);
	} else if ((word & 0x0a000000) == 0x08000000) {
		decode_memory(word, out);
	}
	return true;
}
