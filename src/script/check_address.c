/*
 * The & operator. A variable's address is a number that codegen/own_memory.c knows again. A map
 * has no one place, so its pointer's type names it, and to follow that is to read the map.
 */
#include "script/checker.h"

static struct node *own_address(struct checker *checker, uint64_t *address, const struct type *type)
{
	if (c_word_size(checker->scope) != 8)
		return check_fail(
			checker, checker->span,
			"a 32-bit target's pointers cannot hold the address of a variable or map");
	if (!*address)
		*address = OWN_ADDRESSES + ++checker->front->addresses_given * OWN_ADDRESS_STEP;
	checker->job->takes_addresses = true;
	return node_constant(checker, type, *address);
}

struct node *address_of_held(struct checker *checker, struct node *held)
{
	if (!held)
		return NULL;
	return own_address(checker,
			   &checker->job->handler.variables.items[held->variable->index]->address,
			   type_own_pointer(checker->front, held->type, NULL));
}

static struct node *address_of_variable(struct checker *checker, const struct syntax_node *name)
{
	struct node *variable = check_variable(checker, name);
	int depth = 0;

	if (!variable)
		return NULL;
	for (const struct type *type = variable->type; type->kind == TYPE_POINTER;
	     type = type->element)
		if (++depth == MAX_TYPE_DEPTH)
			return check_fail(checker, checker->span, "this type is nested too deeply");
	return address_of_held(checker, variable);
}

struct node *check_address(struct checker *checker, const struct syntax_node *syntax)
{
	const struct syntax_node *subject = syntax->children[0];
	struct map_state *state;
	struct node *place;

	if (subject->kind == SYNTAX_VARIABLE)
		return address_of_variable(checker, subject);
	if (subject->kind == SYNTAX_MAP && !subject->child_count) {
		state = map_use(checker, subject);
		return state ? own_address(checker, &state->address,
					   type_own_pointer(checker->front, &type_void, state))
			     : NULL;
	}
	place = check_place(checker, subject);
	if (place && place->kind != NODE_LOAD)
		return check_fail(checker, syntax->span,
				  "only a $variable, a whole @map and what a pointer leads to have "
				  "an address");
	return place ? node_convert(checker, place->children[0], pointer_to(checker, place->type))
		     : NULL;
}

bool points_to_own(const struct type *pointer)
{
	return pointer->kind == TYPE_POINTER &&
	       (type_compound(pointer)->map || type_is_blob(pointer->element) ||
		type_is_tuple(pointer->element));
}

/* In a block, so that nothing takes the value for a place in memory. */
struct node *read_own(struct checker *checker, struct node *pointer)
{
	struct map_state *state = type_compound(pointer->type)->map;

	if (!state)
		return node_sequence(checker,
				     CHILDREN(node_of(checker, NODE_LOAD, pointer->type->element,
						      CHILDREN(as_address(checker, pointer)))));
	state->is_needed |= checker_is_real(checker);
	if (!map_agree_on_keys(checker, state, false))
		return NULL;
	return node_sequence(checker, CHILDREN(pointer, map_read(checker, state, NULL)));
}
