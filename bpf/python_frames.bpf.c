/*
 * Follows a thread's chain of frames. All is one loop without calls, whose round takes a frame, or
 * goes on with a code object that has to be hashed.
 *
 * That is spared where there is a stamp: a hash that changes if another code object comes to be at
 * the frame's address. From 3.12 one stamp serves all frames. 3.11 has one for each function that
 * is called often, and 3.10 has none.
 */
#include "bpf/python_digest.h"

/* From 3.12 a group's place is at its far end, so frames beyond the limit are followed too. */
#define MOST_FRAMES_FOLLOWED (1 << 17)
#define MOST_ROUNDS (1 << 22)
#define LARGEST_STATE 512

/*
 * From 3.12 code objects are numbered, and while that counter stands still, no address can have
 * come to hold another. From 3.13 it starts again in an interpreter that replaces an ended one,
 * maybe at the same address. That takes longer than a tick of the kernel's clock.
 */
ALWAYS_INLINE void find_common_stamp(struct python_walker *python)
{
	uint64_t base = python->runtime;
	uint32_t count = 0;

	python->lifetime = python->process;
	if (python->layout.minor > 12) {
		base = python->state.interpreter;
		python->lifetime = mix(mix(python->process, base), bpf_jiffies64());
	}
	if (python->layout.code_counter)
		count = read_word(base + python->layout.code_counter);
	python->common_stamp = count ? mix(python->lifetime, count) : 0;
}

/* Without the counter, the function or the code object itself may hold a number. */
ALWAYS_INLINE uint64_t holder_of(const struct python_walker *python, const uint8_t *frame)
{
	return LAID_OUT(uint64_t, frame, frame_holder) & ~(uint64_t)PYTHON_REFERENCE_TAGS;
}

ALWAYS_INLINE uint64_t own_stamp(const struct python_walker *python, const uint8_t *number)
{
	uint32_t version = number ? FIELD_AT(uint32_t, number, 0) : 0;

	return version ? mix(python->lifetime, version) : 0;
}

/* With a stamp, this decides the frame's word. Its top bits, which choose an entry, vary most. */
ALWAYS_INLINE uint64_t spot_of(const struct python_walker *python, const uint8_t *frame)
{
	return (LAID_OUT(uint64_t, frame, frame_code) << 8 |
		LAID_OUT(uint8_t, frame, frame_owner)) *
		       GOLDEN_RATIO +
	       (LAID_OUT(uint64_t, frame, frame_instruction) << (64 - PYTHON_KNOWN_BITS - 1)) +
	       LAID_OUT(uint64_t, frame, frame_instruction);
}

ALWAYS_INLINE struct python_known *known_at(struct python_walker *python, uint64_t spot)
{
	struct python_known *known = &python->known[spot >> (64 - PYTHON_KNOWN_BITS)];

	KEEP_CHECKS(known); /* keeps its address in one register */
	return known;
}

/* The common case of take_frame(): known neighbours that need no read and end no group. */
ALWAYS_INLINE void take_known_frames(struct python_walker *python)
{
	uint64_t address = python->state.frame;
	const struct python_span *span = span_of(python, address);
	uint64_t start = span->start, reach = span->size - python->layout.frame_size;
	uint64_t shift = span->at - start;
	/* With more bits, an older verifier would see its range change at each round. */
	uint32_t count = python->merge.python_count, last = count + python->frames_wanted - 1;

	if (span->serial != python->serial || reach > PYTHON_LONGEST_SPAN || !python->frames_wanted)
		return;
	while (may_repeat() && count != last && address - start <= reach) {
		const uint8_t *frame = &python->copies[(address + shift) % PYTHON_COPY_BYTES];
		uint64_t stamp = python->common_stamp, previous, spot;
		const struct python_known *known;

		KEEP_CHECKS(frame);
		if (!stamp)
			stamp = own_stamp(python, peek(python,
						       holder_of(python, frame) +
							       python->layout.holder_version,
						       sizeof(uint32_t)));
		previous = LAID_OUT(uint64_t, frame, frame_previous);
		spot = spot_of(python, frame);
		known = known_at(python, spot);
		if (known->key != (spot ^ stamp) || previous == python->outer_frame)
			break;
		python->merge.groups[count++ % PYTHON_WORDS] = known->word;
		address = previous;
		KEEP_CHECKS(count);
	}
	python->frames_wanted = last + 1 - count;
	python->merge.python_count = count;
	python->state.frame = address;
}

