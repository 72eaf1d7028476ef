/* NODE_ACTION: appends a printf, an event or the like to the hit's record. */
#include "codegen/generator.h"

/* A field that was computed before its action began, and the reads that failed meanwhile. */
struct early_field {
	uint32_t place, faults;
};

static void call_on_hit(struct generator *g, const char *routine)
{
	emit_move(&g->as, R1, FRAME_OFFSET);
	emit_call(&g->as, routine);
}

static struct early_field compute_early(struct generator *g, const struct node *field)
{
	struct early_field early;

	early.faults = gen_watch_faults(g);
	early.place = frame_take(g, type_storage(field->type));
	gen_value(g, field, early.place);
	gen_new_faults(g, early.faults);
	frame_store(g, early.faults, R4);
	return early;
}

static void add_stored(struct generator *g, const struct type *type, uint32_t place)
{
	emit_number(&g->as, R2, place);
	emit_number(&g->as, R3, type_is_blob(type) ? type->size : type_storage(type));
	call_on_hit(g, type_is_blob(type) ? "action_add_blob" : "action_add_bytes");
}

static void add_early(struct generator *g, const struct type *type, struct early_field early)
{
	gen_new_faults(g, early.faults);
	frame_store(g, HIT(faults_before_field), R4);
	add_stored(g, type, early.place);
}

static void add_field(struct generator *g, const struct node *field)
{
	uint32_t free_place = g->scope.free_place;

	if (type_is_scalar(field->type)) {
		gen_scalar(g, field);
		emit_move(&g->as, R2, R0);
		call_on_hit(g, "action_add_scalar");
	} else if (builtin_can_write_field(field)) {
		gen_node(g, field, PLACE_OF_FIELD);
		call_on_hit(g, "action_keep_blob");
	} else {
		add_stored(g, field->type, gen_place(g, field));
	}
	g->scope.free_place = free_place;
}

static void add_map(struct generator *g, const struct action *action)
{
	bool has_epoch = action->map->is_reset;

	emit_number(&g->as, R2, has_epoch ? gen_map_layout(g, action->map)->state_word : 0);
	emit_number(&g->as, R3, action->kind != ACTION_PRINT_MAP);
	emit_number(&g->as, R4, g->plan->layout->dropped_words.items[action->index]);
	call_on_hit(g, "action_add_map");
}

void gen_action(struct generator *g, const struct node *node)
{
	const struct action *action = node->action;
	struct early_field early[MAX_ACTION_FIELDS];
	struct survey fields = { 0 };

	/* Actions are built in place, so one inside a field has to come first. */
	for (size_t i = 0; i < action->field_count; i++)
		survey_add(&fields, node->children[i]);
	for (size_t i = 0; fields.record_bytes && i < action->field_count; i++)
		early[i] = compute_early(g, node->children[i]);

	emit_number(&g->as, R2, action->index);
	emit_number(&g->as, R3, g->scope.body->position);
	emit_number(&g->as, R4, action_size(action));
	call_on_hit(g, "action_begin");
	if (action_is_on_map(action))
		add_map(g, action);
	for (size_t i = 0; i < action->field_count; i++) {
		if (fields.record_bytes)
			add_early(g, action->fields[i], early[i]);
		else
			add_field(g, node->children[i]);
	}
	gen_copy(g, FRAME, HIT(record_end), FRAME, HIT(field_end), 8);
	if (action->kind == ACTION_EMIT)
		frame_add(g, HIT(events), 1);
}
