/*
 * Bounds-checked reading of untrusted bytes: ELF notes, CFI, recordings.
 *
 * Failure is sticky. A read past the end sets `failed` and gives 0 or NULL, as does every read
 * after it, so a parser reads a whole record and then checks once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *start, *at, *end;
	bool big_endian;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size, bool big_endian)
{
	const uint8_t *start = bytes ? bytes : (const uint8_t *)"";

	return (struct cursor){ start, start, start + (bytes ? size : 0), big_endian, false };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

static inline size_t cursor_position(const struct cursor *cursor)
{
	return (size_t)(cursor->at - cursor->start);
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

/* The next `size` bytes, borrowed. */
static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor->at;

	if (cursor->failed || size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return NULL;
	}
	cursor->at += size;
	return bytes;
}

static inline void cursor_skip(struct cursor *cursor, uint64_t size)
{
	cursor_bytes(cursor, size);
}

static inline void cursor_seek(struct cursor *cursor, uint64_t position)
{
	cursor->at = cursor->start;
	cursor_skip(cursor, position);
}

/* Skips to a multiple of `unit` from the start. Padding that the end cuts short is no failure. */
static inline void cursor_align(struct cursor *cursor, size_t unit)
{
	size_t padding = (unit - cursor_position(cursor) % unit) % unit;

	cursor->at += padding < cursor_left(cursor) ? padding : cursor_left(cursor);
}

/* The next `size` bytes as a cursor of their own. If they are missing, both cursors fail. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	struct cursor slice = cursor_over(cursor_bytes(cursor, size), size, cursor->big_endian);

	slice.failed = cursor->failed;
	return slice;
}

/* An integer of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor_bytes(cursor, size);
	uint64_t value = 0;

	if (!bytes)
		return 0;
	/* Every machine that sdtrace runs on is little-endian. */
	memcpy(&value, bytes, size);
	return cursor->big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
	size_t unused_bits = 64 - 8 * size;

	return (int64_t)(cursor_unsigned(cursor, size) << unused_bits) >> unused_bits;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	return (uint16_t)cursor_unsigned(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_unsigned(cursor, 8);
}

/* More than ten bytes is a failure. */
static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline uint64_t cursor_uleb128(struct cursor *cursor)
{
	return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb128(struct cursor *cursor)
{
	return (int64_t)cursor_leb128(cursor, true);
}

/* A NUL-terminated string, borrowed. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length = strnlen((const char *)cursor->at, cursor_left(cursor));

	return (const char *)cursor_bytes(cursor, length + 1);
}
