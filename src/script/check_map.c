/* Maps: their kinds, keys and values, and reads and writes of entries. */
#include "script/buckets.h"
#include "script/builtins.h"

#define MAX_MAPS 4096 /* the kernel sets memory aside for each one that has keys */

static const char *const kind_names[] = {
	[MAP_PLAIN] = "plain values", [MAP_COUNT] = "count()", [MAP_SUM] = "sum()",
	[MAP_AVG] = "avg()",	      [MAP_MIN] = "min()",     [MAP_MAX] = "max()",
	[MAP_STATS] = "stats()",      [MAP_HIST] = "hist()",   [MAP_LHIST] = "lhist()",
	[MAP_TSERIES] = "tseries()",
};

static struct map_state *find_map(struct checker *checker, const struct syntax_node *syntax)
{
	struct script_front *front = checker->front;
	const char *name = syntax->name;
	struct map_state *state;

	for (const struct macro_frame *frame = checker->frame; frame; frame = frame->caller) {
		const struct syntax_node *argument = macro_argument(frame, name);

		if (!argument)
			return check_fail(
				checker, syntax->span,
				"a macro sees only the maps passed to it; make %s a parameter",
				name);
		name = argument->name;
	}
	state = table_get_name(&front->maps, name);
	if (!state && front->maps.entries.count == MAX_MAPS)
		return check_fail(checker, syntax->span,
				  "there are more than %d maps; merge some, and tell their entries "
				  "apart by a key",
				  MAX_MAPS);
	if (!state) {
		state = arena_new(&front->arena, struct map_state);
		state->map.name = name;
		state->map.max_entries = front->config.max_map_keys;
		table_set_name(&front->maps, name, state);
	}
	state->is_needed |= checker_is_real(checker);
	return state;
}

static struct map_state *map_to_assign(struct checker *checker, const struct syntax_node *syntax)
{
	struct map_state *state = find_map(checker, syntax);

	if (state && !state->is_assigned) {
		state->is_assigned = true;
		checker->has_changed |= state->missed_in_pass == checker->pass;
	}
	return state;
}

struct map_state *map_use(struct checker *checker, const struct syntax_node *syntax)
{
	struct map_state *state = find_map(checker, syntax);
	struct suggestion suggestion = { .wanted = syntax->name };

	if (!state || state->is_assigned || checker_is_internal(checker))
		return state;
	state->missed_in_pass = checker->pass;
	if (!checker->guesses)
		return check_postpone(checker);
	if (checker->failed)
		return NULL;
	table_for_each(entry, &checker->front->maps) {
		if (((const struct map_state *)entry->value)->is_assigned)
			suggestion_offer(&suggestion, entry->key);
	}
	return check_fail(checker, syntax->span, "nothing is ever assigned to %s%s",
			  state->map.name, suggestion_text(&suggestion, checker->arena));
}

struct map_state *map_use_shaped(struct checker *checker, const struct syntax_node *syntax)
{
	struct map_state *state = map_use(checker, syntax);

	if (!state || state->has_shape || checker->guesses)
		return state;
	slot_read(checker, &state->value);
	return check_postpone(checker);
}

struct map_state *map_use_whole(struct checker *checker, const struct syntax_node *syntax)
{
	if (syntax->kind != SYNTAX_MAP || syntax->child_count)
		return check_fail(checker, syntax->span, "expected a @map, without a key");
	return map_use(checker, syntax);
}

struct map_state *map_name_whole(struct checker *checker, const struct syntax_node *syntax)
{
	bool was_dead = checker->is_dead;
	struct map_state *state;

	checker->is_dead = true;
	state = map_use_whole(checker, syntax);
	checker->is_dead = was_dead;
	if (state)
		state->is_named |= checker_is_real(checker);
	return state;
}

bool map_agree_on_keys(struct checker *checker, struct map_state *state, bool is_keyed)
{
	if (state->has_shape && state->is_keyed != is_keyed)
		return check_fail(checker, checker->span, "%s is used %s here, but %s elsewhere",
				  state->map.name, is_keyed ? "with a key" : "without a key",
				  is_keyed ? "without one" : "with one");
	state->has_shape = true;
	state->is_keyed = is_keyed;
	return true;
}

struct node *map_key(struct checker *checker, struct map_state *state,
		     const struct syntax_node *key)
{
	if (!map_agree_on_keys(checker, state, true))
		return NULL;
	return slot_store(checker, &state->key, check_value(checker, key),
			  arena_printf(checker->arena, "the key of %s", state->map.name));
}

