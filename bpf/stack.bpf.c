/* Walks the user stack at a hit. docs/architecture.md has the overview. */
#include "bpf/stack_walker.h"

#include "bpf/unwind_step.h"

ALWAYS_INLINE bool copy_window(struct walker *walker, uint64_t start, uint64_t size,
			       uint64_t address)
{
	KEEP_CHECKS(size);
	if (size > STACK_WINDOW_BYTES || address - start + walker->state.word_size > size ||
	    !read_user(walker->window, size, start))
		return false;
	window_filled(walker, start, size);
	return true;
}

/* Pages in what a large frame has left untouched, or the next hit's read would fail again. */
VERIFIED_ONCE(2) long stack_fill_window(uint64_t slot, uint64_t address)
{
	struct walker *walker = walker_of(slot);
	uint64_t page = address & -(uint64_t)STACK_WINDOW_BYTES, start = window_start_for(address);
	uint64_t in_page, size;

	if (!walker)
		return WALK_UNREADABLE;
	walker->window_reach = 0;
	size = walker->scan.step ? 0 : window_size(walker, start, walker->state.sp);
	if (copy_window(walker, start, size, address))
		return WALK_GOES_ON;
	/* The rest of its page can be read if the word can. */
	start = start < page ? page : start;
	in_page = page + STACK_WINDOW_BYTES - start;
	return copy_window(walker, start, in_page, address) ? WALK_GOES_ON : WALK_UNREADABLE;
}

/* The word is left in walker->word_read. */
VERIFIED_ONCE(2) long stack_read_word(uint64_t slot, uint64_t address)
{
	struct walker *walker = walker_of(slot);

	return walker ? window_read(walker, address, &walker->word_read) : WALK_UNREADABLE;
}

VERIFIED_ONCE(1) long stack_table_word(uint64_t position)
{
	uint32_t piece = position / TABLE_PIECE_WORDS;
	uint64_t index = position - (uint64_t)piece * TABLE_PIECE_WORDS;
	uint32_t *words = bpf_map_lookup_elem(&stack_tables, &piece);

	KEEP_CHECKS(index);
	return words && index < TABLE_PIECE_WORDS ? words[index] : RULE_NUMBER_NONE;
}

VERIFIED_ONCE(1) long stack_search(uint64_t frame)
{
	union table_place place;

	place.word = *(volatile uint64_t *)&stack_shared.tables[frame_id(frame)].word;
	return unwind_search(NULL, place, frame);
}

VERIFIED_ONCE(1) long stack_hidden_return(uint64_t slot)
{
	struct walker *walker = walker_of(slot);

	return walker ? unwind_hidden_return(walker) : 0;
}

UNWIND_INLINE enum walk_end walker_read(struct walker *walker, uint64_t address, uint64_t *value)
{
	return stack_word(walker, address, value);
}

UNWIND_INLINE enum walk_end walker_locate(struct walker *walker, uint64_t address,
					  uint64_t *to_frame)
{
	if (!is_here(walker, address)) {
		enum walk_end end = stack_find_region(walker->slot, address);

		if (end)
			return end;
	}
	*to_frame = walker->here.to_frame;
	return WALK_GOES_ON;
}

UNWIND_INLINE uint64_t *walker_rule_cache(struct walker *walker __attribute__((unused)))
{
	return stack_shared.rule_cache;
}

UNWIND_INLINE uint32_t walker_search(struct walker *walker __attribute__((unused)), uint64_t frame)
{
	return stack_search(frame);
}

UNWIND_INLINE const struct unwind_rule *walker_rule(struct walker *walker __attribute__((unused)),
						    uint32_t number)
{
	return &stack_shared.rules[number % RULE_NUMBER_COUNT];
}

UNWIND_INLINE uint32_t walker_table_word(struct walker *walker __attribute__((unused)),
					 uint32_t position)
{
	return stack_table_word(position);
}

UNWIND_INLINE void walker_add_word(struct walker *walker, uint64_t word)
{
	uint64_t count = walker->word_count;

	KEEP_CHECKS(count);
	if (count < MAX_STACK_WORDS) {
		walker->words[count] = word;
		walker->sps[count] = walker->state.sp;
		walker->word_count = count + 1;
	}
}

UNWIND_INLINE uint64_t walker_hidden_return(struct walker *walker)
{
	return stack_hidden_return(walker->slot);
}

