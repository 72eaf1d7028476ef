/*
 * Reads of the target's memory. A read that fails is counted, and never looks like a value.
 *
 * Only the helper that may sleep can read a page which the target has not touched. A loop over a
 * map holds the RCU read lock and must not even contain it, so each read has an _awake twin.
 */
#include "bpf/scratch.h"

/* No architecture that we run on has smaller pages. */
#define PAGE_SIZE 4096
#define COMM_SIZE 16

#define XARRAY_NODE 2
#define XARRAY_SLOTS 64
#define XARRAY_LEVELS 4 /* enough for every pid */

#define AND_AWAKE(name, arguments, parameters, call)          \
	VERIFIED_ONCE(arguments) long name parameters         \
	{                                                     \
		const bool may_sleep = true;                  \
		return call;                                  \
	}                                                     \
	VERIFIED_ONCE(arguments) long name##_awake parameters \
	{                                                     \
		const bool may_sleep = false;                 \
		return call;                                  \
	}

/* The helper that may sleep comes second: a hardened kernel takes a global lock to check it. */
static __always_inline long read_target(bool may_sleep, void *to, uint64_t size, uint64_t address)
{
	long result = bpf_probe_read_user(to, size, (void *)address);

	return result && may_sleep ? bpf_copy_from_user(to, size, (void *)address) : result;
}

VERIFIED_ONCE(2) long note_fault(uint64_t hit, uint64_t failure)
{
	((struct hit *)in_scratch(hit))->faults++;
	count_in_state(failure);
	return 0;
}

VERIFIED_ONCE(3) long fetch_operand(uint64_t to, uint64_t address, uint64_t size)
{
	struct fetched *fetched = in_scratch(to);

	fetched->value = 0;
	fetched->has_failed = read_target(true, &fetched->value, at_most(size, 8), address);
	return (long)fetched->value;
}

static __always_inline long scalar_at(bool may_sleep, uint64_t hit, uint64_t address, uint64_t size,
				      uint64_t failure)
{
	long value = 0;

	if (read_target(may_sleep, &value, at_most(size, 8), address))
		note_fault(hit, failure);
	return value;
}

static __always_inline long memory_at(bool may_sleep, uint64_t hit, uint64_t to, uint64_t address,
				      uint64_t size_and_failure)
{
	uint64_t size = movable((uint32_t)size_and_failure);

	if (read_target(may_sleep, in_scratch(to), size, address))
		note_fault(hit, size_and_failure >> 32);
	return 0;
}

static __always_inline long mark(struct blob *blob, uint32_t flags)
{
	blob->length = 0;
	blob->flags = flags;
	return 0;
}

static __always_inline long bytes_at(bool may_sleep, uint64_t hit, uint64_t to, uint64_t address,
				     uint64_t length, uint64_t capacity_and_failure)
{
	struct blob *blob = in_scratch(to);
	uint32_t capacity = capacity_and_failure;

	if (!address)
		return mark(blob, BLOB_NULL);
	blob->flags = length > capacity ? BLOB_CUT : 0;
	blob->length = length > capacity ? capacity : length;
	if ((int64_t)length >= 0 &&
	    !read_target(may_sleep, blob->bytes, movable(blob->length), address))
		return blob->length;
	note_fault(hit, capacity_and_failure >> 32);
	return mark(blob, BLOB_UNREADABLE);
}

struct string_read {
	uint64_t to, address, size;
	long result;
};

static __always_inline long read_present_pages(struct string_read *read)
{
	struct blob *blob = in_scratch(read->to);
	long size =
		bpf_probe_read_user_str(blob->bytes, movable(read->size), (void *)read->address);

	/* Older kernels count the NUL of every string but the empty one. */
	return size ? size : 1;
}

/* One page at a time, so that nothing past the string's end is touched. */
static long touch_page_and_retry(uint32_t page, struct string_read *read)
{
	uint64_t address = (read->address & -PAGE_SIZE) + (uint64_t)page * PAGE_SIZE;
	char byte;

	if (read_target(true, &byte, 1, page ? address : read->address))
		return 1;
	read->result = read_present_pages(read);
	return read->result > 0;
}

