/*
 * Tells a code object by its contents. Its address says nothing: once it is freed, the next one is
 * likely to get that address, and those of its name and line table too. So all three are hashed, in
 * small steps that are part of the loop over frames.
 */
#pragma once

#include "bpf/python_walker.h"

#define DIGEST_BLOCK 64

/* If something is unreadable, the id is 0. */
ALWAYS_INLINE enum python_step give_up(struct python_walker *python)
{
	python->digest.parts[PYTHON_FILE].object = python->digest.process = python->last_id = 0;
	return PYTHON_STEP_WORD;
}

/* Like the other steps, it returns the next. At PYTHON_STEP_WORD the id is in last_id. */
ALWAYS_INLINE enum python_step digest_start(struct python_walker *python, uint64_t address)
{
	const uint8_t *code = view(python, address, python->layout.code_size);
	struct python_digest *digest = &python->digest;
	uint64_t file, name;

	if (!code)
		return give_up(python);
	digest->first_line = LAID_OUT(int32_t, code, code_first_line);
	digest->first_traceable = LAID_OUT(int32_t, code, code_first_traceable);
	file = LAID_OUT(uint64_t, code, code_file);
	name = LAID_OUT(uint64_t, code, code_name);
	/* From 3.11 the most common names, such as <module>, are constants in _PyRuntime. */
	digest->has_name = name == digest->parts[PYTHON_NAME].object &&
			   name - python->runtime < python->layout.runtime_size &&
			   digest->process == python->process;
	digest->process = python->process;
	/* Within a hit an address is enough, and most frames have the file of the one before. */
	digest->part = file == digest->parts[PYTHON_FILE].object ? PYTHON_NAME + digest->has_name
								 : PYTHON_FILE;
	digest->parts[PYTHON_FILE].object = file;
	digest->parts[PYTHON_NAME].object = name;
	digest->parts[PYTHON_LINES].object = LAID_OUT(uint64_t, code, code_lines);
	return PYTHON_STEP_PART;
}

ALWAYS_INLINE struct python_digested *current_part(struct python_digest *digest)
{
	struct python_digested *part = &digest->parts[digest->part % (PYTHON_PART_COUNT + 1)];

	KEEP_CHECKS(part); /* keeps its address in one register */
	return part;
}

/* Finds the characters of a str, or the bytes of a line table. */
ALWAYS_INLINE enum python_step open_part(struct python_walker *python)
{
	struct python_digested *part = current_part(&python->digest);
	const struct python_layout *layout = &python->layout;
	const uint8_t *object = view(python, part->object, layout->string_state + 1);
	uint64_t start = layout->bytes_data, width = 1, most = PYTHON_LINES_BYTES, size, state;

	if (!object)
		return give_up(python);
	size = LAID_OUT(uint64_t, object, object_length);
	if (python->digest.part != PYTHON_LINES) {
		state = LAID_OUT(uint8_t, object, string_state) >> (layout->string_kind_shift & 7);
		width = state & PYTHON_STRING_KIND;
		most = PYTHON_NAME_BYTES;
		start = state & PYTHON_STRING_IS_ASCII ? layout->ascii_data : layout->compact_data;
		/* A subclass of str points at its characters. */
		if (RARELY(!(state & PYTHON_STRING_IS_COMPACT)))
			start = read_word(part->object + layout->compact_data) - part->object;
	}
	size *= width;
	part->width = width;
	part->size = python->digest.left = size < most ? size : most;
	part->address = python->digest.address = part->object + start;
	part->lanes[0] = control.seed[0];
	part->lanes[1] = mix(control.seed[1], python->digest.left << 8 | width);
	return PYTHON_STEP_PIECE;
}

ALWAYS_INLINE enum python_step view_piece(struct python_walker *python)
{
	struct python_digest *digest = &python->digest;
	uint64_t size = digest->left < PYTHON_LONGEST_VIEW ? digest->left : PYTHON_LONGEST_VIEW;

	digest->viewed = size;
	digest->left -= size;
	digest->at = copy_of(python, digest->address, size);
	digest->address += digest->viewed;
	return digest->at < PYTHON_COPY_BYTES ? PYTHON_STEP_BLOCK : give_up(python);
}

