/* The dispatch over nodes, and the nodes that only name or select a value. */
#include <string.h>

#include "codegen/generator.h"

void gen_extend(struct generator *g, enum reg reg, const struct type *type)
{
	if (type->kind == TYPE_INTEGER || type->kind == TYPE_POINTER)
		emit_extend(&g->as, reg, type->size, type->is_signed);
}

static void gen_bytes(struct generator *g, const struct node *node, uint32_t place)
{
	size_t length = node->length < node->type->size ? node->length : node->type->size;

	if (type_is_blob(node->type)) {
		frame_store_number(g, place,
				   length | (length < node->length ? (uint64_t)BLOB_CUT << 32 : 0));
		place += sizeof(struct blob);
	} else if (length < node->type->size) {
		frame_zero(g, place, node->type);
	}
	for (size_t at = 0; at < length; at += 8) {
		uint64_t word = 0;

		memcpy(&word, (const char *)node->bytes + at, length - at < 8 ? length - at : 8);
		frame_store_number(g, place + at, word);
	}
}

/* An operand that could not be fetched is a failure only where it is used. */
static void gen_fetched(struct generator *g, const struct node *node)
{
	uint32_t place = g->scope.body->fetched[fetch_of(node)];
	struct label is_there = { 0 };

	if (gen_can_fail(g, node)) {
		frame_load(g, R0, place + offsetof(struct fetched, has_failed));
		emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, &is_there);
		gen_note_fault(g, node);
		emit_label(&g->as, &is_there);
	}
	frame_load(g, R0, place);
}

/* A C type's padding to 8 bytes is part of a map key. */
static void zero_padding(struct generator *g, uint32_t place, const struct type *type)
{
	if (type->size % 8)
		frame_store_number(g, place + type_storage(type) - 8, 0);
}

/* From the address in R0. */
static void read_target(struct generator *g, const struct node *node, uint32_t place)
{
	uint32_t failure = gen_failure_word(g, node, FAILURE_READ);
	struct assembler *as = &g->as;

	emit_move(as, R1, FRAME_OFFSET);
	if (type_is_scalar(node->type)) {
		emit_move(as, R2, R0);
		emit_number(as, R3, node->type->size);
		emit_number(as, R4, failure);
		gen_call_reader(g, "read_scalar");
		gen_extend(g, R0, node->type);
		return;
	}
	if (node->type->size > MAX_BLOB_CAPACITY)
		gen_refuse(g, node->span, "this reads more than 64 KiB at once; read one member");
	zero_padding(g, place, node->type);
	frame_offset(g, R2, place);
	emit_move(as, R3, R0);
	emit_number(as, R4, WITH_FAILURE(node->type->size, failure));
	gen_call_reader(g, "read_memory");
}

static void gen_load(struct generator *g, const struct node *node, uint32_t place)
{
	struct label done = { 0 };

	gen_scalar(g, node->children[0]);
	gen_own_read(g, node, place, &done);
	read_target(g, node, place);
	emit_label(&g->as, &done);
}

void gen_c_value(struct generator *g, const struct type *type, enum reg from, uint32_t offset,
		 uint32_t place)
{
	if (type_is_scalar(type)) {
		emit_load(&g->as, type->size, R0, from, (int32_t)offset);
		gen_extend(g, R0, type);
		return;
	}
	zero_padding(g, place, type);
	gen_copy(g, FRAME, place, from, offset, type->size);
}

static void gen_stored(struct generator *g, const struct type *type, uint32_t from, uint32_t place)
{
	if (type_is_scalar(type))
		frame_load(g, R0, from);
	else
		frame_copy(g, place, from, type);
}

static void gen_member(struct generator *g, const struct node *node, uint32_t place)
{
	uint32_t member = gen_place(g, node->children[0]) + node->member->offset;

	if (type_is_tuple(node->children[0]->type))
		gen_stored(g, node->type, member, place);
	else
		gen_c_value(g, node->type, FRAME, member, place);
}

static void gen_element(struct generator *g, const struct node *node, uint32_t place)
{
	const struct type *whole = node->children[0]->type;
	uint32_t start = gen_place(g, node->children[0]);
	struct label outside = { 0 }, absent = { 0 }, done = { 0 };
	struct assembler *as = &g->as;
	bool is_blob = type_is_blob(whole);

	gen_scalar(g, node->children[1]);
	emit_jump_if_number(as, BPF_JGE, R0, is_blob ? whole->size : whole->element_count,
			    &outside);
	if (is_blob) {
		emit_load(as, 4, R1, FRAME, (int32_t)start);
		emit_jump_if(as, BPF_JGE, R0, R1, &absent);
		start += sizeof(struct blob);
	} else {
		emit_alu_number(as, BPF_MUL, R0, whole->element->size);
	}
	emit_move(as, HELD, FRAME);
	emit_alu(as, BPF_ADD, HELD, R0);
	if (is_blob) {
		emit_load(as, 1, R0, HELD, (int32_t)start);
		gen_extend(g, R0, node->type);
	} else {
		gen_c_value(g, node->type, HELD, start, place);
	}
	emit_jump(as, &done);

	emit_label(as, &outside);
	gen_count_failure(g, node, FAILURE_INDEX);
	emit_label(as, &absent);
	if (!type_is_scalar(node->type))
		frame_zero(g, place, node->type);
	emit_number(as, R0, 0);
	emit_label(as, &done);
}

