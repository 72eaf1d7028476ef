/* Adds a thread's Python frames to its native ones. python.h has the overview. */
#include "bpf/python_walker.h"

/* From 3.12 a group's place is at its far end, so frames beyond the limit are followed too. */
#define MOST_FRAMES_FOLLOWED (1 << 17)
#define WINDOW_LEAD 2560
#define MERGED_A_ROUND 4

struct walkers {
	struct walker *native;
	struct python_walker *python;
};

/* An interpreter that is on the stack is among the regions that the native walk has found. */
static long try_region(uint64_t round, struct walkers *walkers)
{
	const struct code_region *region = &walkers->native->regions[round % MAX_CODE_REGIONS];
	uint32_t id = frame_id(region->start + region->to_frame);
	uint8_t number = python_shared.interpreter_of[id];
	const struct python_interpreter *interpreter = &python_shared.interpreters[number];
	uint64_t loop = frame_make(id, interpreter->loop_offset) - region->to_frame;

	if (!number || loop - region->start >= region->end - region->start)
		return 0;
	walkers->python->runtime = loop + interpreter->runtime_from_loop;
	__builtin_memcpy(__builtin_assume_aligned(&walkers->python->layout, 8),
			 __builtin_assume_aligned(&interpreter->layout, 8),
			 sizeof(interpreter->layout));
	return 1;
}

VERIFIED_ONCE(1) long python_find_interpreter(uint64_t slot)
{
	struct walkers walkers = { .python = python_of(slot) };

	if (!walkers.python || !python_shared.interpreter_count ||
	    !(walkers.native = walker_of(slot)))
		return false;
	walkers.python->runtime = 0;
	bpf_loop(walkers.native->region_count, try_region, &walkers, 0);
	return walkers.python->runtime != 0;
}

/*
 * From 3.11 callers' frames lie just below, but for generators' and those that the interpreter's
 * loop keeps on the C stack. NULL if it is unreadable.
 */
ALWAYS_INLINE const uint8_t *read_frame(const struct walkers *walkers)
{
	struct python_walker *python = walkers->python;
	uint64_t offset = python->frame - python->window_start, sp = walkers->native->sps[1];
	uint8_t size = python->layout.frame_size;

	if (offset >= python->window_reach) {
		if (python->layout.minor == 10 ||
		    python->frame - sp < walkers->native->last_top - sp)
			return read_user(python->lone_frame, size, python->frame)
				       ? python->lone_frame
				       : NULL;
		offset = python->frame % PYTHON_WINDOW_BYTES;
		if (offset > WINDOW_LEAD)
			offset = WINDOW_LEAD;
		python->window_start = python->frame - offset;
		python->window_reach = offset + 1;
		KEEP_CHECKS(offset);
		offset %= PYTHON_WINDOW_BYTES;
		if (!read_user(python->window, offset + size, python->window_start))
			return NULL;
	}
	KEEP_CHECKS(offset);
	return &python->window[offset % PYTHON_WINDOW_BYTES];
}

#define FRAME_FIELD(type, field) FIELD_AT(type, frame, python->layout.field)

/* Objects of one module tend to be neighbours, so a second one in a page brings in all of it. */
ALWAYS_INLINE const uint8_t *read_holder(struct python_walker *python, uint64_t address)
{
	uint64_t offset = address % PYTHON_WINDOW_BYTES, page = address - offset;
	uint8_t size = python->layout.stamp_size;

	if (page != python->last_page || offset + size > PYTHON_WINDOW_BYTES) {
		python->last_page = page;
		read_object(python, address, size);
		return python->object;
	}
	if (page != python->held_page)
		read_user(python->page, PYTHON_WINDOW_BYTES, page);
	python->held_page = page;
	return &python->page[offset];
}

/*
 * A hash that only this code object has, or 0. It saves reading the contents. 3.10 has none, and
 * 3.11 has one only for a function that is called often.
 */
