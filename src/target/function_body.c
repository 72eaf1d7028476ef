/*
 * The instructions are read in a line, not by following jumps, which would miss the targets of
 * jump tables, exception handlers and Go's recovery code.
 */
#include "target/function_body.h"

#include <string.h>

#include "base/bisect.h"
#include "base/buffer.h"
#include "target/function_match.h"

#define LARGEST_FUNCTION (16 << 20)
#define LOOK_BACK 8

enum frame {
	FRAME_UNKNOWN,
	FRAME_EMPTY, /* as at the entry, so that a jump can be a tail call */
	FRAME_IN_USE,
};

static enum frame frame_at(struct file_code *code, uint64_t address)
{
	const struct arch *arch = code->image->arch;
	int64_t offset, empty = arch == &arch_aarch64 ? 0 : arch->word_size;
	int16_t base;

	if (!code_frame_at(code, address, &base, &offset))
		return FRAME_UNKNOWN;
	return base == arch->stack_pointer && offset == empty ? FRAME_EMPTY : FRAME_IN_USE;
}

static bool is_jump(const struct instruction *instruction)
{
	return instruction->transfer == TRANSFER_JUMP || instruction->transfer == TRANSFER_BRANCH;
}

bool body_holds(const struct body *body, uint64_t address)
{
	for (size_t i = 0; i < body->part_count; i++)
		if (range_holds(body->parts[i], address))
			return true;
	return false;
}

/* Orders addresses as the instructions are: by part, then rising. */
static uint64_t position_of(const struct body *body, uint64_t address)
{
	uint64_t before = 0;

	for (size_t i = 0; i < body->part_count; i++) {
		if (range_holds(body->parts[i], address))
			return before + address - body->parts[i].start;
		before += body->parts[i].end - body->parts[i].start;
	}
	return UINT64_MAX;
}

const struct instruction *body_at(const struct body *body, uint64_t address)
{
	uint64_t wanted = position_of(body, address);
	size_t before =
		vec_bisect(at, &body->instructions, position_of(body, at->address) < wanted);

	if (before == body->instructions.count ||
	    body->instructions.items[before].address != address)
		return NULL;
	return &body->instructions.items[before];
}

static void add_part(struct body *body, struct range range)
{
	uint64_t size = range.end - range.start;
	const uint8_t *bytes = size <= LARGEST_FUNCTION && body->part_count < MAX_PARTS
				       ? code_bytes(body->code, range.start, size)
				       : NULL;
	struct instruction instruction;
	uint64_t at = 0;
	bool goes_on = false;

	if (bytes)
		body->parts[body->part_count++] = range;
	for (; bytes && instruction_decode(body->code->image->arch, bytes + at, size - at,
					   range.start + at, &instruction);
	     at += instruction.size) {
		vec_push(&body->instructions, instruction);
		/* A call at the very end is to a function that does not return. */
		if (!instruction.is_padding)
			goes_on = !instruction.transfer || instruction.transfer == TRANSFER_BRANCH;
	}
	body->is_sound &= bytes && at == size;
	body->falls_through |= goes_on && range.start == body->entry;
}

/* Code without a name is part of the function if it comes back to it, or never ends. */
static bool belongs(const struct body *body, struct range range)
{
	struct instruction at;
	bool leaves = false;

	for (uint64_t address = range.start; address < range.end; address += at.size) {
		if (!code_decode(body->code, address, &at))
			return false;
		if (is_jump(&at) && at.target != body->entry && body_holds(body, at.target))
			return true;
		leaves |= at.transfer == TRANSFER_RETURN ||
			  (is_jump(&at) && !range_holds(range, at.target));
	}
	return !leaves;
}

static void follow(struct body *body, struct instruction jump)
{
	const struct symbol *symbol = image_function_at(body->code->image, jump.target);
	bool is_cold = symbol && symbol_is_cold_part(symbol), is_part;
	struct range range;

	if (!is_cold &&
	    ((symbol && symbol->address == jump.target) || code_import_of(body->code, &jump)))
		return;
	is_part = is_cold || frame_at(body->code, jump.address) == FRAME_IN_USE;
	if (!code_range_at(body->code, jump.target, &range))
		body->is_sound &= !is_part;
	else if (symbol && !is_cold) /* into the middle of another function */
		body->is_sound &= !is_part && !belongs(body, range);
	else if (is_part || belongs(body, range))
		add_part(body, range);
}

/* A jump table may be all that leads to it. */
static void add_cold_namesake(struct body *body)
{
	struct image *image = body->code->image;
	const struct symbol *own = image_function_at(image, body->entry), *cold;
	struct buffer name = { 0 };

	if (!own || image_find_symbol(image, own->name, &own))
		return;
	buffer_printf(&name, "%s.cold", own->name);
	if (!image_find_symbol(image, buffer_text(&name), &cold) && cold->size &&
	    !body_holds(body, cold->address))
		add_part(body, (struct range){ cold->address, cold->address + cold->size });
	buffer_free(&name);
}

