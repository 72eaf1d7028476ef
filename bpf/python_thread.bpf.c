/*
 * Finds the running thread's PyThreadState, whether or not it holds the GIL. Its thread_id is
 * pthread_self(), which in glibc and musl is the thread pointer, or on aarch64 a little below it.
 */
#include "bpf/python_walker.h"

#define LARGEST_PTHREAD 4096
#define MOST_THREADS 65536
#define MOST_SEARCHES 16

/*
 * A thread can have several states: one for each interpreter, and up to 3.11 those of threads that
 * it is starting. The one that counts has a frame. Moves python->thread on to the next.
 */
ALWAYS_INLINE bool is_running_thread(struct python_walker *python, uint64_t thread)
{
	bool is_read = read_object(python, thread, python->layout.thread_id + sizeof(uint64_t));
	uint64_t previous = FIELD_AT(uint64_t, python->object, PYTHON_THREAD_PREVIOUS);

	python->list_changed |= !is_read || previous != python->last_thread;
	python->last_thread = thread;
	python->last_interpreter = FIELD_AT(uint64_t, python->object, PYTHON_THREAD_INTERPRETER);
	python->link = previous ? previous + python->layout.thread_next
				: python->last_interpreter + python->layout.interpreter_threads;
	python->thread = OBJECT_FIELD(uint64_t, python, thread_next);
	if (!is_read || (python->thread_pointer - OBJECT_FIELD(uint64_t, python, thread_id) >=
				 LARGEST_PTHREAD &&
			 !(python->is_alone && !python->thread)))
		return false;
	python->is_tracing = OBJECT_FIELD(uint32_t, python, thread_tracing);
	python->frame = OBJECT_FIELD(uint64_t, python, thread_frame);
	if (python->layout.thread_cframe)
		read_cframe(python, OBJECT_FIELD(uint64_t, python, thread_cframe));
	if (!python->layout.thread_frame)
		python->frame = python->outer_frame;
	return python->frame;
}

ALWAYS_INLINE uint64_t *cached_thread(const struct python_walker *python)
{
	return &python_shared.thread_cache[mix(python->process, python->thread_pointer) >>
					   (64 - PYTHON_THREAD_CACHE_BITS)];
}

/*
 * The first round tries the state that this thread had at its last hit. Other threads may leave the
 * list while it is searched; if its links did not agree, it is searched again.
 */
static long try_thread(uint64_t round, struct python_walker **context)
{
	struct python_walker *python = *context;
	const struct python_layout *layout = &python->layout;
	uint64_t thread = python->thread, interpreter = python->interpreter;

	if (thread && is_running_thread(python, thread)) {
		uint64_t entry = thread | (mix(0, python->last_interpreter) & ~FRAME_OFFSET_MASK);

		if (round)
			*cached_thread(python) = entry;
		/* Freed memory may keep the id, but not both its interpreter and its link. */
		if (round || (entry == *cached_thread(python) &&
			      read_pointer(python, python->link) == thread))
			return 1;
		python->frame = 0;
	}
	if (round && thread)
		return 0;
	if (!round || (!interpreter && python->list_changed && --python->searches_left)) {
		interpreter = read_pointer(python, python->runtime + layout->runtime_interpreters);
		python->list_changed = false;
	}
	if (!interpreter)
		return 1;
	python->last_thread = 0;
	python->interpreter = read_pointer(python, interpreter + layout->interpreter_next);
	python->thread = read_pointer(python, interpreter + layout->interpreter_threads);
	return 0;
}

/*
 * On aarch64 the kernel learns a thread pointer from clone() or at a context switch. So in a
 * process with one thread, the oldest state is taken if no other matches.
 */
ALWAYS_INLINE bool pointer_may_be_stale(void *task __attribute__((unused)))
{
#ifdef TRACE_ARCH_aarch64
	void *signal = KERNEL_FIELD(void *, task, TASK_SIGNAL);

	return signal && KERNEL_FIELD(uint32_t, signal, SIGNAL_THREADS) == 1;
#else
	return false;
#endif
}

VERIFIED_ONCE(1) long python_find_thread(uint64_t slot)
{
	struct python_walker *python = python_of(slot), *context;
	void *task = bpf_get_current_task_btf();

	if (!python)
		return false;
	context = python;
	python->thread_pointer = KERNEL_FIELD(uint64_t, task, TASK_THREAD_POINTER);
	python->is_alone = pointer_may_be_stale(task);
	python->thread = python->is_alone ? 0 : *cached_thread(python) & FRAME_OFFSET_MASK;
	python->frame = 0;
	python->searches_left = MOST_SEARCHES;
	bpf_loop(MOST_THREADS, try_thread, &context, 0);
	return python->frame != 0;
}
