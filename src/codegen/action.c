/*
 * NODE_ACTION: appends a printf, an event or the like to the hit's record.
 *
 * Fields are written where they belong as they are computed, with few calls: where returns are
 * guarded against speculation, each costs more than all the stores. An action joins the record
 * only at its end, so one that a `return` leaves is dropped.
 */
#include "codegen/generator.h"

#define HEADER(field) ((int32_t)offsetof(struct action_header, field))

/* A field that was computed before its action began, and the reads that failed meanwhile. */
struct early_field {
	uint32_t place, faults;
};

static struct early_field compute_early(struct generator *g, const struct node *field)
{
	struct early_field early = { .faults = gen_watch_faults(g) };

	early.place = frame_take(g, type_storage(field->type));
	gen_value(g, field, early.place);
	gen_new_faults(g, early.faults);
	frame_store(g, early.faults, R4);
	return early;
}

static void begin_action(struct generator *g, const struct action *action)
{
	const struct body *body = g->scope.body;
	struct assembler *as = &g->as;

	if (body->checks_record_room) {
		emit_move(as, R1, FRAME_OFFSET);
		emit_number(as, R2, action_size(action));
		emit_call(as, "record_make_room");
	}
	frame_load(g, ACTION, HIT(record_end));
	emit_move(as, R0, ACTION);
	emit_alu_number(as, BPF_ADD, R0, action_fixed_size(action));
	frame_store(g, HIT(field_end), R0);
	gen_scratch_pointer(g, ACTION);
	emit_store_number(as, 4, ACTION, HEADER(action), (int32_t)action->index);
	frame_load(g, R0, HIT(first_binding));
	emit_alu_number(as, BPF_ADD, R0, body->position);
	emit_store(as, 4, ACTION, HEADER(binding), R0);
	emit_store_number(as, 8, ACTION, HEADER(unreadable), 0);
}

/* A routine has put a blob at field_end, and returned its length. */
static void keep_blob(struct generator *g)
{
	emit_alu_number(&g->as, BPF_ADD, R0, sizeof(struct blob) + 7);
	emit_alu_number(&g->as, BPF_AND, R0, -8);
	frame_load(g, R1, HIT(field_end));
	emit_alu(&g->as, BPF_ADD, R0, R1);
	frame_store(g, HIT(field_end), R0);
}

static void add_stored(struct generator *g, const struct type *type, uint32_t place, uint32_t at)
{
	if (!type_is_blob(type))
		return gen_copy(g, ACTION, at, FRAME, place, type_storage(type));
	frame_load(g, R1, HIT(field_end));
	frame_offset(g, R2, place);
	emit_number(&g->as, R3, type->size);
	emit_call(&g->as, "blob_copy");
	keep_blob(g);
}

/* Sets the field's bit unless R4, a number of faults, is 0. */
static void mark_if_unreadable(struct generator *g, size_t index)
{
	struct assembler *as = &g->as;

	emit_alu_number(as, BPF_MUL, R4, -1);
	emit_alu_number(as, BPF_RSH, R4, 63);
	emit_alu_number(as, BPF_LSH, R4, (int64_t)index);
	emit_load(as, 8, R3, ACTION, HEADER(unreadable));
	emit_alu(as, BPF_OR, R3, R4);
	emit_store(as, 8, ACTION, HEADER(unreadable), R3);
}

static void add_field(struct generator *g, const struct node *field, size_t index, uint32_t at)
{
	uint32_t free_place = g->scope.free_place, watch;

	if (builtin_can_write_field(field)) { /* its flags say whether it was read */
		gen_node(g, field, PLACE_OF_FIELD);
		return keep_blob(g);
	}
	watch = gen_can_fail(g, field) ? gen_watch_faults(g) : 0;
	if (type_is_scalar(field->type)) {
		gen_scalar(g, field);
		emit_store(&g->as, 8, ACTION, (int32_t)at, R0);
	} else {
		add_stored(g, field->type, gen_place(g, field), at);
	}
	if (watch) {
		gen_new_faults(g, watch);
		mark_if_unreadable(g, index);
	}
	g->scope.free_place = free_place;
}

static void add_map(struct generator *g, const struct action *action)
{
	bool has_epoch = action->map->is_reset;

	emit_move(&g->as, R1, FRAME_OFFSET);
	emit_number(&g->as, R2, has_epoch ? gen_map_layout(g, action->map)->state_word : 0);
	emit_number(&g->as, R3, action->kind != ACTION_PRINT_MAP);
	emit_number(&g->as, R4, g->plan->layout->dropped_words.items[action->index]);
	emit_call(&g->as, "record_map_action");
}

void gen_action(struct generator *g, const struct node *node)
{
	const struct action *action = node->action;
	struct early_field early[MAX_ACTION_FIELDS];
	uint32_t at = sizeof(struct action_header);
	struct survey fields = { 0 };

	/* Actions are built in place, so one inside a field has to come first. */
	for (size_t i = 0; i < action->field_count; i++)
		survey_add(&fields, node->children[i]);
	for (size_t i = 0; fields.record_bytes && i < action->field_count; i++)
		early[i] = compute_early(g, node->children[i]);

	begin_action(g, action);
	if (action_is_on_map(action))
		add_map(g, action);
	for (size_t i = 0; i < action->field_count; i++) {
		const struct type *type = action->fields[i];

		if (fields.record_bytes) {
			add_stored(g, type, early[i].place, at);
			frame_load(g, R4, early[i].faults);
			mark_if_unreadable(g, i);
		} else {
			add_field(g, node->children[i], i, at);
		}
		at += type_is_blob(type) ? 0 : type_storage(type);
	}
	gen_copy(g, FRAME, HIT(record_end), FRAME, HIT(field_end), 8);
	if (action->kind == ACTION_EMIT)
		frame_add(g, HIT(events), 1);
}
