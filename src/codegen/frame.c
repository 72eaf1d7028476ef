/* Places in the hit's frame, and moving values between them. */
#include "codegen/generator.h"
#include "script/script.h"

/* Beyond this a helper call is shorter than loads and stores. */
#define LARGEST_INLINE_COPY 64

bool gen_takes_shortcut(struct generator *g)
{
	if (!g->shortcuts)
		return false;
	g->shortcuts--;
	return true;
}

void gen_call_inline(struct generator *g, const char *routine)
{
	if (gen_takes_shortcut(g))
		emit_inline(&g->as, routine);
	else
		emit_call(&g->as, routine);
}

void gen_refuse(struct generator *g, struct span span, const char *message)
{
	if (!g->status)
		g->status = span_error(span, g->err, "%s", message);
}

uint32_t gen_failure_word(struct generator *g, const struct node *node, enum failure_kind kind)
{
	struct failure failure = { .span = node->span, .kind = kind };

	if (kind == FAILURE_MAP_FULL)
		failure.map = node->map;
	return layout_failure(g->plan->layout, failure);
}

void gen_count_failure(struct generator *g, const struct node *node, enum failure_kind kind)
{
	gen_state_address(g, R1, gen_failure_word(g, node, kind));
	emit_number(&g->as, R2, 1);
	emit_atomic(&g->as, BPF_ADD, R1, 0, R2);
}

void gen_note_fault(struct generator *g, const struct node *node)
{
	emit_move(&g->as, R1, FRAME_OFFSET);
	emit_number(&g->as, R2, gen_failure_word(g, node, FAILURE_READ));
	emit_call(&g->as, "note_fault");
}

uint32_t frame_take(struct generator *g, uint32_t size)
{
	uint32_t place = g->scope.free_place;

	/* Stops short of overflow; the plan refuses a frame of this size. */
	if (place < INT32_MAX / 2 && size < INT32_MAX / 2)
		g->scope.free_place += size;
	if (g->scope.free_place > g->area->frame_size)
		g->area->frame_size = g->scope.free_place;
	return place;
}

void gen_scratch_pointer(struct generator *g, enum reg reg)
{
	emit_symbol(&g->as, R5, "scratch_mask", 0);
	emit_alu(&g->as, BPF_AND, R5, reg);
	emit_symbol(&g->as, reg, "scratch", 0);
	emit_alu(&g->as, BPF_ADD, reg, R5);
}

void frame_enter(struct generator *g)
{
	emit_move(&g->as, FRAME, FRAME_OFFSET);
	gen_scratch_pointer(g, FRAME);
}

void frame_load(struct generator *g, enum reg to, uint32_t place)
{
	emit_load(&g->as, 8, to, FRAME, (int32_t)place);
}

void frame_store(struct generator *g, uint32_t place, enum reg from)
{
	emit_store(&g->as, 8, FRAME, (int32_t)place, from);
}

void frame_store_number(struct generator *g, uint32_t place, uint64_t number)
{
	if ((int64_t)number == (int32_t)number) {
		emit_store_number(&g->as, 8, FRAME, (int32_t)place, (int32_t)number);
		return;
	}
	emit_number(&g->as, R4, number);
	frame_store(g, place, R4);
}

void frame_add(struct generator *g, uint32_t place, int32_t number)
{
	frame_load(g, R4, place);
	emit_alu_number(&g->as, BPF_ADD, R4, number);
	frame_store(g, place, R4);
}

uint32_t frame_save(struct generator *g, enum reg from)
{
	uint32_t place = frame_take(g, 8);

	frame_store(g, place, from);
	return place;
}

void frame_offset(struct generator *g, enum reg to, uint32_t place)
{
	emit_move(&g->as, to, FRAME_OFFSET);
	emit_alu_number(&g->as, BPF_ADD, to, place);
}

void frame_address(struct generator *g, enum reg to, uint32_t place)
{
	emit_move(&g->as, to, FRAME);
	emit_alu_number(&g->as, BPF_ADD, to, place);
}

void gen_copy(struct generator *g, enum reg to, uint32_t to_offset, enum reg from,
	      uint32_t from_offset, uint32_t size)
{
	struct assembler *as = &g->as;

	if (size <= LARGEST_INLINE_COPY && size % 8 == 0) {
		for (uint32_t at = 0; at < size; at += 8) {
			emit_load(as, 8, R1, from, (int32_t)(from_offset + at));
			emit_store(as, 8, to, (int32_t)(to_offset + at), R1);
		}
		return;
	}
	emit_move(as, R1, to);
	emit_alu_number(as, BPF_ADD, R1, to_offset);
	emit_number(as, R2, size);
	emit_move(as, R3, from);
	emit_alu_number(as, BPF_ADD, R3, from_offset);
	emit_helper(as, BPF_FUNC_probe_read_kernel);
}

void frame_zero(struct generator *g, uint32_t place, const struct type *type)
{
	if (type_is_tuple(type)) {
		for (size_t i = 0; i < type->member_count; i++)
			frame_zero(g, place + type->members[i].offset, type->members[i].type);
	} else if (type_is_scalar(type) || type_is_blob(type)) {
		frame_store_number(g, place, 0);
	} else {
		emit_symbol(&g->as, R0, "zeroes", 0);
		gen_copy(g, FRAME, place, R0, 0, type_storage(type));
	}
}

/* A blob costs its length, and is cut to the type's capacity. */
void frame_copy(struct generator *g, uint32_t to, uint32_t from, const struct type *type)
{
	if (to == from)
		return;
	if (!type_is_blob(type)) {
		gen_copy(g, FRAME, to, FRAME, from, type_storage(type));
		return;
	}
	frame_offset(g, R1, to);
	frame_offset(g, R2, from);
	emit_number(&g->as, R3, type->size);
	emit_call(&g->as, "blob_copy");
}