/* False after a failure. *key is NULL for a map without keys. */
static bool check_entry(struct checker *checker, struct map_state *state,
			const struct syntax_node *entry, struct node **key)
{
	*key = entry->child_count ? map_key(checker, state, entry->children[0]) : NULL;
	return entry->child_count ? *key != NULL : map_agree_on_keys(checker, state, false);
}

struct node *map_node(struct checker *checker, struct node model, struct map_state *state,
		      struct node *first, struct node *key)
{
	struct node *children[2] = { first, key };
	bool has_first = model.kind == NODE_MAP_SET || model.kind == NODE_MAP_UPDATE ||
			 model.kind == NODE_MAP_SAMPLE;

	model.map = &state->map;
	return node_new(checker, model, children + !has_first, has_first + state->is_keyed);
}

static const struct type *readable_value(struct checker *checker, struct map_state *state)
{
	if (state->map.kind >= MAP_STATS)
		return check_fail(checker, checker->span,
				  "%s holds %s, which is no single value; print() it",
				  state->map.name, kind_names[state->map.kind]);
	return slot_read(checker, &state->value);
}

struct node *map_read(struct checker *checker, struct map_state *state, struct node *key)
{
	struct node model = { .kind = NODE_MAP_GET, .type = readable_value(checker, state) };

	return map_node(checker, model, state, NULL, key);
}

struct node *map_copy_entry(struct checker *checker, struct map_state *state, struct node *key)
{
	struct node model = { .kind = NODE_MAP_GET };

	model.type = type_array(checker->front, TYPE_UINT64, aggregation_size(&state->map) / 8);
	return map_node(checker, model, state, NULL, key);
}

const struct type *map_entry_type(struct checker *checker, struct map_state *state)
{
	struct member members[2] = { 0 };
	const struct type *type;

	if (!map_agree_on_keys(checker, state, true))
		return NULL;
	members[0].type = slot_read(checker, &state->key);
	members[1].type = readable_value(checker, state);
	if (!members[0].type || !members[1].type)
		return NULL;
	type = type_tuple(checker->front, members, 2);
	return type ? type : check_fail(checker, checker->span, "this map's entries are too large");
}

struct node *check_map_read(struct checker *checker, const struct syntax_node *syntax)
{
	struct map_state *state = map_use(checker, syntax);
	struct node *key;

	return state && check_entry(checker, state, syntax, &key) ? map_read(checker, state, key)
								  : NULL;
}

static bool agree_on_kind(struct checker *checker, struct map_state *state, const struct map *shape)
{
	struct map *map = &state->map;

	if (!state->has_kind) {
		state->has_kind = true;
		map->kind = shape->kind;
		map->hist_bits = shape->hist_bits;
		map->low = shape->low;
		map->high = shape->high;
		map->step = shape->step;
		map->series = shape->series;
	}
	if (map->kind != shape->kind)
		return check_fail(checker, checker->span,
				  "%s holds %s elsewhere, so it cannot hold %s", map->name,
				  kind_names[map->kind], kind_names[shape->kind]);
	if (map->hist_bits != shape->hist_bits || map->low != shape->low ||
	    map->high != shape->high || map->step != shape->step)
		return check_fail(checker, checker->span, "%s has other buckets elsewhere",
				  map->name);
	if (map->series.interval_ns != shape->series.interval_ns ||
	    map->series.length != shape->series.length || map->series.kind != shape->series.kind)
		return check_fail(checker, checker->span,
				  "%s has other intervals, or another function, elsewhere",
				  map->name);
	return true;
}

static struct node *store_value(struct checker *checker, struct map_state *state,
				const struct map *shape, struct node *value)
{
	if (!value || !agree_on_kind(checker, state, shape))
		return NULL;
	return slot_store(checker, &state->value, value, state->map.name);
}

struct node *check_map_assignment(struct checker *checker, const struct syntax_node *syntax)
{
	const struct syntax_node *entry = syntax->children[0], *source = syntax->children[1];
	struct builtin_call call = { NULL, source, source->children, source->child_count };
	struct map_state *state = map_to_assign(checker, entry);
	struct node model = { .kind = NODE_MAP_SET, .type = &type_void }, *value, *key;
	struct map shape = { .kind = MAP_PLAIN };

	if (!state)
		return NULL;
	if (source->kind == SYNTAX_CALL &&
	    !table_get_name(&checker->job->unit->macros, source->name))
		call.entry = builtin_find(checker, source->name);
	if (call.entry && call.entry->check == builtin_aggregate) {
		model.kind = NODE_MAP_SAMPLE;
		value = check_sample(checker, &call, &shape);
	} else {
		value = check_value(checker, source);
	}
	value = store_value(checker, state, &shape, value);
	return check_entry(checker, state, entry, &key)
		       ? map_node(checker, model, state, value, key)
		       : NULL;
}