/* Up to the NUL, `limit` bytes or the capacity. Only the capacity cuts a string. */
static __always_inline long string_at(bool may_sleep, uint64_t hit, uint64_t to, uint64_t address,
				      uint64_t limit, uint64_t capacity_and_failure)
{
	uint32_t capacity = capacity_and_failure;
	struct string_read read = { to, address, limit < capacity ? limit : capacity, 0 };
	struct blob *blob = in_scratch(to);
	char *last, next;

	if (!address || !read.size)
		return mark(blob, address ? 0 : BLOB_NULL);
	read.result = read_present_pages(&read);
	if (read.result <= 0 && may_sleep)
		bpf_loop(read.size / PAGE_SIZE + 2, touch_page_and_retry, &read, 0);
	if (read.result <= 0) {
		note_fault(hit, capacity_and_failure >> 32);
		return mark(blob, BLOB_UNREADABLE);
	}
	blob->length = read.result - 1;
	blob->flags = 0;
	if ((uint64_t)read.result < read.size)
		return blob->length;

	/* The helper put a NUL in place of the last byte, and may not read one more. */
	last = in_scratch(to + sizeof(*blob) + read.size - 1);
	read_target(may_sleep, last, 1, address + read.size - 1);
	if (!*last)
		return blob->length;
	blob->length = read.size;
	if (limit > capacity && (read_target(may_sleep, &next, 1, address + read.size) || next))
		blob->flags = BLOB_CUT;
	return blob->length;
}

AND_AWAKE(read_scalar, 4, (uint64_t hit, uint64_t address, uint64_t size, uint64_t failure),
	  scalar_at(may_sleep, hit, address, size, failure))
AND_AWAKE(read_memory, 4, (uint64_t hit, uint64_t to, uint64_t address, uint64_t size),
	  memory_at(may_sleep, hit, to, address, size))
AND_AWAKE(read_bytes, 5,
	  (uint64_t hit, uint64_t to, uint64_t address, uint64_t size, uint64_t room),
	  bytes_at(may_sleep, hit, to, address, size, room))
AND_AWAKE(read_string, 5,
	  (uint64_t hit, uint64_t to, uint64_t address, uint64_t limit, uint64_t room),
	  string_at(may_sleep, hit, to, address, limit, room))

/* A field of the current thread's task_struct. */
long task_word(uint64_t field_offset)
{
	long word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (char *)bpf_get_current_task() + field_offset);
	return word;
}

/* A 32-bit C library keeps it as the base of the thread's first segment descriptor. */
long thread_pointer_32(uint64_t field_offset)
{
	uint64_t descriptor = task_word(field_offset);

	return (long)((descriptor >> 16 & 0xffffff) | (descriptor >> 56) << 24);
}

/* 0 where there is none. */
VERIFIED_ONCE(1) uint64_t kernel_word(uint64_t address)
{
	uint64_t word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* What a kernel xarray has at the index, or 0. A node is tagged, and starts with its shift. */
VERIFIED_ONCE(3) uint64_t xarray_find(uint64_t entry, uint64_t index, uint64_t slots_offset)
{
	for (int level = 0; level < XARRAY_LEVELS && (entry & 3) == XARRAY_NODE; level++) {
		uint64_t node = entry - XARRAY_NODE, shift = kernel_word(node) & 63;
		uint64_t slot = index >> shift;

		if (slot >= XARRAY_SLOTS)
			return 0;
		entry = kernel_word(node + slots_offset + slot * 8);
		if (!shift)
			return entry;
		index -= slot << shift;
	}
	return 0;
}

VERIFIED_ONCE(2) long read_task_comm(uint64_t to, uint64_t address)
{
	struct blob *blob = in_scratch(to);
	long size = bpf_probe_read_kernel_str(blob->bytes, COMM_SIZE, (void *)address);

	*blob = (struct blob){ .length = size > 0 ? size - 1 : 0 };
	return 0;
}

/* Returns whether the blob's bytes were written. */
VERIFIED_ONCE(2) long write_target(uint64_t address, uint64_t from)
{
	const struct blob *blob = in_scratch(from);
	/* The helper takes no size of 0, and Linux 6.1 learns nothing from a test for 0. */
	uint64_t size = at_most(blob->length - 1, MOST_BYTES_MOVED - 1) + 1;

	if (blob->flags || !blob->length)
		return !blob->flags;
	return !bpf_probe_write_user((void *)address, blob->bytes, size);
}