/* There are two lanes, for the CPU to work on both at once. */
ALWAYS_INLINE void hash_words(struct python_digested *part, const uint64_t *words, uint64_t size)
{
	uint64_t even = part->lanes[0], odd = part->lanes[1];

	if (size > 32) {
		even = mix(mix(even, words[0]), words[2]);
		odd = mix(mix(odd, words[1]), words[3]);
		words += 4;
	}
	if ((size - 1) & 16) {
		even = mix(even, words[0]);
		odd = mix(odd, words[1]);
		words += 2;
	}
	if ((size - 1) & 8)
		even = mix(even, *words++);
	part->lanes[0] = even;
	part->lanes[1] = mix(odd, *words << (-size * 8 & 63));
}

/* The common case of hash_block(), for a long line table. It leaves the last block. */
ALWAYS_INLINE void hash_whole_blocks(struct python_walker *python)
{
	struct python_digest *digest = &python->digest;
	struct python_digested *part = &digest->parts[PYTHON_LINES];
	uint32_t at = digest->at, end = at + digest->viewed;

	while (end - at > DIGEST_BLOCK && may_repeat()) {
		const uint64_t *words = (const uint64_t *)&python->copies[at % PYTHON_COPY_BYTES];

		KEEP_CHECKS(words);
		hash_words(part, words, DIGEST_BLOCK);
		at += DIGEST_BLOCK;
		KEEP_CHECKS(at);
	}
	digest->at = at;
	digest->viewed = end - at;
}

ALWAYS_INLINE enum python_step hash_block(struct python_walker *python)
{
	struct python_digest *digest = &python->digest;
	const uint64_t *words;
	uint64_t size;

	if (digest->part == PYTHON_LINES)
		hash_whole_blocks(python);
	size = digest->viewed < DIGEST_BLOCK ? digest->viewed : DIGEST_BLOCK;
	words = (const uint64_t *)&python->copies[digest->at % PYTHON_COPY_BYTES];
	KEEP_CHECKS(words);
	digest->at += DIGEST_BLOCK;
	digest->viewed -= size;
	if (size)
		hash_words(current_part(digest), words, size);
	if (digest->viewed)
		return PYTHON_STEP_BLOCK;
	if (digest->left)
		return PYTHON_STEP_PIECE;
	digest->part += 1 + (digest->part == PYTHON_FILE && digest->has_name);
	return digest->part == PYTHON_PART_COUNT ? PYTHON_STEP_ID : PYTHON_STEP_PART;
}

/* Each entry of the cache is an id, below those bits of the hash that did not choose the entry. */
ALWAYS_INLINE uint64_t id_of(struct python_walker *python, uint64_t hash)
{
	volatile uint64_t *cached = &python_shared.id_cache[hash % (1 << PYTHON_ID_CACHE_BITS)];
	uint64_t entry = *cached ^ (hash & ~(uint64_t)PYTHON_FIELD_MASK);

	if (entry - 1 < PYTHON_FIELD_MASK)
		return entry;
	python->digest.hash = hash;
	entry = python_code_id(python->slot) & PYTHON_FIELD_MASK;
	*cached = (hash & ~(uint64_t)PYTHON_FIELD_MASK) | entry;
	return entry;
}

ALWAYS_INLINE uint64_t whole_hash(struct python_walker *python)
{
	struct python_digest *digest = &python->digest;
	uint64_t even = python->layout.minor, odd;

	if (python->layout.minor == 10)
		digest->first_traceable = -1;
	odd = (uint64_t)digest->first_line << 32 | (uint32_t)digest->first_traceable;
	for (int part = 0; part < PYTHON_PART_COUNT; part++) {
		even = mix(even, digest->parts[part].lanes[0]);
		odd = mix(odd, digest->parts[part].lanes[1]);
	}
	return mix(even, odd);
}

ALWAYS_INLINE enum python_step digest_steps(struct python_walker *python, enum python_step step)
{
	if (step == PYTHON_STEP_PART)
		step = open_part(python);
	if (step == PYTHON_STEP_PIECE)
		step = view_piece(python);
	if (step == PYTHON_STEP_BLOCK)
		step = hash_block(python);
	if (step != PYTHON_STEP_ID)
		return step;
	python->last_id = id_of(python, whole_hash(python));
	return PYTHON_STEP_WORD;
}
