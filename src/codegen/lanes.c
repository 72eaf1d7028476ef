#include "codegen/lanes.h"

#include <string.h>
#include <sys/param.h>

#include "codegen/generator.h"
#include "codegen/map_store.h"
#include "script/buckets.h"

#define LINE_WORDS 8
#define LANE_WORDS (8 << 10)
#define MAP_WORDS (64 << 10)	/* on many CPUs, lanes are shorter */
#define STATE_WORDS (256 << 10) /* later maps get none, as zeroing them takes time */
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
/* One hit in 2^this tries to take a cell, so that frequent keys come first. */
#define SAMPLING_BITS 5

/* In words. */
static uint32_t lane_value_offset(const struct map_layout *layout)
{
	return layout->key_size ? 1 + layout->key_size / 8 : 0;
}

void lanes_lay_out(struct plan *plan, const struct map *map, struct map_layout *laid)
{
	struct plan_layout *layout = plan->layout;
	uint32_t cpus = plan->options.cpu_count, room = MIN(LANE_WORDS, MAP_WORDS / cpus);
	struct lanes lanes = { .cell_words = lane_value_offset(laid) + aggregation_size(map) / 8 };

	while (laid->key_size && lanes.cell_words << (lanes.cell_bits + 1) <= room)
		lanes.cell_bits++;
	/* With a gap, as the state need not begin where a cache line does. */
	lanes.lane_words = (lanes.cell_words << lanes.cell_bits) + LINE_WORDS;
	if (layout->generation || cpus < 2 ||
	    layout->state_words + (uint64_t)cpus * lanes.lane_words > STATE_WORDS)
		return;
	lanes.first_word = layout_take_state(layout, cpus * lanes.lane_words * 8);
	laid->lanes = lanes;
}

/* The same as cell_of(). Leaves the cell's state word in HELD, or 0 for a spare slot. */
static void gen_cell_word(struct generator *g, const struct map_layout *layout, uint32_t key,
			  struct label *has_none)
{
	const struct lanes *lanes = &layout->lanes;
	struct assembler *as = &g->as;

	emit_number(as, HELD, 0);
	frame_load(g, R1, HIT(slot));
	emit_jump_if_number(as, BPF_JGE, R1, g->plan->options.cpu_count, has_none);
	if (lanes->cell_bits) {
		emit_number(as, R3, GOLDEN_RATIO);
		for (uint32_t at = 0; at < layout->key_size; at += 8) {
			frame_load(g, R2, key + at);
			emit_alu(as, BPF_XOR, HELD, R2);
			emit_alu(as, BPF_MUL, HELD, R3);
		}
		emit_alu_number(as, BPF_RSH, HELD, 64 - lanes->cell_bits);
		emit_alu_number(as, BPF_MUL, HELD, lanes->cell_words);
	}
	emit_alu_number(as, BPF_MUL, R1, lanes->lane_words);
	emit_alu(as, BPF_ADD, HELD, R1);
	emit_alu_number(as, BPF_ADD, HELD, lanes->first_word);
}

static void gen_cell_address(struct generator *g, enum reg to)
{
	emit_move(&g->as, R3, HELD);
	emit_alu_number(&g->as, BPF_LSH, R3, 3);
	gen_state_address(g, to, 0);
	emit_alu(&g->as, BPF_ADD, to, R3);
}

void gen_lane_find(struct generator *g, const struct map_layout *layout, uint32_t key,
		   struct label *found)
{
	struct assembler *as = &g->as;
	struct label missed = { 0 };

	emit_comment(as, "this CPU's own value, if it has one");
	gen_cell_word(g, layout, key, &missed);
	gen_cell_address(g, R0);
	if (layout->key_size) {
		/* One branch for all words, as each costs the verifier time. */
		emit_load(as, 8, R1, R0, 0);
		emit_alu_number(as, BPF_XOR, R1, 1);
		for (uint32_t at = 0; at < layout->key_size; at += 8) {
			emit_load(as, 8, R2, R0, (int32_t)(8 + at));
			frame_load(g, R3, key + at);
			emit_alu(as, BPF_XOR, R2, R3);
			emit_alu(as, BPF_OR, R1, R2);
		}
		emit_jump_if_number(as, BPF_JNE, R1, 0, &missed);
	}
	emit_alu_number(as, BPF_ADD, R0, lane_value_offset(layout) * 8L);
	emit_jump(as, found);
	emit_label(as, &missed);
}

