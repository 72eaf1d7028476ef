#include "stack/sample.h"

#include "base/cursor.h"

struct walker {
	struct unwind_state state;
	struct hidden_return hidden_returns[MAX_HIDDEN_RETURNS];
	struct code_region regions[MAX_CODE_REGIONS];
	size_t region_count;
	struct stack_range ranges[2];
	const uint8_t *range_bytes[2]; /* of a raw sample */
	const uint8_t *sampled;	       /* of any other */
	size_t sampled_count;
	struct catalog *catalog;
	const struct unwind_table *table; /* being searched */
	struct stack_words *out;
	struct walk_memo *memo; /* or NULL */
};

#include "bpf/unwind_step.h"

static uint64_t find_sampled(const struct walker *walker, uint64_t address)
{
	for (size_t i = 0; i < walker->sampled_count; i++) {
		struct sampled_word word;

		memcpy(&word, walker->sampled + i * sizeof(word), sizeof(word));
		if (word.address == address)
			return word.value;
	}
	return SAMPLE_NO_POINTER;
}

UNWIND_INLINE enum walk_end read_word(struct walker *walker, uint64_t address, uint64_t *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(walker->ranges); i++) {
		const struct stack_range *range = &walker->ranges[i];
		uint32_t half;

		if (address < range->start || address >= range->end ||
		    range->end - address < walker->state.word_size)
			continue;
		if (walker->sampled) {
			*value = find_sampled(walker, address);
		} else if (walker->state.word_size == sizeof(half)) {
			memcpy(&half, walker->range_bytes[i] + (address - range->start),
			       sizeof(half));
			*value = half;
		} else {
			memcpy(value, walker->range_bytes[i] + (address - range->start),
			       sizeof(*value));
		}
		return WALK_GOES_ON;
	}
	return WALK_PAST_SAMPLE;
}

UNWIND_INLINE enum walk_end walker_read(struct walker *walker, uint64_t address, uint64_t *value)
{
	enum walk_end end = read_word(walker, address, value);
	struct walk_memo *memo = walker->memo;

	if (memo && (end || memo->read_count == MOST_REMEMBERED_READS))
		memo->is_whole = false;
	else if (memo)
		memo->reads[memo->read_count++] = (struct sampled_word){ address, *value };
	return end;
}

UNWIND_INLINE enum walk_end walker_locate(struct walker *walker, uint64_t address,
					  uint64_t *to_frame)
{
	for (size_t i = 0; i < walker->region_count; i++) {
		if (address >= walker->regions[i].start && address < walker->regions[i].end) {
			*to_frame = walker->regions[i].to_frame;
			return WALK_GOES_ON;
		}
	}
	return WALK_NOT_CODE;
}

UNWIND_INLINE uint64_t *walker_rule_cache(struct walker *walker)
{
	return walker->catalog->rule_cache;
}

UNWIND_INLINE const struct unwind_rule *walker_rule(struct walker *walker, uint32_t number)
{
	const struct unwind_rule *rule = &walker->catalog->rules.rules.items[number];

	if (walker->memo && rule->kind != RULE_END) {
		walker->memo->used_fp |= rule->kind != RULE_FROM_SP;
		walker->memo->used_registers |= !rule->is_common;
	}
	return rule;
}

UNWIND_INLINE uint32_t walker_table_word(struct walker *walker, uint32_t position)
{
	return walker->table->words.items[position];
}

UNWIND_INLINE uint32_t walker_search(struct walker *walker, uint64_t frame)
{
	struct code *code = walker->catalog->by_id[frame_id(frame)];

	if (!code)
		return RULE_NUMBER_NO_FILE;
	walker->table = &code->table;
	return unwind_search(walker, code_table(walker->catalog, code), frame);
}

UNWIND_INLINE void walker_add_word(struct walker *walker, uint64_t word)
{
	walker->out->sps[walker->out->count] = walker->state.sp;
	walker->out->words[walker->out->count++] = word;
}

UNWIND_INLINE uint64_t walker_hidden_return(struct walker *walker)
{
	return unwind_hidden_return(walker);
}

static bool read_into(struct cursor *cursor, void *to, size_t size)
{
	const uint8_t *bytes = cursor_bytes(cursor, size);

	if (bytes)
		memcpy(to, bytes, size);
	return bytes;
}

static bool state_is_valid(const struct unwind_state *state)
{
	return unwind_knows_machine(state->machine) &&
	       state->word_size == unwind_word_size(state->machine) && state->is_exact <= 1 &&
	       state->frames_left <= MAX_STACK_FRAMES &&
	       state->hidden_return_count <= MAX_HIDDEN_RETURNS;
}