ALWAYS_INLINE uint64_t read_stamp(struct python_walker *python, const uint8_t *frame, uint64_t code)
{
	const struct python_layout *layout = &python->layout;
	const uint8_t *holder;
	uint32_t version;

	if (!layout->stamp_size)
		return 0;
	holder = read_holder(python,
			     layout->minor == 11 ? FRAME_FIELD(uint64_t, frame_function) : code);
	version = FIELD_AT(uint32_t, holder, layout->stamp_version);
	if (!version)
		return 0;
	return mix(mix(mix(python->process, code), version),
		   FIELD_AT(uint64_t, holder, layout->stamp_pointer));
}

ALWAYS_INLINE uint64_t identify(struct walkers *walkers, const uint8_t *frame, uint64_t code)
{
	uint64_t stamp = read_stamp(walkers->python, frame, code), id;
	volatile uint64_t *cached =
		&python_shared.stamp_cache[stamp % (1 << PYTHON_STAMP_CACHE_BITS)];
	uint64_t entry = *cached;

	if (stamp && !((entry ^ stamp) >> PYTHON_FIELD_BITS))
		return entry & PYTHON_FIELD_MASK;
	id = python_code_id(walkers->native->slot, code);
	if (stamp && id)
		*cached = stamp >> PYTHON_FIELD_BITS << PYTHON_FIELD_BITS | id;
	return id;
}

ALWAYS_INLINE void add_frame(struct walkers *walkers, const uint8_t *frame)
{
	struct python_walker *python = walkers->python;
	uint64_t code = FRAME_FIELD(uint64_t, frame_code) & ~(uint64_t)PYTHON_REFERENCE_TAGS;
	uint64_t instruction = FRAME_FIELD(uint64_t, frame_instruction), word;

	if (code != python->last_code)
		python->last_id = identify(walkers, frame, code);
	python->last_code = code;
	if (python->layout.minor > 10)
		instruction = (int64_t)(instruction - code - python->layout.code_size) >> 1;
	word = frame_make(FRAME_ID_PYTHON, (python->last_id & PYTHON_FIELD_MASK)
						   << PYTHON_FIELD_BITS) |
	       ((instruction + 1) & PYTHON_FIELD_MASK);
	if (FRAME_FIELD(uint8_t, frame_owner) == PYTHON_OWNED_BY_GENERATOR)
		word |= PYTHON_IN_GENERATOR;
	python->merge.groups[python->merge.python_count++ % PYTHON_WORDS] = word;
	python->frames_wanted--;
}

/* Until its end is found, a group has a place that is in no frame. */
ALWAYS_INLINE void open_group(struct python_walker *python)
{
	python->group = python->merge.python_count++;
	python->merge.groups[python->group % PYTHON_WORDS] = frame_make(FRAME_ID_PYTHON_PLACE, 0);
}

ALWAYS_INLINE bool group_is_empty(const struct python_walker *python)
{
	return python->merge.python_count == python->group + 1;
}

ALWAYS_INLINE void close_group(struct python_walker *python, uint64_t place)
{
	if (group_is_empty(python))
		return;
	python->merge.groups[python->group % PYTHON_WORDS] |= place & FRAME_OFFSET_MASK;
	open_group(python);
}

/* Moves to the next cframe, and reads the one after it. */
VERIFIED_ONCE(1) long python_next_cframe(uint64_t slot)
{
	struct python_walker *python = python_of(slot);

	if (!python)
		return 0;
	python->cframe = python->outer_cframe;
	read_cframe(python, python->next_cframe);
	return 0;
}

/*
 * Whether, up to 3.11, the frame is the last of its cframe. In 3.10 each is, but for a generator
 * that only passes a throw() on. That looks just like the frame that a trace function is called
 * for.
 */
ALWAYS_INLINE bool ends_cframe(struct python_walker *python, const uint8_t *frame)
{
	bool is_executing = FRAME_FIELD(int8_t, frame_owner) == PYTHON_FRAME_EXECUTING;
	bool is_traced = python->is_tracing;

	if (python->layout.minor == 11)
		return python->frame == python->outer_frame;
	if (is_executing && FRAME_FIELD(int32_t, frame_depth) < 0)
		return true;
	python->is_tracing = false;
	return is_traced || !is_executing;
}

