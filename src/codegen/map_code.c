/* Code that reads and updates a script's maps. layout.h says how they are stored. */
#include "codegen/generator.h"
#include "script/buckets.h"

#define AGGREGATION(field) ((int32_t)offsetof(struct aggregation, field))

/* One use of a map, once its key has been computed. */
struct access {
	const struct node *node;
	const struct map *map;
	const struct map_layout *layout;
	uint32_t key;	    /* the place of the kernel's key */
	uint32_t whole_key; /* the place of the script's */
};

const struct map_layout *gen_map_layout(const struct generator *g, const struct map *map)
{
	return &g->plan->layout->maps.items[map->index];
}

void gen_state_address(struct generator *g, enum reg to, uint32_t word)
{
	emit_symbol(&g->as, to, "state", word * 8);
}

static void digest_value(struct generator *g, uint32_t digest, const struct type *type,
			 uint32_t place, bool starts)
{
	if (type_is_tuple(type) && type_holds_blob(type)) {
		for (size_t i = 0; i < type->member_count; i++)
			digest_value(g, digest, type->members[i].type,
				     place + type->members[i].offset, starts && !i);
		return;
	}
	emit_move(&g->as, R1, FRAME_OFFSET);
	emit_number(&g->as, R2, digest);
	emit_number(&g->as, R3, place);
	emit_number(&g->as, R4, type_is_blob(type) ? 0 : type_storage(type));
	emit_number(&g->as, R5, starts);
	emit_call(&g->as, "digest_part");
}

/* `node` made the value, or is NULL. */
static void pad_blobs(struct generator *g, const struct node *node, const struct type *type,
		      uint32_t place)
{
	bool has_members = node && node->kind == NODE_TUPLE;

	for (size_t i = 0; type_is_tuple(type) && i < type->member_count; i++)
		pad_blobs(g, has_members ? node->children[i] : NULL, type->members[i].type,
			  place + type->members[i].offset);
	if (!type_is_blob(type) ||
	    (node && node->kind == NODE_CALL && node->builtin == BUILTIN_COMM))
		return;
	frame_offset(g, R1, place);
	emit_number(&g->as, R2, type_storage(type) - sizeof(struct blob));
	emit_call(&g->as, "blob_pad");
}

/* `whole_key` is where a digested key must be put, or 0 if anywhere will do. */
static struct access gen_key(struct generator *g, const struct node *node, uint32_t whole_key)
{
	const struct map *map = node->map;
	struct access access = { node, map, gen_map_layout(g, map), 0, whole_key };
	const struct node *key = map->key ? node->children[node->child_count - 1] : NULL;
	uint32_t after_epoch;

	access.key = frame_take(g, access.layout->key_size);
	after_epoch = access.key + (map->is_reset ? 8 : 0);
	if (key && access.layout->has_digest) {
		if (whole_key)
			gen_value(g, key, whole_key);
		else
			access.whole_key = gen_place(g, key);
		digest_value(g, after_epoch, map->key, access.whole_key, true);
	} else if (key) {
		gen_value(g, key, after_epoch);
		pad_blobs(g, key, map->key, after_epoch);
	}
	if (map->is_reset) {
		gen_state_address(g, R0, access.layout->state_word);
		gen_copy(g, FRAME, access.key, R0, 0, 8);
	}
	return access;
}

static void pass_map_and_key(struct generator *g, const struct access *access)
{
	emit_symbol(&g->as, R1, access->layout->name, 0);
	frame_address(g, R2, access->key);
}

static void gen_lookup(struct generator *g, const struct access *access)
{
	pass_map_and_key(g, access);
	if (!g->inline_lookups)
		return emit_call(&g->as, "map_find");
	g->inline_lookups--;
	emit_helper(&g->as, BPF_FUNC_map_lookup_elem);
}

/* Leaves the entry in HELD. */
static void find_entry(struct generator *g, const struct access *access, struct label *missing)
{
	struct assembler *as = &g->as;

	if (access->layout->name) {
		gen_lookup(g, access);
		emit_jump_if_number(as, BPF_JEQ, R0, 0, missing);
		return emit_move(as, HELD, R0);
	}
	gen_state_address(g, HELD, access->layout->state_word);
	emit_load(as, 8, R0, HELD, (int32_t)access->layout->present_offset);
	emit_jump_if_number(as, BPF_JEQ, R0, 0, missing);
}

