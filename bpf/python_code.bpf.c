/*
 * Gives a code object its id. Its address says nothing: once it is freed, the next one is likely to
 * get that address, and those of its name and line table too. So all three are read and hashed.
 */
#include "bpf/python_walker.h"

#define FIRST_READ 256 /* most objects are shorter */
#define HASH_BLOCK 32
#define HASH_BLOCKS_A_ROUND 8
#define SMALLEST_PAGE 4096

static long hash_blocks(uint64_t round __attribute__((unused)), struct python_walker **context)
{
	struct python_walker *python = *context;
	uint64_t at = python->hashed, hash = python->hash, left = python->hash_end - at;
	const uint64_t *words;

	KEEP_CHECKS(at);
	if (at > sizeof(python->code.bytes) - HASH_BLOCK * HASH_BLOCKS_A_ROUND)
		return 1;
	words = (const uint64_t *)&python->code.bytes[at];
	KEEP_CHECKS(words);
#pragma nounroll
	for (uint64_t block = 0; block < HASH_BLOCKS_A_ROUND && block * HASH_BLOCK < left;
	     block++) {
		hash = mix(mix(mix(mix(hash, words[0]), words[1]), words[2]), words[3]);
		words += HASH_BLOCK / sizeof(*words);
	}
	python->hash = hash;
	python->hashed += HASH_BLOCK * HASH_BLOCKS_A_ROUND;
	return left <= HASH_BLOCK * HASH_BLOCKS_A_ROUND;
}

/* Where a string's characters start in it. 0 if they are elsewhere, as in a subclass of str. */
ALWAYS_INLINE uint64_t characters_offset(const struct python_layout *layout, uint8_t state)
{
	if (!(state & PYTHON_STRING_IS_COMPACT))
		return 0;
	return state & PYTHON_STRING_IS_ASCII ? layout->ascii_data : layout->compact_data;
}

/* Appends the str or bytes at that address to python->code. Returns whether it could. */
VERIFIED_ONCE(3) long python_take_part(uint64_t slot, uint64_t part, uint64_t address)
{
	struct python_walker *python = python_of(slot), *context;
	uint64_t start, got, header = PYTHON_BYTES_DATA, width = 1, most = PYTHON_LINES_BYTES, size;
	uint8_t *to;

	if (!python || part >= PYTHON_PART_COUNT)
		return false;
	context = python;
	start = python->code.size;
	got = SMALLEST_PAGE - address % SMALLEST_PAGE;
	if (got > FIRST_READ)
		got = FIRST_READ;
	if (got <= PYTHON_STRING_STATE)
		got = PYTHON_STRING_STATE + 1;
	KEEP_CHECKS(start);
	KEEP_CHECKS(got);
	if (start > PYTHON_LAST_PART || got > FIRST_READ)
		return false;
	to = &python->code.bytes[start];
	if (!read_user(to, got, address))
		return false;
	if (part != PYTHON_LINES) {
		header = characters_offset(&python->layout, to[PYTHON_STRING_STATE]);
		width = to[PYTHON_STRING_STATE] >> PYTHON_STRING_KIND_SHIFT & 7;
		most = PYTHON_NAME_BYTES;
	}
	size = FIELD_AT(uint64_t, to, PYTHON_OBJECT_LENGTH) * width;
	if (size > most)
		size = most;
	python->code.parts[part] = (struct python_text){ start + header, size, width };
	if (!header) {
		bpf_copy_from_user(to, 8, (void *)address + python->layout.compact_data);
		address = FIELD_AT(uint64_t, to, 0);
		got = 0;
	}
	python->hash = mix(python->hash, size << 8 | width);
	python->hashed = start + header;
	size += header;
	python->hash_end = start + size;
	python->code.size = (start + size + HASH_BLOCK) & ~7ULL;
	KEEP_CHECKS(size);
	if (size > PYTHON_LINES_BYTES + FIRST_READ || (size > got && !read_user(to, size, address)))
		return false;
	to += size;
	KEEP_CHECKS(to);
	__builtin_memset(__builtin_assume_aligned(to, 8), 0, HASH_BLOCK);
	bpf_loop(PYTHON_LINES_BYTES / HASH_BLOCK, hash_blocks, &context, 0);
	return true;
}

/* Tells user space before anyone can use the id. If another hit was faster, both ids work. */
ALWAYS_INLINE uint32_t announce(struct python_walker *python)
{
	struct python_code_record *code = &python->code;
	uint64_t size = offsetof(struct python_code_record, bytes) + code->size;

	if (python_shared.last_code_id >= PYTHON_CODE_COUNT - 1)
		return 0;
	code->type = STACK_RECORD_PYTHON_CODE;
	code->id = __sync_fetch_and_add(&python_shared.last_code_id, 1) + 1;
	KEEP_CHECKS(size);
	if (size > sizeof(*code) || bpf_ringbuf_output(&stack_ring, code, size, 0)) {
		/* Or a full ring would use up the ids. */
		__sync_val_compare_and_swap(&python_shared.last_code_id, code->id, code->id - 1);
		return 0;
	}
	bpf_map_update_elem(&python_codes, &python->hash, &code->id, BPF_NOEXIST);
	return code->id;
}

VERIFIED_ONCE(2) long python_code_id(uint64_t slot, uint64_t address)
{
	struct python_walker *python = python_of(slot);
	struct python_code_record *code;
	uint32_t *id;

	if (!python || !read_object(python, address, python->layout.code_size))
		return 0;
	code = &python->code;
	code->size = 0;
	code->minor = python->layout.minor;
	code->first_line = OBJECT_FIELD(int32_t, python, code_first_line);
	code->first_traceable =
		code->minor == 10 ? -1 : OBJECT_FIELD(int32_t, python, code_first_traceable);
	python->hash = mix(mix(mix(control.seed[0], code->minor), code->first_line),
			   code->first_traceable);
	if (!python_take_part(slot, PYTHON_NAME, OBJECT_FIELD(uint64_t, python, code_name)) ||
	    !python_take_part(slot, PYTHON_FILE, OBJECT_FIELD(uint64_t, python, code_file)) ||
	    !python_take_part(slot, PYTHON_LINES, OBJECT_FIELD(uint64_t, python, code_lines)))
		return 0;
	id = bpf_map_lookup_elem(&python_codes, &python->hash);
	return id ? *id : announce(python);
}