static long walk_frames(uint64_t round __attribute__((unused)), struct walker **context)
{
	struct walker *walker = *context;
	uint64_t depth = walker->word_count;
	enum walk_end end = unwind_frame(walker);

	KEEP_CHECKS(depth);
	if (depth < MAX_STACK_FRAMES)
		walker->region_guesses[depth] = walker->here_index;
	return walker_stops(walker, end ?: stack_quick_frames(walker->slot));
}

/* Keeps the regions that the slot's last hit found only if they cannot have changed. */
ALWAYS_INLINE void check_address_space(struct walker *walker, void *task, void *mm)
{
	void *leader = KERNEL_FIELD(void *, task, TASK_LEADER);
	bool has_sequence = stack_config.offsets[MM_LOCK_SEQUENCE] >= 0;
	struct address_space now;

	now.tgid = KERNEL_FIELD(uint32_t, task, TASK_TGID);
	now.start_time = KERNEL_FIELD(uint64_t, leader, TASK_START_TIME);
	now.exec_id = KERNEL_FIELD(uint64_t, task, TASK_EXEC_ID);
	now.lock_sequence = has_sequence ? KERNEL_FIELD(uint32_t, mm, MM_LOCK_SEQUENCE) : 0;
	if (has_sequence && now.lock_sequence == walker->space.lock_sequence &&
	    now.tgid == walker->space.tgid && now.start_time == walker->space.start_time &&
	    now.exec_id == walker->space.exec_id)
		return;
	walker->space = now;
	walker->region_count = 0;
	walker->here.end = 0;
}

struct return_list {
	struct walker *walker;
	uint64_t next;
};

static long copy_hidden_return(uint64_t round, struct return_list *list)
{
	struct hidden_return *hidden = &list->walker->hidden_returns[round % MAX_HIDDEN_RETURNS];

	hidden->sp = kernel_word(list->next, RETURN_SP);
	hidden->address = kernel_word(list->next, RETURN_ADDRESS);
	list->walker->state.hidden_return_count++;
	list->next = kernel_word(list->next, RETURN_NEXT);
	return !list->next;
}

VERIFIED_ONCE(1) long stack_take_hidden_returns(uint64_t slot)
{
	uint64_t task = bpf_get_current_task();
	uint64_t xol_area = kernel_word(kernel_word(task, TASK_MM), MM_XOL_AREA);
	uint64_t first = kernel_word(kernel_word(task, TASK_UTASK), UTASK_RETURNS);
	struct return_list list = { walker_of(slot), first };
	struct walker *walker = walker_of(slot);

	if (!walker || !list.walker)
		return 0;
	/* With 52-bit addresses it is the one page above the bits that others use. */
	walker->state.trampoline =
		kernel_word(xol_area, XOL_AREA_ADDRESS) & stack_config.address_mask;
	return bpf_loop(MAX_HIDDEN_RETURNS, copy_hidden_return, &list, 0);
}

/* Takes what the walk needs from the task. */
ALWAYS_INLINE void take_task(struct walker *walker)
{
	void *task = bpf_get_current_task_btf();
	void *mm = KERNEL_FIELD(void *, task, TASK_MM);
	void *utask = KERNEL_FIELD(void *, task, TASK_UTASK);

	walker->state.hidden_return_count = 0;
	walker->state.trampoline = 0;
	if (!mm)
		return;
	check_address_space(walker, task, mm);
	if (utask && KERNEL_FIELD(void *, utask, UTASK_RETURNS))
		stack_take_hidden_returns(walker->slot);
}

/* Goes on to the end, and leaves why it is one in walker->end. */
VERIFIED_ONCE(1) long stack_walk(uint64_t slot)
{
	struct walker *context = walker_of(slot);

	if (!context)
		return 0;
	return bpf_loop(MAX_STACK_FRAMES + BUSY_RETRIES + 2, walk_frames, &context, 0);
}

#ifdef TRACE_ARCH_x86_64
/* The words of the kernel's pt_regs. */
enum {
	R15,
	R14,
	R13,
	R12,
	BP,
	BX,
	R11,
	R10,
	R9,
	R8,
	AX,
	CX,
	DX,
	SI,
	DI,
	IP = 16,
	SP = 19
};