static void mark_present(struct generator *g, const struct access *access)
{
	emit_store_number(&g->as, 8, HELD, (int32_t)access->layout->present_offset, 1);
}

/* The routine counts a full map itself. */
static void gen_insert(struct generator *g, const struct access *access, const char *routine,
		       struct label *full)
{
	pass_map_and_key(g, access);
	emit_number(&g->as, R3, gen_failure_word(g, access->node, FAILURE_MAP_FULL));
	emit_call(&g->as, routine);
	emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, full);
}

static void keep_whole_key(struct generator *g, const struct access *access)
{
	emit_move(&g->as, HELD, R0);
	if (access->layout->long_keys)
		gen_keep_short_key(g, access->map, access->key, access->whole_key);
	else
		gen_copy(g, HELD, access->layout->key_offset, FRAME, access->whole_key,
			 type_storage(access->map->key));
	/* An exchange, so that whoever sees the word also sees the key. */
	emit_number(&g->as, R1, 1);
	emit_atomic(&g->as, BPF_XCHG, HELD, (int32_t)access->layout->present_offset, R1);
	emit_move(&g->as, R0, HELD);
}

/* Leaves the entry in R0, here or at `found`. */
static void find_or_add_in_hash(struct generator *g, const struct access *access, bool uses_lanes,
				struct label *found, struct label *full)
{
	struct label is_new = { 0 };

	if (!g->inline_lookups && !access->layout->has_digest && !uses_lanes)
		return gen_insert(g, access, "map_find_or_insert", full);
	gen_lookup(g, access);
	emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, &is_new);
	if (uses_lanes)
		gen_lane_offer(g, access->layout, access->key);
	emit_jump(&g->as, found);
	emit_label(&g->as, &is_new);
	gen_insert(g, access, "map_insert", full);
	if (access->layout->has_digest)
		keep_whole_key(g, access);
}

/* Like find_entry(), and adds a zeroed entry if there is none. */
static void find_or_add_entry(struct generator *g, const struct access *access, struct label *full)
{
	const struct map_layout *layout = access->layout;
	bool uses_lanes = layout->lanes.first_word && gen_takes_shortcut(g);
	struct label found = { 0 };

	if (uses_lanes)
		gen_lane_find(g, layout, access->key, &found);
	if (layout->name)
		find_or_add_in_hash(g, access, uses_lanes, &found, full);
	else
		gen_state_address(g, R0, layout->state_word);
	emit_label(&g->as, &found);
	emit_move(&g->as, HELD, R0);
	if (!layout->name && access->map->kind == MAP_PLAIN)
		mark_present(g, access);
}

/* A blob shows that it could not be read. Anything else would pass for 0, so it is not stored. */
static bool can_hide_failure(const struct generator *g, const struct node *node)
{
	if (node->kind != NODE_TUPLE)
		return !type_is_blob(node->type) && gen_can_doubt(g, node);
	for (size_t i = 0; i < node->child_count; i++)
		if (can_hide_failure(g, node->children[i]))
			return true;
	return false;
}

/* Computes the first child into `place`, and then the key. */
static struct access begin_update(struct generator *g, const struct node *node, uint32_t place,
				  uint32_t whole_key, struct label *skipped)
{
	bool is_watched = false;
	struct access access;
	uint32_t watch = 0;

	for (size_t i = 0; i < node->child_count; i++)
		is_watched |= can_hide_failure(g, node->children[i]);
	if (is_watched)
		watch = gen_watch_faults(g);
	if (node->map->kind != MAP_COUNT)
		gen_value(g, node->children[0], place);
	access = gen_key(g, node, whole_key);
	gen_jump_if_doubted(g, watch, skipped);
	return access;
}

/* An update that was skipped has the value 0. */
static void finish_with_value(struct generator *g, struct label *skipped)
{
	struct label done = { 0 };

	emit_jump(&g->as, &done);
	emit_label(&g->as, skipped);
	emit_number(&g->as, R0, 0);
	emit_label(&g->as, &done);
}