static long take_frame(uint64_t round __attribute__((unused)), struct walkers *walkers)
{
	struct python_walker *python = walkers->python;
	const uint8_t *frame = read_frame(walkers);
	uint64_t address = python->frame;

	if (!frame)
		return 1;
	python->frame = FRAME_FIELD(uint64_t, frame_previous);
	if (python->layout.minor >= 12 &&
	    FRAME_FIELD(uint8_t, frame_owner) >= PYTHON_OWNED_BY_LOOP) {
		close_group(python, address);
		return !python->frame || !python->frames_wanted;
	}
	if (python->frames_wanted)
		add_frame(walkers, frame);
	if (python->layout.minor < 12 && (!python->frames_wanted || ends_cframe(python, frame))) {
		close_group(python, python->cframe);
		if (!python->frames_wanted || !python->frame)
			return 1;
		python_next_cframe(walkers->native->slot);
	}
	return !python->frame;
}

/* Fills python->merge.groups. One frame more than the limit shows that it was reached. */
VERIFIED_ONCE(2) long python_take_frames(uint64_t slot, uint64_t frames)
{
	struct walkers walkers = { .python = python_of(slot) };
	struct python_walker *python = walkers.python;

	if (!python || !(walkers.native = walker_of(slot)))
		return 0;
	python->frames_wanted = frames + 1;
	python->merge.python_count = 0;
	python->window_reach = python->last_code = python->last_id = 0;
	python->last_page = python->held_page = 0;
	if (python->layout.minor < 12)
		python_next_cframe(slot);
	open_group(python);
	bpf_loop(MOST_FRAMES_FOLLOWED, take_frame, &walkers, 0);
	python->merge.python_count -= group_is_empty(python);
	return 0;
}

static long merge_words(uint64_t round __attribute__((unused)), struct walkers *walkers)
{
	struct walker *walker = walkers->native;

#pragma nounroll
	for (int i = 0; i < MERGED_A_ROUND; i++) {
		enum walk_end end = python_merge_word(&walkers->python->merge, walker->words,
						      walker->sps, walker->words[0]);

		if (end) {
			walker->words[0] = end;
			return 1;
		}
	}
	return 0;
}

/* Where user space is to finish the native walk, the rest of the groups go before its token. */
ALWAYS_INLINE void merge(struct walkers *walkers, uint64_t frames)
{
	struct python_merge *merge = &walkers->python->merge;
	struct walker *walker = walkers->native;
	bool is_deferred = walker->words[0] == WALK_DEFERRED;
	uint64_t count = walker->word_count - is_deferred;

	KEEP_CHECKS(count);
	if (count > MAX_STACK_WORDS)
		return;
	walker->sps[count] = walker->sps[count + 1] = merge->last_sp = walker->last_top;
	merge->native_count = count;
	merge->native = 1;
	merge->python = merge->count = 0;
	merge->stride = 1 + walker->state.with_addresses;
	merge->keeps_places = is_deferred;
	merge->frames_left = frames + is_deferred;
	bpf_loop(2 * PYTHON_WORDS / MERGED_A_ROUND, merge_words, walkers, 0);
	if (is_deferred) {
		walker->words[0] = WALK_DEFERRED;
		merge->words[merge->count++ % PYTHON_WORDS] = walker->sample.token;
	}
	walker->words[0] |= (frames - merge->frames_left + is_deferred) << HEADER_DEPTH_SHIFT;
	count = merge->count;
	KEEP_CHECKS(count);
	if (count >= MAX_STACK_WORDS)
		return;
	bpf_probe_read_kernel(&walker->words[1], count * 8, merge->words);
	walker->word_count = 1 + count;
}

VERIFIED_ONCE(2) long python_add_frames(uint64_t slot, uint64_t frames)
{
	struct walkers walkers = { .python = python_of(slot) };
	struct python_walker *python = walkers.python;
	const struct address_space *space;

	if (!python || !(walkers.native = walker_of(slot)))
		return 0;
	space = &walkers.native->space;
	python->process = mix(mix(space->start_time, space->exec_id), space->tgid);
	if (python_find_thread(slot)) {
		python_take_frames(slot, frames);
		merge(&walkers, frames);
	}
	return 0;
}
