#include "target/function_exits.h"

#define RESULT_REGISTERS 1U

/* The kernel refuses retaa, but the instruction before it will do if it always comes first. */
static bool add_return(const struct body *body, const struct instruction *at, struct exits *exits)
{
	if (at->probing != PROBING_REFUSED) {
		vec_push(exits, { body->code->image, at->address,
				  .why = "a return instruction needs no trampoline" });
		return true;
	}
	if (at->address == body->entry || at[-1].address + at[-1].size != at->address ||
	    !at[-1].is_quiet || at[-1].written & RESULT_REGISTERS ||
	    at[-1].probing == PROBING_REFUSED ||
	    body_jumps_to(body, (struct range){ at->address, at->address + 1 }))
		return false;
	vec_push(exits, { body->code->image, at[-1].address,
			  "the kernel cannot probe the return instruction that follows",
			  .sp_change = -at[-1].sp_change });
	return true;
}

const char *exits_find(const struct body *body, bool is_go, struct exits *exits)
{
	*exits = (struct exits){ .items = exits->items, .capacity = exits->capacity };
	if (!body->is_sound)
		return "its instructions cannot all be decoded";
	if (body->falls_through && !is_go)
		return "it runs on into the next function";
	vec_for_each(at, &body->instructions) {
		enum jump_kind kind;

		if (at->transfer == TRANSFER_RETURN && !add_return(body, at, exits))
			return "the kernel cannot probe one of its return instructions";
		if (at->transfer != TRANSFER_JUMP && at->transfer != TRANSFER_BRANCH)
			continue;
		/* Go's compiler jumps through a register only for a switch. */
		kind = is_go && !at->target ? JUMP_INSIDE : body_classify(body, at);
		if (kind == JUMP_INSIDE)
			continue;
		if (kind == JUMP_UNCERTAIN || at->probing == PROBING_REFUSED)
			return "it may leave by a jump";
		exits->has_branch |= at->transfer == TRANSFER_BRANCH;
		vec_push(exits, { body->code->image, at->address,
				  "a tail call returns from another function, in which nothing can "
				  "be harmed by a trampoline",
				  .uses_trampoline = true });
	}
	if (!is_go &&
	    code_is_entered(body->code, (struct range){ body->entry + 1, body->parts[0].end },
			    body->parts, body->part_count))
		return "another function shares its return instructions";
	return NULL;
}