/* Between a sample and its form in `least` or `most`, in either direction. */
static void flip_extreme(struct generator *g, enum reg reg, const struct map *map, bool is_least)
{
	emit_alu_number(&g->as, BPF_XOR, reg,
			(int64_t)order_key(is_least ? UINT64_MAX : 0, map->value->is_signed));
}

void gen_map_value(struct generator *g, const struct map *map, enum reg entry, uint32_t place)
{
	struct assembler *as = &g->as;
	struct label done = { 0 };

	if (map->kind == MAP_PLAIN && !type_is_scalar(map->value))
		return gen_copy(g, FRAME, place, entry, 0, type_storage(map->value));
	if (map->kind >= MAP_STATS)
		return gen_copy(g, FRAME, place, entry, 0, aggregation_size(map));
	emit_load(as, 8, R0, entry, map->kind == MAP_SUM ? AGGREGATION(total) : 0);
	if (map->kind == MAP_PLAIN)
		return gen_extend(g, R0, map->value);
	if (map->kind == MAP_COUNT || map->kind == MAP_SUM)
		return;

	/* R0 has the count, and without samples the value is 0 as well. */
	emit_jump_if_number(as, BPF_JEQ, R0, 0, &done);
	if (map->kind == MAP_MIN || map->kind == MAP_MAX) {
		emit_load(as, 8, R0, entry,
			  map->kind == MAP_MIN ? AGGREGATION(least) : AGGREGATION(most));
		flip_extreme(g, R0, map, map->kind == MAP_MIN);
	} else {
		emit_load(as, 8, R1, entry, AGGREGATION(total));
		emit_move(as, R2, R0);
		emit_number(as, R3, ARITHMETIC(BPF_DIV, 8, map->value->is_signed));
		emit_call(as, "arithmetic");
	}
	emit_label(as, &done);
}

/* For a node that has nothing but its key. One that could not be read is no entry's. */
static struct access gen_known_key(struct generator *g, const struct node *node,
				   struct label *unknown)
{
	bool is_watched = node->child_count && can_hide_failure(g, node->children[0]);
	uint32_t watch = is_watched ? gen_watch_faults(g) : 0;
	struct access access = gen_key(g, node, 0);

	gen_jump_if_doubted(g, watch, unknown);
	return access;
}

static void gen_get(struct generator *g, const struct node *node, uint32_t place)
{
	struct label missing = { 0 }, done = { 0 };
	struct access access = gen_known_key(g, node, &missing);

	find_entry(g, &access, &missing);
	if (node->kind == NODE_MAP_GET) {
		gen_map_value(g, node->map, HELD, place);
	} else {
		if (node->kind == NODE_MAP_DELETE) {
			emit_symbol(&g->as, R0, "zeroes", 0);
			gen_copy(g, HELD, 0, R0, 0, access.layout->value_size);
		}
		emit_number(&g->as, R0, 1);
	}
	emit_jump(&g->as, &done);
	emit_label(&g->as, &missing);
	if (node->kind == NODE_MAP_GET && !type_is_scalar(node->type))
		frame_zero(g, place, node->type);
	emit_number(&g->as, R0, 0);
	emit_label(&g->as, &done);
}

static void gen_delete(struct generator *g, const struct node *node)
{
	struct label skipped = { 0 };
	struct access access = gen_known_key(g, node, &skipped);

	pass_map_and_key(g, &access);
	emit_helper(&g->as, BPF_FUNC_map_delete_elem);
	/* 0 or a negative int, which older kernels do not extend. */
	emit_alu_number(&g->as, BPF_RSH, R0, 31);
	emit_alu_number(&g->as, BPF_AND, R0, 1);
	emit_alu_number(&g->as, BPF_XOR, R0, 1);
	if (skipped.last_jump)
		finish_with_value(g, &skipped);
}