/* A pointer is read, moved and written back; only integers are updated atomically. */
static struct node *update_by_rewriting(struct checker *checker, const struct syntax_node *syntax,
					struct map_state *state, struct node *operand,
					struct node *key)
{
	struct node model = { .kind = NODE_MAP_SET, .type = &type_void };
	struct node *hold_key = key ? node_hold(checker, &key) : node_nothing(checker);
	struct node *old = map_read(checker, state, key), *hold_old = node_hold(checker, &old);
	struct node *new = slot_store(checker, &state->value,
				      apply_operator(checker, syntax->operation, old, operand),
				      state->map.name);
	struct node *hold_new = node_hold(checker, &new);

	return node_sequence(checker, CHILDREN(hold_key, hold_old, hold_new,
					       map_node(checker, model, state, new, key),
					       syntax->number ? old : new));
}

struct node *check_map_update(struct checker *checker, const struct syntax_node *syntax)
{
	struct node model = { .kind = NODE_MAP_UPDATE,
			      .operation = syntax->operation,
			      .number = syntax->number };
	struct map_state *state = map_to_assign(checker, syntax->children[0]);
	struct node *operand = check_update_operand(checker, syntax), *key;
	struct map shape = { .kind = MAP_PLAIN };

	if (!state || !check_entry(checker, state, syntax->children[0], &key) ||
	    !agree_on_kind(checker, state, &shape))
		return NULL;
	if (state->value.type && !type_is_integral(state->value.type))
		return update_by_rewriting(checker, syntax, state, operand, key);

	operand = as_integer(checker, operand);
	if (operand && (operand->type->size < 8 || syntax->operation == OP_SUBTRACT))
		operand = node_convert(checker, operand, TYPE_INT64);
	/* Whatever the entries were, they are counted in 64 bits from now on. */
	if (operand && state->value.type &&
	    (state->value.type->size < 8 || syntax->operation == OP_SUBTRACT))
		slot_widen(checker, &state->value,
			   type_merge(checker->front, state->value.type, operand->type));
	operand = slot_store(checker, &state->value, operand, state->map.name);
	model.type = state->value.type;
	return map_node(checker, model, state, operand, key);
}

void check_map_declaration(struct checker *checker, const struct syntax_node *syntax)
{
	static const char *const kinds[] = { "hash", "percpuhash", "lruhash", "percpulruhash" };
	const struct syntax_node *call = syntax->children[1];
	struct map_state *state = map_to_assign(checker, syntax->children[0]);
	int64_t entries;

	if (state->declared_in_pass == checker->pass)
		check_fail(checker, syntax->span, "%s is declared twice", state->map.name);
	state->declared_in_pass = checker->pass;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (call->kind != SYNTAX_CALL || call->child_count != 1 ||
		    strcmp(call->name, kinds[i]) != 0)
			continue;
		if (check_constant_between(checker, call->children[0], 1, INT32_MAX, &entries))
			state->map.max_entries = entries;
		else if (checker->is_blind)
			check_abort(checker, "the size of %s must be a constant", state->map.name);
		state->map.evicts = strstr(kinds[i], "lru");
		return;
	}
	check_fail(checker, call->span,
		   "expected hash(N), lruhash(N), percpuhash(N) or percpulruhash(N)");
}

static bool is_known(const struct type *type)
{
	for (size_t i = 0; type && type->kind == TYPE_TUPLE && i < type->member_count; i++) {
		if (!is_known(type->members[i].type))
			return false;
	}
	return type && type != &type_guess;
}

static const struct type *freeze(struct slot *slot)
{
	slot->was_guessed = !is_known(slot->type);
	if (!slot->type || slot->type == &type_guess)
		slot->type = TYPE_INT64;
	slot->is_fixed = true;
	return slot->type;
}

void maps_publish(struct checker *checker)
{
	struct script *script = checker->script;

	table_for_each(entry, &checker->front->maps) {
		struct map_state *state = entry->value;
		bool is_typed = is_known(state->value.type) &&
				(!state->is_keyed || is_known(state->key.type));

		if (state->is_published)
			continue;
		state->map.is_pending = !is_typed && !state->is_needed;
		if (!state->is_listed && (!state->map.is_pending || state->is_named)) {
			state->is_listed = true;
			state->map.index = script->maps.count;
			vec_push(&script->maps, &state->map);
		}
		if (state->map.is_pending)
			continue;
		state->is_published = state->has_kind = state->has_shape = true;
		state->map.value = freeze(&state->value);
		state->map.key = state->is_keyed ? freeze(&state->key) : NULL;
	}
}
