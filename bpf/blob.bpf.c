/* Copying, comparing and digesting what is in the scratch. */
#include "bpf/scratch.h"

#define WORD 8
#define WORDS_A_STEP 4
#define STEP ((int64_t)WORD * WORDS_A_STEP)
/* A callback costs as much as digesting 8 words, and each step written out costs the verifier. */
#define STEPS_A_CALLBACK 4

static __always_inline uint32_t length_of(uint64_t blob)
{
	return ((struct blob *)in_scratch(blob))->length;
}

static __always_inline uint64_t bytes_of(uint64_t blob)
{
	return blob + sizeof(struct blob);
}

static __always_inline void move(uint64_t to, uint64_t from, uint64_t size)
{
	bpf_probe_read_kernel(in_scratch(to), movable(size), in_scratch(from));
}

/* The word with all but its first `count` bytes zeroed; count may be any number. No branches. */
static __always_inline uint64_t first_bytes(uint64_t word, int64_t count)
{
	uint64_t is_partial = (count - WORD) >> 63, is_past_end = count >> 63;

	KEEP_CHECKS(is_partial);
	KEEP_CHECKS(is_past_end);
	return word & ~(-1ULL << (count & 7) * 8 & is_partial) & ~is_past_end;
}

/* Like all that make a blob, it returns the length. */
VERIFIED_ONCE(3) long blob_copy(uint64_t to, uint64_t from, uint64_t capacity)
{
	struct blob header = *(struct blob *)in_scratch(from);

	if (header.length > capacity) {
		header.length = capacity;
		header.flags |= BLOB_CUT;
	}
	*(struct blob *)in_scratch(to) = header;
	move(bytes_of(to), bytes_of(from), header.length);
	return header.length;
}

VERIFIED_ONCE(3) long blob_prefix(uint64_t to, uint64_t from, uint64_t length)
{
	if (blob_copy(to, from, length) == (long)length)
		((struct blob *)in_scratch(to))->flags &= ~BLOB_CUT;
	return 0;
}

VERIFIED_ONCE(2) long blob_pad(uint64_t blob, uint64_t room)
{
	uint64_t length = length_of(blob);

	return bpf_probe_read_kernel(in_scratch(bytes_of(blob) + length), movable(room - length),
				     zeroes);
}

VERIFIED_ONCE(3) long blob_append(uint64_t to, uint64_t from, uint64_t capacity)
{
	struct blob *blob = in_scratch(to);
	const struct blob *tail = in_scratch(from);
	uint64_t room = capacity - blob->length, length = tail->length;

	blob->flags |= tail->flags & ~BLOB_NULL;
	if (length > room) {
		length = room;
		blob->flags |= BLOB_CUT;
	}
	move(bytes_of(to) + blob->length, bytes_of(from), length);
	blob->length += length;
	return 0;
}

static long end_at_nul(uint32_t index, uint64_t *blob)
{
	if (*(char *)in_scratch(bytes_of(*blob) + index))
		return 0;
	*(struct blob *)in_scratch(*blob) = (struct blob){ .length = index };
	return 1;
}

VERIFIED_ONCE(1) long blob_end_at_nul(uint64_t blob)
{
	return bpf_loop(length_of(blob), end_at_nul, &blob, 0);
}

/* `length` bytes, up to the capacity. NULs stand in for those past the `available` ones. */
VERIFIED_ONCE(5)
long blob_of_bytes(uint64_t to, uint64_t from, int64_t available, uint64_t length,
		   uint64_t capacity)
{
	struct blob *blob = in_scratch(to);
	uint64_t size = at_most(length, capacity);

	blob->length = available > 0 ? at_most(available, size) : 0;
	move(bytes_of(to), from, blob->length);
	blob_pad(to, size);
	*blob = (struct blob){ .length = size, .flags = length > size ? BLOB_CUT : 0 };
	return (long)size;
}

VERIFIED_ONCE(5)
long string_of_bytes(uint64_t to, uint64_t from, int64_t available, uint64_t limit,
		     uint64_t capacity)
{
	blob_of_bytes(to, from, available, available > 0 ? at_most(limit, available) : 0, capacity);
	blob_end_at_nul(to);
	return length_of(to);
}

struct comparison {
	uint64_t left, right;
	int64_t remaining;
};

/* Stops with bytes remaining only at a difference. */
static long compare_word(uint32_t index __attribute__((unused)), struct comparison *c)
{
	uint64_t difference = *(uint64_t *)in_scratch(c->left) ^ *(uint64_t *)in_scratch(c->right);

	if (first_bytes(difference, c->remaining))
		return 1;
	c->left += WORD;
	c->right += WORD;
	c->remaining -= WORD;
	return 0;
}

VERIFIED_ONCE(3) long bytes_differ(uint64_t left, uint64_t right, uint64_t size)
{
	struct comparison comparison = { left, right, (int64_t)size };

	bpf_loop((size + WORD - 1) / WORD, compare_word, &comparison, 0);
	return comparison.remaining > 0;
}