static void gen_set(struct generator *g, const struct node *node)
{
	const struct map_layout *layout = gen_map_layout(g, node->map);
	uint32_t value = frame_take(g, layout->value_size);
	struct label skipped = { 0 };
	struct access access;

	access = begin_update(g, node, value, value + layout->key_offset, &skipped);
	if (!layout->name || layout->has_digest)
		frame_store_number(g, value + layout->present_offset, 1);
	if (!layout->name) {
		gen_state_address(g, R0, layout->state_word);
		gen_copy(g, R0, 0, FRAME, value, layout->value_size);
		return emit_label(&g->as, &skipped);
	}
	pass_map_and_key(g, &access);
	frame_address(g, R3, value);
	emit_number(&g->as, R4, BPF_ANY);
	emit_helper(&g->as, BPF_FUNC_map_update_elem);
	emit_extend(&g->as, R0, 4, false);
	emit_jump_if_number(&g->as, BPF_JEQ, R0, 0, &skipped);
	gen_count_failure(g, node, FAILURE_MAP_FULL);
	emit_label(&g->as, &skipped);
}

static void gen_update(struct generator *g, const struct node *node)
{
	int code = alu_operation(node->operation);
	bool is_statement = g->discarded == node;
	uint32_t operand = frame_take(g, 8);
	struct assembler *as = &g->as;
	struct label skipped = { 0 };
	struct access access;

	access = begin_update(g, node, operand, 0, &skipped);
	find_or_add_entry(g, &access, &skipped);
	frame_load(g, R2, operand);
	if (code == BPF_ADD && is_statement) {
		emit_atomic(as, BPF_ADD, HELD, 0, R2);
		return emit_label(as, &skipped);
	}
	if (code == BPF_ADD || code == BPF_SUB || code == BPF_AND || code == BPF_OR ||
	    code == BPF_XOR) {
		emit_move(as, R1, R2);
		if (code == BPF_SUB)
			emit_alu_number(as, BPF_MUL, R1, -1);
		emit_atomic(as, (code == BPF_SUB ? BPF_ADD : code) | BPF_FETCH, HELD, 0, R1);
		emit_move(as, R0, R1);
		if (!node->number)
			emit_alu(as, code, R0, R2);
	} else {
		uint64_t how = gen_arithmetic_code(g, node);

		emit_move(as, R1, HELD);
		emit_number(as, R3, how);
		emit_call(as, "map_apply");
		if (!node->number) {
			/* Again for the value, with a failure counted in the unused word 0. */
			emit_move(as, R1, R0);
			frame_load(g, R2, operand);
			emit_number(as, R3, (uint32_t)how);
			emit_call(as, "arithmetic");
		}
	}
	gen_extend(g, R0, node->map->value);
	finish_with_value(g, &skipped);
}

static void count_in_bucket(struct generator *g, const struct map *map, uint32_t sample)
{
	uint32_t last = map_bucket_count(map) - 1;
	struct assembler *as = &g->as;
	struct label is_within = { 0 };

	frame_load(g, R1, sample);
	emit_number(as, R2, map->value->is_signed);
	if (map->kind == MAP_HIST) {
		emit_number(as, R3, map->hist_bits);
		gen_call_inline(g, "bucket_of_hist");
	} else {
		emit_number(as, R3, map->low);
		emit_number(as, R4, map->high);
		emit_number(as, R5, map->step);
		emit_call(as, "bucket_of_lhist");
	}
	emit_jump_if_number(as, BPF_JLE, R0, last, &is_within);
	emit_number(as, R0, last);
	emit_label(as, &is_within);
	emit_alu_number(as, BPF_LSH, R0, 3);
	emit_move(as, R1, HELD);
	emit_alu(as, BPF_ADD, R1, R0);
	emit_number(as, R2, 1);
	emit_atomic(as, BPF_ADD, R1, AGGREGATION(buckets), R2);
}

/* In the word at `offset` from HELD. */
static void keep_extreme(struct generator *g, const struct map *map, uint32_t sample,
			 int32_t offset, bool is_least)
{
	struct assembler *as = &g->as;
	struct label done = { 0 };

	frame_load(g, R2, sample);
	flip_extreme(g, R2, map, is_least);
	emit_load(as, 8, R1, HELD, offset);
	emit_jump_if(as, BPF_JGE, R1, R2, &done);
	emit_move(as, R1, HELD);
	emit_alu_number(as, BPF_ADD, R1, offset);
	emit_call(as, "map_raise");
	emit_label(as, &done);
}

