/*
 * Hands a walk over to user space, which may get to it only when the process is gone.
 *
 * Without rules nobody knows which words of the stack matter, but a walk only ever uses those that
 * point at code or into the stack. A sample is those words and the regions that they point at. Its
 * token is a hash of just that, so hits with one token have one stack: they share a map key, and
 * the sample is sent once.
 */
#include "bpf/stack_walker.h"

#define LONGEST_SCAN (1 << 20)
#define LOWEST_ADDRESS 4096
/* So near the top of the stack, a zero may be the return address that ends it. */
#define OUTERMOST_FRAME 256

/* The scan's first steps look at the registers. */
#define REGISTER_STEPS (KEPT_COUNT + UNWIND_REGISTERS)

ALWAYS_INLINE void mix(struct walker *walker, uint64_t value)
{
	uint64_t token = (walker->sample.token ^ value) * 0x9e3779b97f4a7c15ULL;

	walker->sample.token = (token ^ token >> 29) * 0xbf58476d1ce4e5b9ULL + control.seed[1];
}

/* Sets a range to the stack from sp up. */
VERIFIED_ONCE(3) long stack_open_range(uint64_t slot, uint64_t index, uint64_t sp)
{
	struct walker *walker = walker_of(slot);
	void *mm = KERNEL_FIELD(void *, bpf_get_current_task_btf(), TASK_MM);
	long end = stack_find_mapping(slot, sp);
	uint64_t bottom = sp - RED_ZONE, top, first_sp, longest;

	if (end || !walker || !mm)
		return end == WALK_BUSY ? WALK_BUSY : WALK_UNREADABLE;
	top = walker->code.end;
	/* Above the main thread's first frame are only the arguments and the environment. */
	first_sp = KERNEL_FIELD(uint64_t, mm, MM_START_STACK);
	if (first_sp > sp && first_sp < top)
		top = first_sp + walker->state.word_size;
	if (sp - walker->scan.altstack < walker->scan.altstack_size)
		top = walker->scan.altstack + walker->scan.altstack_size;
	longest = walker->sample.is_raw ? RAW_STACK_BYTES : LONGEST_SCAN;
	if (top - sp > longest)
		top = sp + longest;
	/* Only where a function was interrupted is anything below its sp still in use. */
	if (!index && !walker->state.is_exact)
		bottom = sp;
	if (bottom < walker->code.start)
		bottom = walker->code.start;
	walker->scan.address = bottom & -(uint64_t)walker->state.word_size;
	walker->scan.range = index;
	walker->sample.ranges[index & 1] = (struct stack_range){ walker->scan.address, top };
	return WALK_GOES_ON;
}

VERIFIED_ONCE(2) long stack_is_known_data(uint64_t slot, uint64_t address)
{
	struct walker *walker = walker_of(slot);

#pragma nounroll
	for (uint64_t i = 0; walker && i < DATA_RANGES && i < walker->scan.data_count; i++) {
		const struct stack_range *range = &walker->scan.data[i];

		if (address - range->start < range->end - range->start)
			return true;
	}
	return false;
}

/* Says what a word points at, in terms that hold in any process: 0 for nothing of use. */
ALWAYS_INLINE enum walk_end find_meaning(struct walker *walker, uint64_t value, uint64_t *meaning)
{
	struct sample_scan *scan = &walker->scan;
	const struct stack_range *range = &walker->sample.ranges[scan->range & 1];
	uint64_t address = value & walker->state.address_mask;
	enum walk_end end;

	*meaning = 0;
	if (address < LOWEST_ADDRESS || address > FRAME_OFFSET_MASK)
		return WALK_GOES_ON;
	if (address == walker->state.trampoline) {
		*meaning = FRAME_IS_EXACT;
		return WALK_GOES_ON;
	}
	/* On an alternate stack any pointer may be to the stack that is still to come. */
	if (address - range->start <= range->end - range->start || scan->altstack_size)
		*meaning = (address - walker->state.sp) << 1 | 1;
	if (stack_is_known_data(walker->slot, address))
		return WALK_GOES_ON;
	end = stack_find_region(walker->slot, address);
	if (end == WALK_GOES_ON) {
		*meaning = (address + walker->here.to_frame) << 1;
		if (walker->state.with_addresses)
			mix(walker, address);
	} else if (end != WALK_NOT_CODE) {
		return end;
	} else if (walker->code.end) {
		scan->data[scan->data_count++ % DATA_RANGES] =
			(struct stack_range){ walker->code.start, walker->code.end };
	}
	return WALK_GOES_ON;
}

