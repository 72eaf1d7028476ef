/*
 * Reads through &$variable. Such an address is a number that no process can read (script/ast.h),
 * so in a handler that takes any, each read first looks for the variable that its address is in.
 * Where there is none, or the variable is in doubt, the read goes on to the target, and fails.
 */
#include "codegen/generator.h"

/* The read that is being written. Its operands are kept in the frame. */
struct own_read {
	const struct node *node;
	uint32_t address, length;
};

/* A string's bytes past its length read as NULs, of which there is at least one. */
static uint32_t extent_of(const struct type *type)
{
	if (type_is_blob(type))
		return type->size + (type->kind == TYPE_STRING);
	return type_is_scalar(type) ? 8 : type->size;
}

static bool is_read_whole(const struct node *node)
{
	return node->kind == NODE_LOAD && (type_is_blob(node->type) || type_is_tuple(node->type));
}

static bool can_be_read(const struct variable *variable, const struct node *node)
{
	const struct type *type = variable->type;

	if (!variable->address)
		return false;
	if (is_read_whole(node))
		return type == node->type || (type_is_blob(type) && type->kind == node->type->kind);
	return !type_is_tuple(type) &&
	       extent_of(type) >= (node->kind == NODE_LOAD ? node->type->size : 1);
}

/* Leaves the offset within the variable in R0. */
static void match_variable(struct generator *g, const struct own_read *read,
			   const struct variable *variable, struct label *other)
{
	uint32_t extent = extent_of(variable->type), doubt = g->scope.body->doubts[variable->index];
	const struct node *node = read->node;
	struct assembler *as = &g->as;

	if (doubt) {
		frame_load(g, R0, doubt);
		emit_jump_if_number(as, BPF_JNE, R0, 0, other);
	}
	frame_load(g, R0, read->address);
	emit_alu_number(as, BPF_SUB, R0, (int64_t)variable->address);
	if (is_read_whole(node))
		return emit_jump_if_number(as, BPF_JNE, R0, 0, other);
	emit_jump_if_number(as, BPF_JGT, R0,
			    extent - (node->kind == NODE_LOAD ? node->type->size : 1), other);
	if (node->kind == NODE_CALL && node->builtin == BUILTIN_BYTES) {
		emit_number(as, R1, extent);
		emit_alu(as, BPF_SUB, R1, R0);
		frame_load(g, R2, read->length);
		emit_jump_if(as, BPF_JGT, R2, R1, other);
	}
}

/* From the offset in R0 to where the bytes start, in R2, and how many there are, in R3. */
static void find_bytes(struct generator *g, const struct variable *variable)
{
	uint32_t place = g->scope.body->variables[variable->index];

	if (type_is_blob(variable->type)) {
		emit_load(&g->as, 4, R3, FRAME, (int32_t)place);
		place += sizeof(struct blob);
	} else {
		emit_number(&g->as, R3, extent_of(variable->type));
	}
	emit_alu(&g->as, BPF_SUB, R3, R0);
	frame_offset(g, R2, place);
	emit_alu(&g->as, BPF_ADD, R2, R0);
}

static void copy_bytes(struct generator *g, const struct own_read *read, uint32_t place)
{
	const struct node *node = read->node;
	bool is_load = node->kind == NODE_LOAD;
	uint32_t blob =
		is_load ? frame_take(g, sizeof(struct blob) + type_storage(node->type)) : place;

	gen_pass_place(g, R1, blob);
	if (is_load)
		emit_number(&g->as, R4, node->type->size);
	else
		frame_load(g, R4, read->length);
	emit_number(&g->as, R5, node->type->size);
	emit_call(&g->as, !is_load && node->builtin == BUILTIN_STRING ? "string_of_bytes"
								      : "blob_of_bytes");
	if (is_load)
		gen_c_value(g, node->type, FRAME, blob + sizeof(struct blob), place);
}

static void read_variables(struct generator *g, const struct node *node, uint32_t place,
			   struct label *done)
{
	struct label found = { 0 }, none = { 0 };
	struct own_read read = { .node = node };

	vec_for_each(variable, &g->scope.body->handler->variables) {
		struct label other = { 0 };

		if (!can_be_read(*variable, node))
			continue;
		if (!read.address) {
			read.address = frame_save(g, R0);
			read.length = node->kind == NODE_CALL ? frame_save(g, R2) : 0;
		}
		match_variable(g, &read, *variable, &other);
		if (is_read_whole(node))
			frame_copy(g, place, g->scope.body->variables[(*variable)->index],
				   node->type);
		else
			find_bytes(g, *variable);
		emit_jump(&g->as, is_read_whole(node) ? done : &found);
		emit_label(&g->as, &other);
	}
	if (!read.address)
		return;
	frame_load(g, R0, read.address);
	if (read.length)
		frame_load(g, R2, read.length);
	emit_jump(&g->as, &none);
	emit_label(&g->as, &found);
	if (!is_read_whole(node))
		copy_bytes(g, &read, place);
	emit_jump(&g->as, done);
	emit_label(&g->as, &none);
}

void gen_own_read(struct generator *g, const struct node *node, uint32_t place, struct label *done)
{
	struct label is_null = { 0 };

	if (g->scope.body->takes_addresses)
		read_variables(g, node, place, done);
	if (is_read_whole(node)) {
		gen_note_fault(g, node);
		gen_set_unreadable(g, node->type, place);
		emit_jump(&g->as, done);
	} else if (g->scope.body->handler->timed) {
		/* There is no target, and sdtrace's memory must not pass for one's. */
		emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, &is_null);
		emit_number(&g->as, R0, OWN_ADDRESSES);
		emit_label(&g->as, &is_null);
	}
}
