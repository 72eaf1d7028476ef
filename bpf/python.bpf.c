/* Adds a thread's Python frames to its native ones. python.h has the overview. */
#include "bpf/python_walker.h"

/* No interpreter has less code. */
#define SMALLEST_INTERPRETER (1 << 20)
#define LONGEST_WAIT_NS 1000000000
#define MOST_TURNS (1 << 23)
#define MERGED_A_ROUND 4

_Static_assert((FRAME_ID_PYTHON | FRAME_ID_PYTHON_PLACE) != FRAME_ID_PYTHON, "for merge_run()");

struct walkers {
	struct walker *native;
	struct python_walker *python;
};

struct wait {
	uint64_t id, deadline;
};

/* BPF cannot sleep at will, but this helper offers the CPU to others. */
static long take_turn(uint64_t turn __attribute__((unused)), struct wait *wait)
{
	uint8_t byte;

	if (*(volatile uint8_t *)&python_shared.interpreter_of[wait->id % FRAME_ID_COUNT])
		return 1;
	if (bpf_ktime_get_ns() > wait->deadline)
		return python_shared.is_unattended = 1;
	bpf_copy_from_user_task(&byte, 1, NULL, bpf_get_current_task_btf(), 0);
	return 0;
}

/* Only user space can tell whether a file is an interpreter. It has just been told of this one. */
VERIFIED_ONCE(1) long python_await_file(uint64_t id)
{
	struct wait wait = { id, bpf_ktime_get_ns() + LONGEST_WAIT_NS };

	return bpf_loop(MOST_TURNS, take_turn, &wait, 0);
}

/* An interpreter that is on the stack is among the regions that the native walk has found. */
ALWAYS_INLINE bool try_region(struct python_walker *python, const struct code_region *region)
{
	uint32_t id = frame_id(region->start + region->to_frame);
	uint8_t number = python_shared.interpreter_of[id];
	const struct python_interpreter *interpreter;
	uint64_t loop;

	/* User space may be busy for long, so no other program is made to wait. */
	if (RARELY(number == PYTHON_NOT_MET) && stack_shared.is_named_python[id] &&
	    !python_shared.is_unattended && region->end - region->start >= SMALLEST_INTERPRETER) {
		python_await_file(id);
		/* The file may have smaller regions too, and its loop in one of those. */
		python->regions_tried = 0;
	}
	if (number <= PYTHON_NONE)
		return false;
	interpreter = &python_shared.interpreters[number];
	loop = frame_make(id, interpreter->loop_offset) - region->to_frame;
	if (loop - region->start >= region->end - region->start)
		return false;
	python->runtime = loop + interpreter->runtime_from_loop;
	__builtin_memcpy(__builtin_assume_aligned(&python->layout, 8),
			 __builtin_assume_aligned(&interpreter->layout, 8), sizeof(python->layout));
	return true;
}

/* Returns whether all is done. */
VERIFIED_ONCE(1) long python_try_regions(uint64_t slot)
{
	struct python_walker *python = python_of(slot);
	const struct walker *walker = python ? walker_of(slot) : NULL;

	while (walker && python->regions_tried < walker->region_count &&
	       !try_region(python, &walker->regions[python->regions_tried++ % MAX_CODE_REGIONS]))
		if (!may_repeat())
			return false;
	return true;
}

static long try_more_regions(uint64_t round __attribute__((unused)), const uint64_t *slot)
{
	return python_try_regions(*slot) != 0;
}

VERIFIED_ONCE(1) long python_find_interpreter(uint64_t slot)
{
	struct python_walker *python = python_of(slot);

	if (!python)
		return false;
	python->runtime = python->regions_tried = 0;
	if (!python_try_regions(slot))
		bpf_loop(MAX_CODE_REGIONS * MAX_CODE_REGIONS, try_more_regions, &slot, 0);
	return python->runtime != 0;
}

/* Takes several words at once where there is nothing to decide, and returns whether it could. */
ALWAYS_INLINE bool merge_run(struct python_merge *merge, const uint64_t *natives)
{
	const uint64_t *from = &merge->groups[merge->python % PYTHON_WORDS];
	uint64_t *to = &merge->words[merge->count % PYTHON_WORDS], native = merge->native;

	KEEP_CHECKS(from);
	KEEP_CHECKS(native);
	if (merge->frames_left < PYTHON_RUN)
		return false;
	if (merge->python + PYTHON_RUN <= merge->python_count) {
		if (frame_id(from[0] | from[1] | from[2] | from[3]) != FRAME_ID_PYTHON)
			return false;
		merge->python += PYTHON_RUN;
	} else {
		if (merge->python < merge->python_count || merge->stride != 1 ||
		    native > MAX_STACK_WORDS - PYTHON_RUN ||
		    native + PYTHON_RUN > merge->native_count)
			return false;
		from = &natives[native];
		merge->native += PYTHON_RUN;
	}
	KEEP_CHECKS(to);
	__builtin_memcpy(to, from, PYTHON_RUN * sizeof(*to));
	merge->count += PYTHON_RUN;
	merge->frames_left -= PYTHON_RUN;
	return true;
}

/* Returns whether that was the last. */
ALWAYS_INLINE bool merge_word(const struct walkers *walkers)
{
	struct walker *walker = walkers->native;
	enum walk_end end = python_merge_word(&walkers->python->merge, walker->words, walker->sps,
					      walker->words[0]);

	if (end)
		walker->words[0] = end;
	return end;
}

static long merge_words(uint64_t round __attribute__((unused)), struct walkers *walkers)
{
#pragma nounroll
	for (int i = 0; i < MERGED_A_ROUND; i++)
		if (merge_word(walkers))
			return 1;
	return 0;
}

VERIFIED_ONCE(1) long python_merge_words(uint64_t slot)
{
	struct walkers walkers = { .python = python_of(slot) }, context;

	if (!walkers.python || !(walkers.native = walker_of(slot)))
		return 0;
	while (may_repeat())
		if (!merge_run(&walkers.python->merge, walkers.native->words) &&
		    merge_word(&walkers))
			return 0;
	context = walkers;
	return bpf_loop(2 * PYTHON_WORDS / MERGED_A_ROUND, merge_words, &context, 0);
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
	python_merge_words(walker->slot);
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
	python->slot = slot;
	python->process = mix(mix(space->start_time, space->exec_id), space->tgid);
	forget_copies(python);
	if (!python_find_states(slot))
		return 0;
	/* One frame more than the limit shows that it was reached. */
	python_take_frames(slot, frames + 1);
	merge(&walkers, frames);
	return 0;
}