/* Where a free thread's own copy of the instructions starts. */
ALWAYS_INLINE uint64_t find_copy(const struct python_walker *python, uint64_t code, uint64_t number)
{
	return read_word(read_word(code + python->layout.code_copies) + PYTHON_COPIES_FIRST +
			 number * sizeof(uint64_t));
}

/* Adds the word of python->frame, once last_id is its code's. */
ALWAYS_INLINE void finish_frame(struct python_walker *python)
{
	uint64_t id = python->last_id;
	const struct python_frame *frame = &python->frame;
	uint64_t first = frame->code + python->layout.code_size, index = frame->instruction, word;

	if (RARELY(python->layout.frame_copy) && frame->copy)
		first = find_copy(python, frame->code, frame->copy);
	if (python->layout.minor > 10)
		index = (int64_t)(index - first) >> 1;
	word = frame_make(FRAME_ID_PYTHON,
			  id << PYTHON_FIELD_BITS | ((index + 1) & PYTHON_FIELD_MASK));
	if (frame->owner == PYTHON_OWNED_BY_GENERATOR)
		word |= PYTHON_IN_GENERATOR;
	if (frame->stamp && id)
		*known_at(python, frame->spot) =
			(struct python_known){ frame->spot ^ frame->stamp, word };
	python->merge.groups[frame->position % PYTHON_WORDS] = word;
	python->last_code = frame->code;
}