static void gen_assign(struct generator *g, const struct node *node)
{
	uint32_t variable = g->scope.body->variables[node->variable->index];
	const struct type *type = node->variable->type;
	uint32_t watch = g->scope.body->doubts[node->variable->index] ? gen_watch_faults(g) : 0;

	if (!node->child_count)
		frame_zero(g, variable, type);
	else if (type_is_scalar(type))
		gen_value(g, node->children[0], variable);
	else /* The value may be made from the variable, so it is finished first. */
		frame_copy(g, variable, gen_place(g, node->children[0]), type);
	if (watch)
		gen_keep_doubt(g, node->variable, watch);
}

static void dispatch(struct generator *g, const struct node *node, uint32_t place)
{
	switch (node->kind) {
	case NODE_CONSTANT:
		return emit_number(&g->as, R0, node->number);
	case NODE_BYTES:
		return gen_bytes(g, node, place);
	case NODE_VARIABLE:
		return gen_stored(g, node->type, gen_place(g, node), place);
	case NODE_ARGUMENT:
	case NODE_RETVAL:
		return gen_fetched(g, node);
	case NODE_REGISTER:
		emit_load(&g->as, 8, R0, R10, SAVED_CONTEXT);
		return emit_load(&g->as, 8, R0, R0, (int32_t)node->number);
	case NODE_TUPLE:
		for (size_t i = 0; i < node->child_count; i++)
			gen_value(g, node->children[i], place + node->type->members[i].offset);
		return;
	case NODE_CONVERT:
		return gen_convert(g, node, place);
	case NODE_UNARY:
	case NODE_BINARY:
		return gen_operator(g, node);
	case NODE_LOAD:
		return gen_load(g, node, place);
	case NODE_MEMBER:
		return gen_member(g, node, place);
	case NODE_ELEMENT:
		return gen_element(g, node, place);
	case NODE_CALL:
		return gen_builtin(g, node, place);
	case NODE_ASSIGN:
		return gen_assign(g, node);
	case NODE_BLOCK:
	case NODE_IF:
	case NODE_WHILE:
	case NODE_FOR_RANGE:
	case NODE_FOR_MAP:
	case NODE_MAP_LENGTH:
	case NODE_BREAK:
	case NODE_CONTINUE:
	case NODE_RETURN:
		return gen_control(g, node, place);
	case NODE_MAP_GET:
	case NODE_MAP_SET:
	case NODE_MAP_UPDATE:
	case NODE_MAP_SAMPLE:
	case NODE_MAP_DELETE:
	case NODE_MAP_HAS:
		return gen_map_operation(g, node, place);
	case NODE_ACTION:
		return gen_action(g, node);
	}
}

void gen_node(struct generator *g, const struct node *node, uint32_t place)
{
	uint32_t free_place = g->scope.free_place, watch = gen_watch_blobs(g, node);

	dispatch(g, node, place);
	gen_flag_blobs(g, node, place, watch);
	g->scope.free_place = free_place;
}

void gen_scalar(struct generator *g, const struct node *node)
{
	gen_node(g, node, 0);
}

void gen_value(struct generator *g, const struct node *node, uint32_t place)
{
	if (node->kind == NODE_CONSTANT)
		return frame_store_number(g, place, node->number);
	gen_node(g, node, place);
	if (type_is_scalar(node->type))
		frame_store(g, place, R0);
}

bool gen_is_in_frame(const struct generator *g, const struct node *node)
{
	if (node->kind == NODE_ARGUMENT)
		return !gen_can_fail(g, node);
	return node->kind == NODE_VARIABLE;
}

uint32_t gen_place(struct generator *g, const struct node *node)
{
	uint32_t place;

	if (node->kind == NODE_VARIABLE) {
		gen_raise_doubt(g, node->variable);
		return g->scope.body->variables[node->variable->index];
	}
	if (gen_is_in_frame(g, node))
		return g->scope.body->fetched[fetch_of(node)];
	if (node->kind == NODE_MEMBER && type_is_tuple(node->children[0]->type)) {
		place = gen_place(g, node->children[0]) + node->member->offset;
		gen_flag_blobs(g, node, place, 0);
		return place;
	}
	place = frame_take(g, type_storage(node->type));
	gen_value(g, node, place);
	return place;
}

void gen_discard(struct generator *g, const struct node *node)
{
	uint32_t free_place = g->scope.free_place;

	g->discarded = node;
	if (node->type->kind == TYPE_VOID || type_is_scalar(node->type))
		gen_scalar(g, node);
	else
		gen_place(g, node);
	g->discarded = NULL;
	g->scope.free_place = free_place;
}