ALWAYS_INLINE void take_registers(struct walker *walker, const volatile uint64_t *context,
				  bool is_32_bit)
{
	struct unwind_state *state = &walker->state;
	uint64_t *to = state->registers;

	if (is_32_bit) {
		to[0] = (uint32_t)context[AX], to[1] = (uint32_t)context[CX];
		to[2] = (uint32_t)context[DX], to[3] = (uint32_t)context[BX];
		to[4] = (uint32_t)context[SP], to[5] = (uint32_t)context[BP];
		to[6] = (uint32_t)context[SI], to[7] = (uint32_t)context[DI];
	} else {
		to[0] = context[AX], to[1] = context[DX], to[2] = context[CX];
		to[3] = context[BX], to[4] = context[SI], to[5] = context[DI];
		to[6] = context[BP], to[7] = context[SP], to[8] = context[R8];
		to[9] = context[R9], to[10] = context[R10], to[11] = context[R11];
		to[12] = context[R12], to[13] = context[R13], to[14] = context[R14];
		to[15] = context[R15];
	}
	state->machine = is_32_bit ? UNWIND_I386 : UNWIND_X86_64;
	unwind_start(state, context[IP]);
}
#else
ALWAYS_INLINE void take_registers(struct walker *walker, const volatile uint64_t *context,
				  bool is_32_bit)
{
#pragma unroll
	for (int number = 0; number < UNWIND_REGISTERS; number++)
		walker->state.registers[number] = context[number];
	walker->state.machine = UNWIND_AARCH64;
	unwind_start(&walker->state, context[UNWIND_REGISTERS]);
	if (is_32_bit)
		walker->end = WALK_UNSUPPORTED_MACHINE;
}
#endif

ALWAYS_INLINE void start_walk(struct walker *walker, void *context, uint64_t frames, uint64_t mode)
{
	struct unwind_state *state = &walker->state;
	bool is_32_bit = mode & STACK_AT_32_BIT;

	walker->end = WALK_GOES_ON;
	walker->word_count = 1;
	walker->retries = 0;
	walker->window_reach = 0;
	walker->word_mask = is_32_bit ? UINT32_MAX : UINT64_MAX;
	state->word_size = is_32_bit ? 4 : 8;
	state->address_mask = stack_config.address_mask;
	state->frames_left = frames;
	state->follows_fp = (mode & STACK_MODE_MASK) == STACK_MODE_FP;
	state->with_addresses = !!(mode & STACK_WITH_ADDRESSES);
	state->met_signal = false;
	take_registers(walker, context, is_32_bit);
	/* The kernel has already put the real return address in the pc. */
	if (mode & STACK_AT_TRAMPOLINE)
		state->is_exact = false;
}

#define RAW_HEAD_BYTES 3072
#define RAW_RANGE_BYTES (RAW_STACK_BYTES - RAW_HEAD_BYTES)

_Static_assert(sizeof(struct stack_sample) + SAMPLE_TAIL_BYTES <= RAW_HEAD_BYTES, "it fits");

/* Copies as much of a range as `room` allows, and cuts the range to that. */
ALWAYS_INLINE uint64_t copy_range(uint8_t *to, struct stack_range *range, uint64_t room)
{
	uint64_t size = range->end - range->start;

	KEEP_CHECKS(size);
	if (size > room)
		size = room;
	if (!read_user(to, size, range->start))
		size = 0;
	range->end = range->start + size;
	return size;
}

/*
 * A raw sample must name every mapping that its walk will meet. Walking first finds them, and how
 * much of the stack matters. Where that walk stops early, searching the stack does.
 */
ALWAYS_INLINE void capture_raw(struct walker *walker, void *context, struct blob *out,
			       uint64_t frames, uint64_t mode)
{
	struct stack_sample *sample = &walker->sample;
	bool is_walked = (walker->words[0] == WALK_COMPLETE || walker->words[0] == WALK_AT_LIMIT) &&
			 !walker->state.met_signal;
	uint64_t top = walker->state.sp, head, size;

	start_walk(walker, context, frames, mode);
	if (is_walked) {
		uint64_t sp = walker->state.sp, in_page = sp % STACK_WINDOW_BYTES;

		sample->failure = WALK_GOES_ON;
		sample->word_count = 0;
		sample->state = walker->state;
		sample->ranges[0].start = sp - (in_page < RED_ZONE ? in_page : RED_ZONE);
		sample->ranges[0].end = top;
		sample->ranges[1] = (struct stack_range){ 0 };
	} else {
		sample->failure = walker->end ?: stack_take_sample(walker->slot, true);
	}
	sample->is_raw = true;
	sample->token = sample->pending_id = 0;
	head = stack_close_sample(walker->slot);
	if (head > RAW_HEAD_BYTES)
		return;
	if (sample->ranges[1].end) {
		size = copy_range(out->bytes + head, &sample->ranges[0], RAW_RANGE_BYTES / 2);
		size += copy_range(out->bytes + head + size, &sample->ranges[1],
				   RAW_RANGE_BYTES / 2);
	} else {
		size = copy_range(out->bytes + head, &sample->ranges[0], RAW_RANGE_BYTES);
	}
	bpf_probe_read_kernel(out->bytes, head, sample);
	out->length = head + size;
}

