/*
 * A probe on each return instruction leaves the stack alone, and so is safe whatever the function
 * does. The kernel's trampoline is used only where function_hazards.c finds no harm in it:
 *
 *  - for a small, self-contained function on x86, where it is cheaper than a stepped `ret`;
 *  - at a tail call, where the stack is as at the entry, and the return is another function's;
 *  - for the whole function, if its return instructions do not tell of all its returns and no
 *    others.
 */
#include "target/function_return.h"

#include "target/function_entry.h"
#include "target/function_match.h"

#define RESULT_REGISTERS 1U

static const char *place_at_entry(const struct hazards *hazards, const struct body *body,
				  const char *why, struct exits *exits)
{
	struct entry_needs needs = { .is_exact = hazards->options->exact_site,
				     .is_trampoline = true };
	struct entry entry;

	exits->count = 0;
	if (!entry_place(body, &needs, &entry))
		return entry.why;
	vec_push(exits, { entry.address, true, why, 0 });
	return NULL;
}

/* The kernel refuses retaa, but the instruction before it will do if it always comes first. */
static bool add_return(const struct body *body, const struct instruction *at, struct exits *exits)
{
	if (at->probing != PROBING_REFUSED) {
		vec_push(exits,
			 { at->address, false, "a return instruction needs no trampoline", 0 });
		return true;
	}
	if (at->address == body->entry || at[-1].address + at[-1].size != at->address ||
	    !at[-1].is_quiet || at[-1].written & RESULT_REGISTERS ||
	    at[-1].probing == PROBING_REFUSED ||
	    body_jumps_to(body, (struct range){ at->address, at->address + 1 }))
		return false;
	vec_push(exits, { at[-1].address, false,
			  "the kernel cannot probe the return instruction that follows",
			  -at[-1].sp_change });
	return true;
}

/* NULL, or why probes on its ways out would not see exactly its returns. */
static const char *find_exits(const struct body *body, bool is_go, struct exits *exits)
{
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
		if (kind == JUMP_UNCERTAIN || at->transfer == TRANSFER_BRANCH ||
		    at->probing == PROBING_REFUSED)
			return "it may leave by a jump";
		vec_push(exits, { at->address, true,
				  "a tail call returns from another function, in which nothing can "
				  "be harmed by a trampoline",
				  0 });
	}
	if (!is_go &&
	    code_is_entered(body->code, (struct range){ body->entry + 1, body->parts[0].end },
			    body->parts, body->part_count))
		return "another function shares its return instructions";
	return NULL;
}

static const char *name_of_callee(const struct body *body, const struct instruction *jump)
{
	const struct symbol *symbol = image_function_at(body->code->image, jump->target);
	const char *name = code_import_of(body->code, jump) ?: symbol ? symbol->name : "";

	return *name ? symbol_spelling(name, false, &body->code->arena) : "another function";
}

static const char *check_tail_calls(struct hazards *hazards, const struct body *body, bool is_go,
				    const struct exits *exits)
{
	vec_for_each(exit, exits) {
		const struct instruction *jump = body_at(body, exit->address);
		const char *hazard = NULL;

		if (exit->uses_trampoline && is_go)
			hazard = "Go moves stacks, which a trampoline would break";
		else if (exit->uses_trampoline && !hazards->options->allows_trampolines)
			hazard = hazard_of_trampoline(hazards, body, jump);
		if (hazard)
			return arena_printf(
				&body->code->arena,
				"it ends by jumping to %s, so only a trampoline can see it "
				"return; but %s; probe the return of that function or "
				"of a caller%s",
				name_of_callee(body, jump), hazard,
				is_go ? "" : ", or take the risk with --unsafe");
	}
	return NULL;
}

const char *exits_place(struct hazards *hazards, const struct body *body, bool is_go,
			struct exits *exits)
{
	struct arena *arena = &body->code->arena;
	const char *problem, *hazard = NULL;

	exits->count = 0;
	problem = find_exits(body, is_go, exits);
	if (!problem && !exits->count)
		return "it never returns; probe its entry with uprobe:";
	if (!problem && !is_go && body->code->image->arch != &arch_aarch64 &&
	    is_self_contained(hazards, body)) {
		if (!place_at_entry(
			    hazards, body,
			    "a trampoline is cheapest, and all that the function runs is known "
			    "to be safe with one",
			    exits))
			return NULL;
		find_exits(body, is_go, exits);
	}
	if (!problem)
		return check_tail_calls(hazards, body, is_go, exits);
	if (is_go)
		return arena_printf(arena, "%s, and a trampoline would crash Go; probe a caller",
				    problem);
	if (!hazards->options->allows_trampolines)
		hazard = hazard_of_trampoline(hazards, body, NULL);
	if (hazard)
		return arena_printf(arena,
				    "%s, so only a trampoline can see it return; but %s; probe the "
				    "return of a caller, or take the risk with --unsafe",
				    problem, hazard);
	return place_at_entry(hazards, body,
			      arena_printf(arena, "%s, so it takes a trampoline", problem), exits);
}