static void find_parts(struct body *body)
{
	bool has_sought_namesake = false;

	for (size_t i = 0; body->is_sound && i < body->instructions.count; i++) {
		struct instruction jump = body->instructions.items[i];

		if (!is_jump(&jump))
			continue;
		if (jump.target && !body_holds(body, jump.target))
			follow(body, jump);
		if (!jump.target && !has_sought_namesake)
			add_cold_namesake(body);
		has_sought_namesake |= !jump.target;
	}
}

void body_read(struct body *body, struct file_code *code, uint64_t entry, uint64_t size)
{
	struct range range = { entry, entry + size };

	*body = (struct body){ .code = code,
			       .entry = entry,
			       .instructions = { body->instructions.items, 0,
						 body->instructions.capacity } };
	if (!size && !code_range_at(code, entry, &range))
		return;
	body->is_sound = true;
	add_part(body, (struct range){ entry, range.end });
	find_parts(body);
	/* Old glibc jumps over a lock prefix, into the instruction that has it. */
	vec_for_each(jump, &body->instructions) {
		if (is_jump(jump) && body_holds(body, jump->target) &&
		    !body_at(body, jump->target)) {
			const struct instruction *locked = body_at(body, jump->target - 1);

			body->is_sound &= locked && locked->probing == PROBING_REFUSED;
		}
	}
}

void body_free(struct body *body)
{
	vec_free(&body->instructions);
}

bool body_jumps_to(const struct body *body, struct range targets)
{
	vec_for_each(jump, &body->instructions)
		if (is_jump(jump) && range_holds(targets, jump->target))
			return true;
	return false;
}

static bool is_table_jump(const struct body *body, const struct instruction *jump)
{
	const struct image *image = body->code->image;
	const struct instruction *at = jump;
	const uint8_t *first;
	uint64_t target = 0;

	if (jump->reference_is_indexed && jump->base == NO_REGISTER) {
		first = image_bytes(image, jump->reference, image->arch->word_size);
		if (first)
			memcpy(&target, first, image->arch->word_size);
		return target != body->entry && body_holds(body, target);
	}
	/* A position-independent table holds distances; a function pointer is never a sum. */
	while (jump->source != NO_REGISTER && at > body->instructions.items &&
	       jump - at < LOOK_BACK && !(--at)->transfer)
		if (at->written & 1U << jump->source)
			return at->is_addition;
	return false;
}

static bool follows_epilogue(const struct body *body, const struct instruction *jump)
{
	for (const struct instruction *at = jump;
	     at > body->instructions.items && jump - at < LOOK_BACK && !(--at)->transfer;)
		if (at->sp_change > 0)
			return true;
	return false;
}

/* Whether it has a block that only an indirect jump or an exception can reach. */
static bool has_orphans(const struct body *body)
{
	bool *is_target = xcalloc(body->instructions.count, sizeof(bool));
	bool is_reached = true, found = false;

	vec_for_each(jump, &body->instructions) {
		const struct instruction *target =
			is_jump(jump) ? body_at(body, jump->target) : NULL;

		if (target)
			is_target[target - body->instructions.items] = true;
	}
	vec_for_each(at, &body->instructions) {
		is_reached |= is_target[at - body->instructions.items];
		found |= !is_reached && !at->is_padding;
		if (at->transfer && at->transfer != TRANSFER_BRANCH &&
		    at->transfer != TRANSFER_CALL)
			is_reached = false;
	}
	free(is_target);
	return found;
}

enum jump_kind body_classify(const struct body *body, const struct instruction *jump)
{
	if (jump->target)
		return body_holds(body, jump->target) ? JUMP_INSIDE : JUMP_TAIL_CALL;
	if (is_table_jump(body, jump) || frame_at(body->code, jump->address) == FRAME_IN_USE)
		return JUMP_INSIDE;
	if (code_import_of(body->code, jump) || follows_epilogue(body, jump) || !has_orphans(body))
		return JUMP_TAIL_CALL;
	return JUMP_UNCERTAIN;
}

/* A trap between an exclusive load and its store makes the store fail, for ever. */
static bool is_exclusive(const struct body *body, const struct instruction *at)
{
	for (int left = 16; left && at > body->instructions.items && !(--at)->unlocks; left--)
		if (at->locks)
			return true;
	return false;
}

bool body_can_trap(const struct body *body, const struct instruction *at)
{
	return at->probing != PROBING_REFUSED && !is_exclusive(body, at);
}