/* The rule cache relies on it that an id with a table never has an offset past 32 bits. */
static bool region_is_valid(const struct catalog *catalog, const struct code_region *region)
{
	uint64_t first = region->start + region->to_frame, size = region->end - region->start;
	const struct code *code = catalog->by_id[frame_id(first)];
	uint64_t reach = !code || code->is_generated ? FRAME_OFFSET_MASK : UINT32_MAX;

	return !(first & FRAME_IS_EXACT) && frame_id(first) >= FRAME_ID_FIRST_FILE &&
	       region->start < region->end && size <= reach &&
	       (first & FRAME_OFFSET_MASK) <= reach - size;
}

static bool read_tail(struct walker *walker, const struct stack_sample *sample,
		      struct cursor *cursor)
{
	if (!state_is_valid(&sample->state) || sample->region_count > MAX_CODE_REGIONS)
		return false;
	walker->state = sample->state;
	walker->region_count = sample->region_count;
	walker->sampled_count = sample->word_count;
	walker->sampled = cursor_bytes(cursor, sample->word_count * sizeof(struct sampled_word));
	read_into(cursor, walker->regions, walker->region_count * sizeof(struct code_region));
	read_into(cursor, walker->hidden_returns,
		  walker->state.hidden_return_count * sizeof(struct hidden_return));
	for (size_t i = 0; i < ARRAY_SIZE(walker->ranges); i++) {
		walker->ranges[i] = sample->ranges[i];
		if (sample->is_raw) {
			walker->sampled = NULL;
			walker->range_bytes[i] = cursor_bytes(
				cursor, sample->ranges[i].end - sample->ranges[i].start);
		}
	}
	for (size_t i = 0; i < walker->region_count; i++)
		if (cursor->failed || !region_is_valid(walker->catalog, &walker->regions[i]))
			return false;
	return !cursor->failed;
}

#define SAME_MEMBERS(a, b, first, next) \
	(!memcmp(&(a)->first, &(b)->first, (const char *)&(a)->next - (const char *)&(a)->first))

static bool is_remembered(struct walker *walker, const struct stack_sample *sample)
{
	const struct walk_memo *memo = walker->memo;
	const struct unwind_state *now = &sample->state, *then = &memo->sample.state;

	if (!memo->is_whole || !SAME_MEMBERS(sample, &memo->sample, word_count, state.kept) ||
	    !SAME_MEMBERS(now, then, address_mask, registers) ||
	    (memo->used_fp && now->kept[KEPT_FP] != then->kept[KEPT_FP]) ||
	    (memo->used_registers && memcmp(now, then, sizeof(*now)) != 0) ||
	    memcmp(walker->regions, memo->regions, walker->region_count * sizeof(*memo->regions)) !=
		    0)
		return false;
	for (size_t i = 0; i < memo->read_count; i++) {
		uint64_t value;

		if (read_word(walker, memo->reads[i].address, &value) ||
		    value != memo->reads[i].value)
			return false;
	}
	return true;
}

static void start_memo(struct walker *walker, const struct stack_sample *sample)
{
	struct walk_memo *memo = walker->memo;

	memo->is_whole = !sample->state.hidden_return_count;
	memo->used_fp = memo->used_registers = false;
	memo->sample = *sample;
	memo->read_count = 0;
	memcpy(memo->regions, walker->regions, walker->region_count * sizeof(*memo->regions));
}

bool sample_walk_again(struct catalog *catalog, const void *bytes, size_t size,
		       struct walk_memo *memo, struct stack_words *out)
{
	struct cursor cursor = cursor_over(bytes, size, false);
	struct stack_sample sample;
	struct walker walker;
	enum walk_end end;

	if (!read_into(&cursor, &sample, sizeof(sample)) || sample.type != STACK_RECORD_SAMPLE)
		return false;
	walker.catalog = catalog;
	walker.out = out;
	walker.memo = memo;
	if (!sample.failure && !read_tail(&walker, &sample, &cursor))
		return false;
	if (memo && !sample.failure && is_remembered(&walker, &sample))
		return true;
	out->count = 1;
	out->words[0] = sample.failure;
	if (memo)
		memo->is_whole = false;
	if (sample.failure)
		return true;
	if (memo)
		start_memo(&walker, &sample);
	do
		end = unwind_frame(&walker);
	while (!end);
	out->words[0] = end;
	out->sps[out->count] = out->sps[out->count + 1] = walker.state.sp;
	return true;
}

bool sample_walk(struct catalog *catalog, const void *bytes, size_t size, struct stack_words *out)
{
	return sample_walk_again(catalog, bytes, size, NULL, out);
}

uint32_t sample_generated_id(const struct catalog *catalog, const void *bytes, size_t size)
{
	struct cursor cursor = cursor_over(bytes, size, false);
	struct stack_sample sample = { 0 };
	struct code_region region;

	read_into(&cursor, &sample, offsetof(struct stack_sample, state));
	cursor_seek(&cursor, sizeof(sample));
	while (sample.region_count-- && read_into(&cursor, &region, sizeof(region))) {
		uint32_t id = frame_id(region.start + region.to_frame);

		if (catalog->by_id[id] && catalog->by_id[id]->perf_map)
			return id;
	}
	return 0;
}