VERIFIED_ONCE(4)
long stack_keep_word(uint64_t slot, uint64_t address, uint64_t value, uint64_t meaning)
{
	struct walker *walker = walker_of(slot);
	uint64_t count;

	if (!walker || walker->sample.is_raw)
		return 0;
	count = walker->sample.word_count;
	KEEP_CHECKS(count);
	if (count >= MAX_SAMPLED_WORDS)
		return 0;
	walker->sampled[count] = (struct sampled_word){ address, value };
	walker->sample.word_count++;
	mix(walker, address - walker->state.sp);
	mix(walker, meaning);
	return 0;
}

/* A signal frame holds the alternate stack's stack_t, and after it the interrupted registers. */
VERIFIED_ONCE(2) long stack_note_signal_frame(uint64_t slot, uint64_t address)
{
	struct walker *walker = walker_of(slot);
	uint64_t size, to_sp;
	uint8_t machine;

	if (!walker)
		return 0;
	machine = walker->state.machine;
	to_sp = machine == UNWIND_X86_64 ? 144 : machine == UNWIND_I386 ? 40 : 416;
	/* The last one found is the outermost. */
	if (!stack_word(walker, address + 2 * walker->state.word_size, &size) &&
	    size == walker->scan.altstack_size)
		stack_word(walker, address + to_sp, &walker->scan.interrupted_sp);
	return 0;
}

/* WALK_COMPLETE when nothing is left to scan. */
ALWAYS_INLINE enum walk_end next_range(struct walker *walker)
{
	struct sample_scan *scan = &walker->scan;
	enum walk_end end;

	if (scan->range || !scan->interrupted_sp)
		return WALK_COMPLETE;
	scan->altstack_size = 0;
	end = stack_open_range(walker->slot, 1, scan->interrupted_sp);
	return end == WALK_UNREADABLE ? WALK_COMPLETE : end;
}

ALWAYS_INLINE uint64_t *sampled_register(struct walker *walker, uint64_t step)
{
	struct unwind_state *state = &walker->sample.state;

	if (step < KEPT_COUNT)
		return &state->kept[step];
	step -= KEPT_COUNT;
	KEEP_CHECKS(step);
	return &state->registers[step % UNWIND_REGISTERS];
}

ALWAYS_INLINE void keep_register(struct walker *walker, uint64_t *value, uint64_t meaning)
{
	if (!meaning && !walker->sample.is_raw)
		meaning = *value =
			*value || walker->scan.step > 1 + KEPT_FP ? SAMPLE_NO_POINTER : 0;
	mix(walker, meaning);
}

ALWAYS_INLINE void keep_stack_word(struct walker *walker, uint64_t value, uint64_t meaning,
				   uint64_t end)
{
	struct sample_scan *scan = &walker->scan;
	uint64_t word = walker->state.word_size;

	/* A zero frame pointer beside a return address is how a chain of them ends. */
	if (meaning && !scan->previous && walker->state.follows_fp)
		stack_keep_word(walker->slot, scan->address - word, 0, 0);
	if (meaning || (!value && end - scan->address <= OUTERMOST_FRAME))
		stack_keep_word(walker->slot, scan->address, value, meaning);
	if (scan->altstack_size && value == scan->altstack)
		stack_note_signal_frame(walker->slot, scan->address);
	scan->previous = value;
	scan->address += word;
}

