/* NODE_CONVERT: changes of a value's representation. */
#include "codegen/generator.h"

enum number_form number_form(const struct type *type)
{
	if (type->kind == TYPE_FLOAT)
		return type->size == 4 ? NUMBER_FLOAT32 : NUMBER_FLOAT64;
	return type->is_signed ? NUMBER_SIGNED : NUMBER_UNSIGNED;
}

/* Without a branch: the top bit of x | -x is set unless x is 0. */
static void make_bool(struct generator *g)
{
	emit_number(&g->as, R1, 0);
	emit_alu(&g->as, BPF_SUB, R1, R0);
	emit_alu(&g->as, BPF_OR, R0, R1);
	emit_alu_number(&g->as, BPF_RSH, R0, 63);
}

static void convert_scalar(struct generator *g, const struct type *from, const struct type *to)
{
	struct assembler *as = &g->as;

	if (to->kind == TYPE_BOOL) {
		if (from->kind == TYPE_FLOAT) /* -0 is false too */
			emit_alu_number(as, BPF_LSH, R0, 65 - from->size * 8);
		return make_bool(g);
	}
	if (from->kind == TYPE_FLOAT || to->kind == TYPE_FLOAT) {
		emit_move(as, R1, R0);
		emit_number(as, R2, number_form(from));
		emit_number(as, R3, number_form(to));
		emit_call(as, "float_convert");
	}
	gen_extend(g, R0, to);
}

static void load_as_scalar(struct generator *g, const struct type *from, uint32_t source,
			   const struct type *to)
{
	if (type_is_blob(from)) {
		emit_load(&g->as, 4, R0, FRAME, (int32_t)source);
		return make_bool(g);
	}
	frame_load(g, R0, source);
	if (type_is_scalar(from))
		convert_scalar(g, from, to);
	else
		emit_extend(&g->as, R0, from->size, to->is_signed);
}

static void bytes_to_blob(struct generator *g, const struct type *from, uint32_t source,
			  const struct type *to, uint32_t place)
{
	uint32_t size = type_is_scalar(from) ? 4 : from->size;
	uint32_t length = size < to->size ? size : to->size;

	frame_store_number(g, place, length | (length < size ? (uint64_t)BLOB_CUT << 32 : 0));
	gen_copy(g, FRAME, place + sizeof(struct blob), FRAME, source, ROUND_UP(length, 8));
	if (to->kind == TYPE_STRING) {
		frame_offset(g, R1, place);
		emit_call(&g->as, "blob_end_at_nul");
	}
}

static void blob_to_array(struct generator *g, uint32_t source, const struct type *to,
			  uint32_t place)
{
	uint32_t padded = frame_take(g, sizeof(struct blob) + type_storage(to));

	frame_offset(g, R1, padded);
	frame_offset(g, R2, source + sizeof(struct blob));
	emit_load(&g->as, 4, R3, FRAME, (int32_t)source);
	emit_number(&g->as, R4, to->size);
	emit_move(&g->as, R5, R4);
	emit_call(&g->as, "blob_of_bytes");
	gen_c_value(g, to, FRAME, padded + sizeof(struct blob), place);
}

static void convert_place(struct generator *g, const struct type *from, uint32_t source,
			  const struct type *to, uint32_t place)
{
	if (type_is_scalar(to)) {
		load_as_scalar(g, from, source, to);
		frame_store(g, place, R0);
	} else if (type_is_tuple(to)) {
		for (size_t i = 0; i < to->member_count; i++)
			convert_place(g, from->members[i].type, source + from->members[i].offset,
				      to->members[i].type, place + to->members[i].offset);
	} else if (type_is_blob(to) && !type_is_blob(from)) {
		bytes_to_blob(g, from, source, to, place);
	} else if (type_is_blob(from) && !type_is_blob(to)) {
		blob_to_array(g, source, to, place);
	} else if (type_is_scalar(from)) {
		frame_load(g, R0, source);
		emit_extend(&g->as, R0, to->size, false);
		frame_store(g, place, R0);
	} else {
		frame_copy(g, place, source, to);
	}
}

void gen_convert(struct generator *g, const struct node *node, uint32_t place)
{
	const struct node *value = node->children[0];
	const struct type *from = value->type, *to = node->type;

	if (type_is_scalar(from) && type_is_scalar(to)) {
		gen_scalar(g, value);
		convert_scalar(g, from, to);
	} else if (type_is_scalar(to)) {
		load_as_scalar(g, from, gen_place(g, value), to);
	} else if (type_is_blob(from) && type_is_blob(to) && from->size <= to->size) {
		gen_node(g, value, place);
	} else {
		convert_place(g, from, gen_place(g, value), to, place);
	}
}