/* A script's total wraps around, as bpftrace's does. */
static void add_to_total(struct generator *g, const struct map *map, uint32_t sample)
{
	struct label has_no_carry = { 0 }, done = { 0 };
	struct assembler *as = &g->as;

	frame_load(g, R1, sample);
	if (!g->plan->script->is_internal)
		return emit_atomic(as, BPF_ADD, HELD, AGGREGATION(total), R1);
	emit_move(as, R2, R1);
	emit_atomic(as, BPF_ADD | BPF_FETCH, HELD, AGGREGATION(total), R1);
	/* In the order of unsigned numbers, adding a negative one carries unless it wraps. */
	flip_extreme(g, R1, map, false);
	emit_move(as, R3, R2);
	emit_alu_number(as, map->value->is_signed ? BPF_ARSH : BPF_AND, R3,
			map->value->is_signed ? 63 : 0);
	emit_alu(as, BPF_ADD, R2, R1);
	emit_jump_if(as, BPF_JGE, R2, R1, &has_no_carry);
	emit_alu_number(as, BPF_ADD, R3, 1);
	emit_label(as, &has_no_carry);
	emit_jump_if_number(as, BPF_JEQ, R3, 0, &done);
	emit_atomic(as, BPF_ADD, HELD, AGGREGATION(wraps), R3);
	emit_label(as, &done);
}

static void count_sample(struct generator *g)
{
	emit_number(&g->as, R1, 1);
	emit_atomic(&g->as, BPF_ADD, HELD, AGGREGATION(count), R1);
}

/* Moves HELD on to the interval's cell, which starts with a count as the entry does. */
static void add_to_series(struct generator *g, const struct map *map, uint32_t sample)
{
	const int32_t value = offsetof(struct series_cell, value);
	enum map_kind kind = map->series.kind;
	struct assembler *as = &g->as;

	count_sample(g);
	emit_move(as, R1, HELD);
	emit_alu_number(as, BPF_ADD, R1, AGGREGATION(buckets));
	emit_number(as, R2, series_slot_count(map));
	emit_number(as, R3, map->series.interval_ns);
	emit_call(as, "series_cell_now");
	emit_move(as, HELD, R0);
	if (kind == MAP_MIN || kind == MAP_MAX)
		return keep_extreme(g, map, sample, value, kind == MAP_MIN);
	frame_load(g, R1, sample);
	if (kind == MAP_PLAIN)
		emit_store(as, 8, HELD, value, R1);
	else
		emit_atomic(as, BPF_ADD, HELD, value, R1);
}

/* The count is raised last: a reader that sees it has a sample to go with it. */
static void gen_sample(struct generator *g, const struct node *node)
{
	const struct map *map = node->map;
	bool is_histogram = map_bucket_count(map);
	bool keeps_all = is_histogram && g->plan->script->is_internal;
	uint32_t sample = frame_take(g, 8);
	struct label skipped = { 0 };
	struct access access;

	access = begin_update(g, node, sample, 0, &skipped);
	find_or_add_entry(g, &access, &skipped);
	if (is_histogram)
		count_in_bucket(g, map, sample);
	if (map->kind == MAP_MIN || keeps_all)
		keep_extreme(g, map, sample, AGGREGATION(least), true);
	if (map->kind == MAP_MAX || keeps_all)
		keep_extreme(g, map, sample, AGGREGATION(most), false);
	if (map->kind == MAP_SUM || map->kind == MAP_AVG || map->kind == MAP_STATS || keeps_all)
		add_to_total(g, map, sample);
	if (map->kind == MAP_TSERIES)
		add_to_series(g, map, sample);
	count_sample(g);
	emit_label(&g->as, &skipped);
}

void gen_map_operation(struct generator *g, const struct node *node, uint32_t place)
{
	if (node->kind == NODE_MAP_SET)
		gen_set(g, node);
	else if (node->kind == NODE_MAP_UPDATE)
		gen_update(g, node);
	else if (node->kind == NODE_MAP_SAMPLE)
		gen_sample(g, node);
	else if (node->kind == NODE_MAP_DELETE && gen_map_layout(g, node->map)->name)
		gen_delete(g, node);
	else
		gen_get(g, node, place);
}