#define SHORT_STACK_WORDS 48

/* For a short stack the helper's own calls cost more than the copy. */
ALWAYS_INLINE void copy_words(const struct walker *walker, struct blob *out, uint64_t capacity)
{
	uint64_t count = walker->word_count, size = count * 8;
	uint64_t *to = (uint64_t *)out->bytes;

	if (size > capacity || size > sizeof(walker->words))
		return;
	out->length = size;
	if (count > SHORT_STACK_WORDS || capacity < SHORT_STACK_WORDS * 8) {
		bpf_probe_read_kernel(to, size, walker->words);
		return;
	}
	KEEP_CHECKS(to);
#pragma nounroll
	for (uint64_t first = 0; first < SHORT_STACK_WORDS && first < count; first += 8)
		__builtin_memcpy(&to[first], &walker->words[first], 8 * sizeof(*to));
}

enum capture_kind {
	CAPTURE_NATIVE,
	CAPTURE_WITH_PYTHON,
	CAPTURE_RAW,
};

ALWAYS_INLINE void capture(void *context, struct blob *out, uint64_t frames, uint64_t mode,
			   uint64_t slot, enum capture_kind kind)
{
	struct walker *walker = walker_of(slot);
	bool is_python = false;

	out->length = out->flags = 0;
	if (!walker)
		return;
	walker->slot = slot;
	start_walk(walker, context, frames, mode);
	if (mode & STACK_AT_TRAMPOLINE) {
		walker_add_word(walker,
				frame_make(FRAME_ID_BINDING, bpf_get_attach_cookie(context) >> 32));
		walker->state.frames_left--;
	}
	take_task(walker);
	if (!walker->end)
		walker->end = stack_quick_frames(slot);
	if (!walker->end)
		stack_walk(slot);
	walker->words[0] = walker->end;
	walker->last_top = walker->state.sp;
	if (walker->end == WALK_DEFERRED) {
		/* A sample keeps only the regions of the rest of the stack. */
		is_python = kind == CAPTURE_WITH_PYTHON && python_find_interpreter(slot);
		walker->words[0] = stack_take_sample(slot, false) ?: stack_send_sample(slot);
		if (walker->words[0] == WALK_DEFERRED)
			walker_add_word(walker, walker->sample.token);
	}
	if (kind == CAPTURE_RAW) {
		capture_raw(walker, context, out, frames, mode);
		return;
	}
	if (kind == CAPTURE_WITH_PYTHON && (is_python || python_find_interpreter(slot)))
		python_add_frames(slot, frames);
	if (mode & STACK_WITH_ADDRESSES)
		walker->words[0] |= HEADER_HAS_ADDRESSES;
	copy_words(walker, out, stack_blob_capacity(frames, mode));
}

/* Even code that cannot run costs the verifier time, so a program links just one of these. */
void stack_capture(void *context, struct blob *out, uint64_t frames, uint64_t mode, uint64_t slot)
{
	capture(context, out, frames, mode, slot, CAPTURE_NATIVE);
}

void stack_capture_with_python(void *context, struct blob *out, uint64_t frames, uint64_t mode,
			       uint64_t slot)
{
	capture(context, out, frames, mode, slot, CAPTURE_WITH_PYTHON);
}

void stack_capture_raw(void *context, struct blob *out, uint64_t frames, uint64_t mode,
		       uint64_t slot)
{
	capture(context, out, frames, mode, slot, CAPTURE_RAW);
}

/* Means nothing for a stack that user space is to finish. */
uint64_t stack_depth(struct blob *stack)
{
	uint64_t header, count = stack->length / 8;

	if (!count)
		return 0;
	header = *(uint64_t *)stack->bytes;
	if (header >> HEADER_DEPTH_SHIFT)
		return header >> HEADER_DEPTH_SHIFT;
	count--;
	/* A function that has returned has no address. */
	return header & HEADER_HAS_ADDRESSES ? (count + 1) / 2 : count;
}
