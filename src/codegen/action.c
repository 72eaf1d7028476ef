/* NODE_ACTION: appends a printf, an event or the like to the hit's record. */
#include "codegen/generator.h"

#define HEADER(field) ((int32_t)offsetof(struct action_header, field))
#define MAP_ACTION(field) \
	((int32_t)(sizeof(struct action_header) + offsetof(struct map_action, field)))

/* Computes a field, and sets its bit at `unreadable` if a read fails meanwhile. */
static uint32_t gen_field(struct generator *g, const struct node *field, size_t index,
			  uint32_t unreadable)
{
	struct survey survey = { 0 };
	uint32_t faults, place;

	survey_add(&survey, field);
	if (!survey.reads_target)
		return gen_place(g, field);
	frame_load(g, R0, HIT(faults));
	faults = frame_save(g, R0);
	place = gen_place(g, field);
	frame_load(g, R0, faults);
	frame_load(g, R1, HIT(faults));
	emit_alu(&g->as, BPF_SUB, R0, R1);
	emit_alu_number(&g->as, BPF_RSH, R0, 63);
	emit_alu_number(&g->as, BPF_LSH, R0, (int64_t)index);
	frame_load(g, R1, unreadable);
	emit_alu(&g->as, BPF_OR, R0, R1);
	frame_store(g, unreadable, R0);
	return place;
}

static void point_at_record_end(struct generator *g)
{
	frame_load(g, HELD, HIT(record_end));
	gen_scratch_pointer(g, HELD);
}

static void append_header(struct generator *g, const struct action *action, uint32_t unreadable)
{
	const struct body *body = g->scope.body;
	struct assembler *as = &g->as;

	if (body->checks_record_room) {
		emit_move(as, R1, FRAME_OFFSET);
		emit_number(as, R2, action_size(action));
		emit_call(as, "record_make_room");
	}
	point_at_record_end(g);
	emit_store_number(as, 4, HELD, HEADER(action), (int32_t)action->index);
	if (body->handler->timed) {
		emit_number(as, R0, NO_BINDING);
	} else {
		frame_load(g, R0, HIT(first_binding));
		emit_alu_number(as, BPF_ADD, R0, body->position);
	}
	emit_store(as, 4, HELD, HEADER(binding), R0);
	gen_copy(g, HELD, HEADER(unreadable), FRAME, unreadable, 8);
}

/* `written` bytes lie past the record's end already. */
static void append_blob(struct generator *g, const struct type *type, uint32_t place,
			uint32_t written)
{
	frame_load(g, HELD, HIT(record_end));
	emit_alu_number(&g->as, BPF_ADD, HELD, written);
	emit_move(&g->as, R1, HELD);
	frame_offset(g, R2, place);
	emit_number(&g->as, R3, type->size);
	emit_call(&g->as, "blob_copy");
	emit_alu(&g->as, BPF_ADD, HELD, R0);
	frame_store(g, HIT(record_end), HELD);
	gen_scratch_pointer(g, HELD);
}

static void append_map_action(struct generator *g, const struct action *action)
{
	struct assembler *as = &g->as;

	emit_number(as, R0, EPOCH_NOW);
	if (action->map->is_reset) {
		gen_state_address(g, R1, gen_map_layout(g, action->map)->state_word);
		emit_number(as, R0, action->kind != ACTION_PRINT_MAP);
		emit_atomic(as, BPF_ADD | BPF_FETCH, R1, 0, R0);
	}
	emit_store(as, 8, HELD, MAP_ACTION(epoch), R0);
	emit_store_number(as, 4, HELD, MAP_ACTION(dropped_word),
			  (int32_t)g->plan->layout->dropped_words.items[action->index]);
	frame_load(g, R0, HIT(last_map_action));
	emit_store(as, 4, HELD, MAP_ACTION(earlier), R0);
	frame_load(g, R0, HIT(record_end));
	emit_alu_number(as, BPF_ADD, R0, sizeof(struct action_header));
	frame_store(g, HIT(last_map_action), R0);
	frame_add(g, HIT(record_end), (int32_t)action_size(action));
}

/* The fields are computed first, since a field may hold an action of its own. */
void gen_action(struct generator *g, const struct node *node)
{
	const struct action *action = node->action;
	uint32_t places[MAX_ACTION_FIELDS], unreadable = frame_take(g, 8);
	uint32_t written = sizeof(struct action_header);
	size_t count = action->field_count;

	frame_store_number(g, unreadable, 0);
	for (size_t i = 0; i < count; i++)
		places[i] = gen_field(g, node->children[i], i, unreadable);
	append_header(g, action, unreadable);
	if (action_is_on_map(action))
		return append_map_action(g, action);
	for (size_t i = 0; i < count; i++) {
		const struct type *type = action->fields[i];

		if (type_is_blob(type)) {
			append_blob(g, type, places[i], written);
			written = 0;
		} else {
			gen_copy(g, HELD, written, FRAME, places[i], type_storage(type));
			written += type_storage(type);
		}
	}
	frame_add(g, HIT(record_end), (int32_t)written);
	if (action->kind == ACTION_EMIT)
		frame_add(g, HIT(events), 1);
}