ALWAYS_INLINE enum walk_end scan_word(struct walker *walker)
{
	struct sample_scan *scan = &walker->scan;
	struct stack_range *range = &walker->sample.ranges[scan->range & 1];
	uint64_t step = scan->step - 1, value, meaning;
	enum walk_end end;

	if (!range->end)
		return stack_open_range(walker->slot, 0, walker->state.sp);
	if (step < REGISTER_STEPS) {
		value = *sampled_register(walker, step);
	} else if (scan->address >= range->end) {
		return next_range(walker);
	} else if (walker->sample.word_count >= MAX_SAMPLED_WORDS - 1 ||
		   walker->region_count >= MAX_CODE_REGIONS ||
		   window_read(walker, scan->address, &value)) {
		range->end = scan->address;
		mix(walker, range->end - walker->state.sp);
		return WALK_COMPLETE;
	}
	end = find_meaning(walker, value, &meaning);
	if (end)
		return end;
	if (step < REGISTER_STEPS)
		keep_register(walker, sampled_register(walker, step), meaning);
	else
		keep_stack_word(walker, value, meaning, range->end);
	scan->step++;
	return WALK_GOES_ON;
}

static long scan_step(uint64_t round __attribute__((unused)), struct walker **context)
{
	struct walker *walker = *context;

	return walker_stops(walker, scan_word(walker));
}

ALWAYS_INLINE void settle_kept(struct walker *walker, enum kept_register kept)
{
	struct unwind_state *state = &walker->state;

	if (state->kept_state[kept] == KEPT_IS_ADDRESS)
		state->kept_state[kept] = stack_word(walker, state->kept[kept], &state->kept[kept])
						  ? KEPT_IS_LOST
						  : KEPT_IS_VALUE;
	if (state->kept_state[kept] == KEPT_IS_LOST)
		state->kept[kept] = 0;
}

VERIFIED_ONCE(1) long stack_mix_hidden_returns(uint64_t slot)
{
	struct walker *walker = walker_of(slot);

	for (uint32_t i = 0;
	     walker && i < MAX_HIDDEN_RETURNS && i < walker->state.hidden_return_count; i++) {
		mix(walker, walker->hidden_returns[i].sp - walker->state.sp);
		mix(walker, walker->hidden_returns[i].address);
	}
	return 0;
}

/* A read that fails does this, and in far fewer instructions for the verifier. */
ALWAYS_INLINE void zero(void *memory, uint32_t size)
{
	bpf_probe_read_kernel(memory, size, NULL);
}

VERIFIED_ONCE(2) long stack_open_sample(uint64_t slot, uint64_t is_raw)
{
	struct walker *walker = walker_of(slot);
	void *task = bpf_get_current_task_btf();
	struct stack_sample *sample;
	struct sample_scan *scan;

	if (!walker)
		return 0;
	sample = &walker->sample;
	scan = &walker->scan;
	settle_kept(walker, KEPT_FP);
	settle_kept(walker, KEPT_BX);
	if (!walker->state.is_exact)
		zero(walker->state.registers, sizeof(walker->state.registers));
	zero(sample, offsetof(struct stack_sample, state));
	bpf_probe_read_kernel(&sample->state, sizeof(sample->state), &walker->state);
	sample->is_raw = is_raw;
	sample->token = control.seed[0];
	zero(scan, offsetof(struct sample_scan, data));
	scan->step = 1;
	scan->previous = SAMPLE_NO_POINTER;
	scan->altstack = KERNEL_FIELD(uint64_t, task, TASK_ALTSTACK);
	scan->altstack_size = KERNEL_FIELD(uint64_t, task, TASK_ALTSTACK_SIZE);
	if (walker->state.sp - scan->altstack >= scan->altstack_size)
		scan->altstack_size = 0;
	walker->region_count = 0;
	walker->here.end = 0;
	walker->end = WALK_GOES_ON;
	return 0;
}