void gen_lane_offer(struct generator *g, const struct map_layout *layout, uint32_t key)
{
	struct assembler *as = &g->as;
	struct label done = { 0 };

	emit_jump_if_number(as, BPF_JEQ, HELD, 0, &done);
	frame_load(g, R1, HIT(number));
	emit_alu_number(as, BPF_MUL, R1, (int64_t)GOLDEN_RATIO);
	emit_alu_number(as, BPF_RSH, R1, 64 - SAMPLING_BITS);
	emit_jump_if_number(as, BPF_JNE, R1, 0, &done);
	gen_cell_address(g, R2);
	emit_load(as, 8, R1, R2, 0);
	emit_jump_if_number(as, BPF_JNE, R1, 0, &done);
	for (uint32_t at = 0; at < layout->key_size; at += 8) {
		frame_load(g, R1, key + at);
		emit_store(as, 8, R2, (int32_t)(8 + at), R1);
	}
	/* An exchange, so that whoever sees the word also sees the key. */
	emit_number(as, R1, 1);
	emit_atomic(as, BPF_XCHG, R2, 0, R1);
	emit_label(as, &done);
}

/* In the first lane. */
static uint64_t *cell_of(const struct results *results, const struct map_layout *layout,
			 const char *key)
{
	const struct lanes *lanes = &layout->lanes;
	uint64_t hash = 0, word;

	for (uint32_t at = 0; at < layout->key_size; at += sizeof(word)) {
		memcpy(&word, key + at, sizeof(word));
		hash = (hash ^ word) * GOLDEN_RATIO;
	}
	return results->state + lanes->first_word +
	       (lanes->cell_bits ? hash >> (64 - lanes->cell_bits) : 0) * lanes->cell_words;
}

static uint64_t load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void add_total(struct aggregation *sum, uint64_t total, bool is_signed)
{
	uint64_t before = order_key(sum->total, is_signed);

	sum->wraps += (before + total < before) - (is_signed && (int64_t)total < 0);
	sum->total += total;
}

static void add_value(const struct map *map, struct aggregation *sum,
		      const struct aggregation *part)
{
	sum->count += load(&part->count);
	if (map->kind == MAP_COUNT)
		return;
	add_total(sum, load(&part->total), map->value->is_signed);
	sum->wraps += part->wraps;
	sum->least = MAX(sum->least, part->least);
	sum->most = MAX(sum->most, part->most);
	for (uint32_t i = 0, count = map_bucket_count(map); i < count; i++)
		sum->buckets[i] += part->buckets[i];
}

void lanes_add_to(const struct results *results, const struct map *map, const void *key,
		  struct aggregation *entry)
{
	const struct map_layout *layout = &results->plan->layout->maps.items[map->index];
	const uint64_t *cell = cell_of(results, layout, key);

	for (unsigned int cpu = 0; cpu < results->plan->options.cpu_count; cpu++) {
		if (!layout->key_size || (load(cell) && !memcmp(cell + 1, key, layout->key_size)))
			add_value(map, entry, (const void *)(cell + lane_value_offset(layout)));
		cell += layout->lanes.lane_words;
	}
}

void lanes_clear(struct results *results, const struct map *map, uint64_t epoch)
{
	const struct map_layout *layout = &results->plan->layout->maps.items[map->index];
	const struct lanes *lanes = &layout->lanes;

	for (size_t cpu = 0; lanes->first_word && cpu < results->plan->options.cpu_count; cpu++) {
		uint64_t *cell = results->state + lanes->first_word + cpu * lanes->lane_words;

		for (uint32_t i = 0; i < 1U << lanes->cell_bits; i++, cell += lanes->cell_words) {
			if (epoch != EPOCH_NOW && (!load(cell) || cell[1] != epoch))
				continue;
			/* The key stays: a hit that is comparing it must not find another. */
			memset(cell + lane_value_offset(layout), 0, aggregation_size(map));
			__atomic_store_n(cell, 0, __ATOMIC_RELEASE);
		}
	}
}
