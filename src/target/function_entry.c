/*
 * The kernel emulates pushes and jumps, but runs other instructions in a single step, which costs a
 * second trap. So an entry probe moves to the first emulated instruction, provided that
 *
 *  - each instruction before it is quiet: a call that faults there must not go unseen;
 *  - the arguments in use are still in some register, give or take a constant, or on the stack;
 *  - nothing leads to it but the function's entry, so that it runs once for each call.
 */
#include "target/function_entry.h"

#define FURTHEST 24
#define LINK_REGISTER 30
#define GO_CHECK_LENGTH 12
#define LOOPS "a loop passes through its first instructions"

static bool recover_register(const struct entry *entry, struct operand *operand, uint8_t size)
{
	int16_t best = NO_REGISTER;

	/* An exact copy is the plainer, and uprobe_events can express it. */
	for (int16_t i = 0; i < MAX_REGISTERS; i++) {
		const struct held *held = &entry->held[i];

		if (held->origin == operand->base && held->size >= size &&
		    (best == NO_REGISTER ||
		     (!held->addend && (entry->held[best].addend || i == operand->base))))
			best = i;
	}
	if (best == NO_REGISTER)
		return false;
	operand->base = best;
	operand->offset -= entry->held[best].addend;
	return true;
}

bool entry_recover(const struct entry *entry, const struct arch *arch, struct operand *operand)
{
	if (operand->kind == OPERAND_UNAVAILABLE || operand->base == NO_REGISTER)
		return true;
	if (operand->base != arch->stack_pointer)
		return recover_register(entry, operand,
					operand->kind == OPERAND_VALUE ? operand->size : 8);
	operand->offset -= entry->sp_change;
	return true;
}

static void carry_out(struct entry *entry, const struct instruction *instruction)
{
	struct held copied = { .origin = NO_REGISTER };

	if (instruction->copy_size) {
		copied = entry->held[instruction->source];
		copied.addend += instruction->addend;
		if (instruction->copy_size < copied.size)
			copied.size = instruction->copy_size;
	}
	for (uint32_t left = instruction->written; left; left &= left - 1)
		entry->held[__builtin_ctz(left)] = copied;
	entry->sp_change += instruction->sp_change;
	entry->address += instruction->size;
}

/* Each of these returns NULL, or why the probe cannot go that far. */
static const char *pass(const struct arch *arch, const struct entry_needs *needs,
			const struct instruction *instruction, struct entry *entry)
{
	if (instruction->transfer)
		return "its first jump, call or return is not one to put a probe on";
	if (!instruction->is_quiet || (instruction->writes_reference &&
				       entry->sp_change + (int64_t)instruction->reference >= 0))
		return "an instruction before the first emulated one may fault or write to memory";
	carry_out(entry, instruction);
	if (needs->is_trampoline &&
	    (entry->sp_change || instruction->written & 1U << LINK_REGISTER))
		return "the return address moves before the first emulated instruction";
	for (size_t i = 0; i < needs->operand_count; i++) {
		struct operand operand = *needs->operands[i];

		if (!entry_recover(entry, arch, &operand))
			return "an argument is overwritten before the first emulated instruction";
	}
	return NULL;
}

static const char *check_runs_once(const struct body *body, uint64_t start,
				   const struct instruction *probed)
{
	struct range passed = { start + 1, probed->address + 1 };

	if (body_jumps_to(body, passed))
		return LOOPS;
	/* A jump table cannot lead to where the frame is still being built. */
	vec_for_each(jump, &body->instructions)
		if (probed->sp_change >= 0 && jump->transfer == TRANSFER_JUMP && !jump->target &&
		    body_classify(body, jump) != JUMP_TAIL_CALL)
			return "a jump table may lead to its first instructions";
	if (code_is_entered(body->code, passed, body->parts, body->part_count) ||
	    image_function_at(body->code->image, probed->address) !=
		    image_function_at(body->code->image, start))
		return "another function shares its first instructions";
	return NULL;
}

static const char *move(const struct body *body, const struct entry_needs *needs,
			enum probing worst, struct entry *entry)
{
	const struct arch *arch = body->code->image->arch;
	const struct instruction *first = body_at(body, entry->address);
	bool may_have_shadow_stack = false;

	if (!body->is_sound || !first)
		return "its instructions cannot all be decoded";
	for (const struct instruction *at = first;
	     at <= vec_last(&body->instructions) && at - first < FURTHEST &&
	     at->address == entry->address;
	     at++) {
		const char *obstacle;

		if (at->is_padding && at->size == arch->nop_size)
			return "the no-op that follows may be a USDT site, whose hits must come "
			       "later";
		/* An emulated call leaves a shadow stack behind. */
		if ((at->probing == PROBING_EMULATED || at->probing == worst) &&
		    !(at->transfer == TRANSFER_CALL && may_have_shadow_stack))
			return check_runs_once(body, first->address, at);
		may_have_shadow_stack |= at->is_landing_pad;
		obstacle = pass(arch, needs, at, entry);
		if (obstacle)
			return obstacle;
	}
	return "no emulated instruction is near";
}

/* A Go function that finds its stack too small has it moved, and then starts again. */
static uint64_t after_stack_check(const struct body *body)
{
	const struct instruction *first = body->instructions.items;
	const struct instruction *end = first + body->instructions.count;
	uint64_t after = body->entry;

	for (const struct instruction *at = first; at < end && at - first < GO_CHECK_LENGTH; at++) {
		const struct instruction *slow =
			at->transfer == TRANSFER_BRANCH ? body_at(body, at->target) : NULL;
		bool calls = false;

		for (; slow && slow < end && (!slow->transfer || slow->transfer == TRANSFER_CALL);
		     slow++)
			calls |= slow->transfer == TRANSFER_CALL;
		if (calls && slow < end && slow->transfer == TRANSFER_JUMP &&
		    slow->target == body->entry)
			after = at->address + at->size;
		else if (at->transfer || at->sp_change)
			break;
	}
	return after;
}

static bool try_move(const struct body *body, const struct entry_needs *needs, enum probing worst,
		     const char *gain, struct entry *entry)
{
	struct entry moved = *entry;
	const char *obstacle = move(body, needs, worst, &moved);

	if (!obstacle)
		*entry = moved;
	entry->why = obstacle ?: gain;
	return !obstacle;
}

bool entry_place(const struct body *body, const struct entry_needs *needs, struct entry *entry)
{
	struct instruction first;

	*entry = (struct entry){ .address = body->entry };
	if (needs->is_go && body->instructions.count)
		entry->address = after_stack_check(body);
	for (int16_t i = 0; i < MAX_REGISTERS; i++)
		entry->held[i] = (struct held){ i, 8, 0 };
	if (!code_decode(body->code, entry->address, &first)) {
		entry->why = "it does not start with an instruction";
		return false;
	}
	if (first.probing == PROBING_EMULATED)
		entry->why = "the kernel emulates this instruction";
	else if (needs->is_exact)
		entry->why = body_jumps_to(body, (struct range){ first.address, first.address + 1 })
				     ? LOOPS
				     : "the exact site was asked for";
	else if (try_move(body, needs, PROBING_EMULATED,
			  "the kernel emulates this instruction, and would step through the first",
			  entry))
		return true;
	if (first.probing == PROBING_REFUSED &&
	    !try_move(body, needs, PROBING_STEPPED, "the kernel cannot probe the first instruction",
		      entry)) {
		entry->why = "the kernel cannot probe its first instruction";
		return false;
	}
	if (entry->address == first.address && first.address != body->entry)
		entry->why = "Go's stack check, which comes first, may run twice for one call";
	return true;
}