/* Finds the regions of the pc and of the hidden returns, to which no word of the stack points. */
static long locate_unseen(uint64_t round __attribute__((unused)), struct walker **context)
{
	struct walker *walker = *context;
	const struct unwind_state *state = &walker->state;
	uint64_t index = walker->scan.range, address = state->pc - 1 + state->is_exact;
	enum walk_end end;

	if (index < state->hidden_return_count) {
		KEEP_CHECKS(index);
		address = walker->hidden_returns[index % MAX_HIDDEN_RETURNS].address;
		address &= state->address_mask;
	}
	end = stack_find_region(walker->slot, address);
	if (end && end != WALK_NOT_CODE)
		return walker_stops(walker, end);
	return walker->scan.range++ >= state->hidden_return_count;
}

VERIFIED_ONCE(2) long stack_take_sample(uint64_t slot, uint64_t is_raw)
{
	struct walker *walker = walker_of(slot), *context;
	const struct unwind_state *state;
	uint64_t frame;

	if (!walker)
		return WALK_UNREADABLE;
	context = walker;
	state = &walker->state;
	stack_open_sample(slot, is_raw);
	bpf_loop(MAX_HIDDEN_RETURNS + BUSY_RETRIES + 2, locate_unseen, &context, 0);
	walker->scan.range = 0;
	frame = state->pc + walker->here.to_frame;
	walker->sample.pending_id = frame_id(frame);
	mix(walker, frame);
	mix(walker, state->with_addresses ? state->pc : 0);
	/* All the small members. */
	mix(walker, *(uint64_t *)&state->frames_left);
	mix(walker, state->follows_fp);
	stack_mix_hidden_returns(slot);
	if (!walker->end)
		bpf_loop(LONGEST_SCAN, scan_step, &context, 0);
	walker->scan.step = 0;
	return walker->end == WALK_COMPLETE ? WALK_GOES_ON : walker->end;
}

VERIFIED_ONCE(1) long stack_close_sample(uint64_t slot)
{
	struct walker *walker = walker_of(slot);
	uint64_t words, regions, returns;
	uint8_t *tail;

	if (!walker)
		return 0;
	words = walker->sample.word_count;
	regions = walker->region_count;
	returns = walker->sample.state.hidden_return_count;
	KEEP_CHECKS(words);
	KEEP_CHECKS(regions);
	KEEP_CHECKS(returns);
	if (words > MAX_SAMPLED_WORDS || regions > MAX_CODE_REGIONS || returns > MAX_HIDDEN_RETURNS)
		return 0;
	walker->sample.type = STACK_RECORD_SAMPLE;
	walker->sample.region_count = regions;
	words *= sizeof(struct sampled_word);
	regions *= sizeof(struct code_region);
	returns *= sizeof(struct hidden_return);
	tail = (uint8_t *)walker->sampled + words;
	bpf_probe_read_kernel(tail, regions, walker->regions);
	bpf_probe_read_kernel(tail + regions, returns, walker->hidden_returns);
	return sizeof(struct stack_sample) + words + regions + returns;
}

/* Sends walker->sample, unless its like was sent before. WALK_DEFERRED, or why not. */
VERIFIED_ONCE(1) long stack_send_sample(uint64_t slot)
{
	struct walker *walker = walker_of(slot);
	uint64_t size;

	if (!walker)
		return WALK_UNREADABLE;
	if (bpf_map_lookup_elem(&stack_tokens, &walker->sample.token))
		return WALK_DEFERRED;
	size = stack_close_sample(slot);
	KEEP_CHECKS(size);
	if (size > sizeof(*walker) - offsetof(struct walker, sample) ||
	    bpf_ringbuf_output(&stack_ring, &walker->sample, size, 0))
		return WALK_RING_FULL;
	/* Only now: a hit that finds the token must come after the sample in the ring. */
	bpf_map_update_elem(&stack_tokens, &walker->sample.token, &walker->slot, BPF_ANY);
	return WALK_DEFERRED;
}