VERIFIED_ONCE(3) long blobs_differ(uint64_t left, uint64_t right, uint64_t limit)
{
	uint64_t length = at_most(length_of(left), limit);

	if (length != at_most(length_of(right), limit))
		return 1;
	return bytes_differ(bytes_of(left), bytes_of(right), length);
}

struct search {
	uint64_t text, needle, size;
	long position;
};

static long match_at(uint32_t position, struct search *search)
{
	if (bytes_differ(search->text + position, search->needle, search->size))
		return 0;
	search->position = position;
	return 1;
}

VERIFIED_ONCE(2) long blob_find(uint64_t text, uint64_t needle)
{
	struct search search = { bytes_of(text), bytes_of(needle), length_of(needle), -1 };

	if (search.size <= length_of(text))
		bpf_loop(length_of(text) - search.size + 1, match_at, &search, 0);
	return search.position;
}

struct digesting {
	uint64_t low, high, from;
	int64_t remaining;
};

/* The lanes see each word in opposite byte orders, so no difference cancels in both. */
static __always_inline void mix(uint64_t *low, uint64_t *high, uint64_t word)
{
	*low = (*low ^ word) * 0x9e3779b97f4a7c15ULL;
	*low ^= *low >> 32;
	*high = (*high + __builtin_bswap64(word)) * 0xd6e8feb86659fd93ULL;
	*high ^= *high >> 29;
}

static __always_inline void digest_steps(struct digesting *d, int steps)
{
	const uint64_t *words = in_scratch(d->from);
	uint64_t low = d->low, high = d->high;

#pragma unroll
	for (int i = 0; i < steps * WORDS_A_STEP; i++)
		mix(&low, &high, words[i]);
	*d = (struct digesting){ low, high, d->from + steps * STEP, d->remaining - steps * STEP };
}

static long digest_block(uint32_t index __attribute__((unused)), struct digesting *d)
{
	digest_steps(d, STEPS_A_CALLBACK);
	return 0;
}

/*
 * Digests `size` bytes, or a blob if that is 0, into the two words at `digest`. They are where a
 * key's earlier parts left them, unless it `starts` here. Places are in the hit's frame.
 */
VERIFIED_ONCE(5)
long digest_part(uint64_t hit, uint64_t digest, uint64_t place, uint64_t size, uint64_t starts)
{
	uint64_t *lanes = in_scratch(hit + digest);
	struct digesting digesting = { lanes[0], lanes[1], hit + place, (int64_t)size };
	const uint64_t *rest;

	if (starts) {
		digesting.low = control.seed[0];
		digesting.high = control.seed[1];
	}
	if (!size)
		digesting.remaining = (int64_t)sizeof(struct blob) + length_of(hit + place);
	bpf_loop((uint64_t)digesting.remaining / (STEP * STEPS_A_CALLBACK), digest_block,
		 &digesting, 0);
	if (digesting.remaining >= 2 * STEP)
		digest_steps(&digesting, 2);
	if (digesting.remaining >= STEP)
		digest_steps(&digesting, 1);
	rest = in_scratch(digesting.from);
	for (int64_t i = 0; i < WORDS_A_STEP; i++)
		mix(&digesting.low, &digesting.high,
		    first_bytes(rest[i], digesting.remaining - i * WORD));
	lanes[0] = digesting.low;
	lanes[1] = digesting.high;
	return 0;
}

/* Only NULs follow a task's name, so its length is the count of the other bytes. */
static __always_inline long finish_comm(struct blob *blob)
{
	const uint64_t low_bits = 0x7f7f7f7f7f7f7f7fULL;
	uint64_t *words = (uint64_t *)blob->bytes, filled = 0;

	for (int i = 0; i < 2; i++)
		filled += ((((words[i] & low_bits) + low_bits) | words[i]) & ~low_bits) >> 7;
	blob->length = filled * 0x0101010101010101ULL >> 56;
	blob->flags = 0;
	return blob->length;
}

VERIFIED_ONCE(1) long read_comm(uint64_t to)
{
	struct blob *blob = in_scratch(to);
	uint64_t *words = (uint64_t *)blob->bytes;

	words[0] = words[1] = 0; /* 6.1 does not pad */
	bpf_get_current_comm(words, 2 * WORD);
	return finish_comm(blob);
}

extern char task_comm_offset; /* see TASK_COMM_OFFSET */

/* Two loads in place of a helper that is a fifth of an event's cost. Needs the kernel's BTF. */
long load_task_comm(uint64_t to, const char *task)
{
	const char *name = task + CONSTANT(task_comm_offset);
	struct blob *blob = in_scratch(to);
	uint64_t *words = (uint64_t *)blob->bytes;

	KEEP_CHECKS(name);
	words[0] = ((const uint64_t *)name)[0];
	words[1] = ((const uint64_t *)name)[1];
	return finish_comm(blob);
}

VERIFIED_ONCE(1) long load_comm(uint64_t to)
{
	return load_task_comm(to, (char *)bpf_get_current_task_btf());
}
