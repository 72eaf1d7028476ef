/*
 * A read costs as much as copying a few KB, and the objects of one module tend to be neighbours. So
 * for each page there is a span: the part of it that recent hits have needed. The first view of a
 * page in a hit copies its whole span, and the others need no call. No bytes outlive their hit.
 */
#include "bpf/python_walker.h"

#define SPAN_STEP 256
#define SERIALS_REMEMBERED_BITS 10
#define FROM_STACK_BYTES 112

/* Saves a read for what the interpreter's loop keeps on the C stack. */
ALWAYS_INLINE bool copy_from_native_walk(struct python_walker *python, uint8_t *to,
					 uint64_t address, uint64_t size)
{
	const struct walker *walker = walker_of(python->slot);
	const uint8_t *from;
	uint64_t offset;

	if (!walker)
		return false;
	offset = address - walker->window_start;
	KEEP_CHECKS(offset);
	if (offset > sizeof(walker->window) - FROM_STACK_BYTES || size > FROM_STACK_BYTES ||
	    offset + size > walker->window_reach)
		return false;
	from = &walker->window[offset];
	KEEP_CHECKS(from);
	__builtin_memcpy(__builtin_assume_aligned(to, 8), __builtin_assume_aligned(from, 8),
			 FROM_STACK_BYTES);
	return true;
}

VERIFIED_ONCE(3) long python_fetch(uint64_t slot, uint64_t address, uint64_t size)
{
	uint64_t start = address & -SPAN_STEP, end = (address + size + SPAN_STEP - 1) & -SPAN_STEP;
	struct python_walker *python = python_of(slot);
	struct python_span *span;
	uint64_t at;

	if (!python)
		return -1;
	if (python->copied > PYTHON_COPY_BYTES - PYTHON_LONGEST_SPAN)
		forget_copies(python);
	at = python->copied;
	KEEP_CHECKS(at);
	if (at > PYTHON_COPY_BYTES - PYTHON_LONGEST_SPAN)
		return -1;
	if (copy_from_native_walk(python, &python->copies[at], address, size))
		return at;
	span = span_of(python, address);
	if (!((span->start ^ address) >> PYTHON_SPAN_BITS) &&
	    !((span->serial ^ python->serial) >> SERIALS_REMEMBERED_BITS)) {
		if (span->start < start)
			start = span->start;
		if (span->start + span->size > end)
			end = span->start + span->size;
	}
	end -= start;
	KEEP_CHECKS(end);
	if (end > PYTHON_LONGEST_SPAN)
		return -1;
	if (bpf_probe_read_user(&python->copies[at], end, (void *)start)) {
		/* It may be paged out, or the span may be another process's. */
		span->start = span->size = 0;
		KEEP_CHECKS(size);
		return size > PYTHON_LONGEST_VIEW || bpf_copy_from_user(&python->copies[at], size,
									(void *)address)
			       ? -1
			       : at;
	}
	*span = (struct python_span){ start, python->serial, end, at };
	python->copied = at + end;
	return at + address - start;
}