/* Returns what to do next. The view of the frame is lost. */
ALWAYS_INLINE enum python_step add_frame(struct python_walker *python, const uint8_t *bytes)
{
	struct python_frame *frame = &python->frame;
	const struct python_known *known;

	frame->code = LAID_OUT(uint64_t, bytes, frame_code) & ~(uint64_t)PYTHON_REFERENCE_TAGS;
	frame->instruction = LAID_OUT(uint64_t, bytes, frame_instruction);
	frame->copy = LAID_OUT(uint32_t, bytes, frame_copy);
	frame->owner = LAID_OUT(uint8_t, bytes, frame_owner);
	frame->position = python->merge.python_count++;
	frame->stamp = python->common_stamp;
	python->frames_wanted--;
	if (!python->layout.holder_version)
		return PYTHON_STEP_CODE;
	frame->spot = spot_of(python, bytes);
	if (!frame->stamp)
		frame->stamp = own_stamp(
			python,
			view(python, holder_of(python, bytes) + python->layout.holder_version,
			     sizeof(uint32_t)));
	known = known_at(python, frame->spot);
	if (!frame->stamp || known->key != (frame->spot ^ frame->stamp))
		return PYTHON_STEP_CODE;
	python->merge.groups[frame->position % PYTHON_WORDS] = known->word;
	return PYTHON_STEP_KNOWN_FRAMES;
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

ALWAYS_INLINE void close_group(struct python_walker *python)
{
	if (!python->frames_wanted)
		python->state.frame = 0;
	if (group_is_empty(python))
		return;
	python->merge.groups[python->group % PYTHON_WORDS] |= python->place & FRAME_OFFSET_MASK;
	python->place = 0;
	open_group(python);
}

/* Moves to the next cframe, and reads the one after it. The last is part of the thread state. */
ALWAYS_INLINE void next_cframe(struct python_walker *python)
{
	struct python_state *state = &python->state;
	uint64_t address = state->next_cframe;
	const uint8_t *cframe;

	python->place = state->cframe;
	state->cframe = address;
	state->next_cframe = python->outer_frame = 0;
	if (address - state->address < LARGEST_STATE)
		return;
	cframe = view(python, address, python->layout.cframe_previous + sizeof(uint64_t));
	if (!cframe)
		return;
	state->next_cframe = LAID_OUT(uint64_t, cframe, cframe_previous);
	python->outer_frame = LAID_OUT(uint64_t, cframe, cframe_frame);
}

/*
 * Whether, up to 3.11, the frame is the last of its cframe. In 3.10 each is, but for a generator
 * that only passes a throw() on. That looks just like the frame that a trace function is called
 * for.
 */
ALWAYS_INLINE bool ends_cframe(struct python_walker *python, const uint8_t *frame)
{
	bool is_executing, is_traced = python->state.is_tracing;

	if (python->layout.minor == 11)
		return python->state.frame == python->outer_frame;
	is_executing = LAID_OUT(int8_t, frame, frame_owner) == PYTHON_FRAME_EXECUTING;
	if (is_executing && LAID_OUT(int32_t, frame, frame_depth) < 0)
		return true;
	python->state.is_tracing = false;
	return is_traced || !is_executing;
}

ALWAYS_INLINE enum python_step take_frame(struct python_walker *python)
{
	uint64_t address = python->state.frame;
	const uint8_t *frame = view(python, address, python->layout.frame_size);

	if (RARELY(!frame || !--python->frames_to_follow))
		return PYTHON_STEP_END;
	python->state.frame = LAID_OUT(uint64_t, frame, frame_previous);
	if (python->layout.minor < 12) {
		python->group_has_ended = ends_cframe(python, frame) || python->frames_wanted == 1;
	} else if (LAID_OUT(uint8_t, frame, frame_owner) >= PYTHON_OWNED_BY_LOOP) {
		python->group_has_ended = true;
		python->place = address;
		return PYTHON_STEP_FRAME;
	}
	return python->frames_wanted ? add_frame(python, frame) : PYTHON_STEP_FRAME;
}

/* Between groups. After a state's last, the next state's frames follow. */
ALWAYS_INLINE enum python_step next_group(struct python_walker *python)
{
	python->group_has_ended = false;
	close_group(python);
	if (!python->state.frame) {
		if (python->states_taken >= python->state_count || !python->frames_wanted)
			return PYTHON_STEP_END;
		python->state = python->states[python->states_taken++ % PYTHON_NESTED_STATES];
		find_common_stamp(python);
	}
	if (python->layout.minor < 12)
		next_cframe(python);
	return PYTHON_STEP_FRAME;
}

ALWAYS_INLINE enum python_step take_round(struct python_walker *python, enum python_step step)
{
	if (step == PYTHON_STEP_FRAME)
		step = python->group_has_ended || !python->state.frame ? next_group(python)
								       : take_frame(python);
	if (step == PYTHON_STEP_KNOWN_FRAMES) {
		if (may_repeat() && !python->group_has_ended)
			take_known_frames(python);
		return PYTHON_STEP_FRAME;
	}
	if (step == PYTHON_STEP_CODE)
		step = python->frame.code == python->last_code
			       ? PYTHON_STEP_WORD
			       : digest_start(python, python->frame.code);
	step = digest_steps(python, step);
	if (step != PYTHON_STEP_WORD)
		return step;
	finish_frame(python);
	return PYTHON_STEP_FRAME;
}

/* Returns whether all is done. */
VERIFIED_ONCE(1) long python_take_rounds(uint64_t slot)
{
	struct python_walker *python = python_of(slot);

	while (python && (python->step = take_round(python, python->step)) != PYTHON_STEP_END) {
		if (!may_repeat())
			return false;
		/* Or the verifier would know the step, and follow the loop once for each. */
		__asm__ volatile("" ::: "memory");
	}
	return true;
}

static long take_more_rounds(uint64_t round __attribute__((unused)), const uint64_t *slot)
{
	return python_take_rounds(*slot) != 0;
}

VERIFIED_ONCE(2) long python_take_frames(uint64_t slot, uint64_t frames)
{
	struct python_walker *python = python_of(slot);

	if (!python)
		return 0;
	python->step = PYTHON_STEP_FRAME;
	python->frames_wanted = frames;
	python->frames_to_follow = MOST_FRAMES_FOLLOWED;
	python->state.frame = python->outer_frame = python->states_taken = 0;
	python->last_code = python->last_id = 0;
	python->merge.python_count = 0;
	python->digest.parts[PYTHON_FILE].object = 0;
	open_group(python);
	if (!python_take_rounds(slot))
		bpf_loop(MOST_ROUNDS, take_more_rounds, &slot, 0);
	python->merge.python_count -= group_is_empty(python);
	return 0;
}
