#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Growing bytes; zeroed is empty. Set length to 0 to use it again. */
struct buffer {
	char *data;
	size_t length, capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Returns room for `extra` bytes at the end. The caller adds what it used to length. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (extra >= buffer->capacity - buffer->length)
		buffer_grow(buffer, extra);
	return buffer->data + buffer->length;
}

static inline void buffer_add(struct buffer *buffer, const void *data, size_t length)
{
	if (length)
		memcpy(buffer_reserve(buffer, length), data, length);
	buffer->length += length;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_byte(struct buffer *buffer, char byte)
{
	*buffer_reserve(buffer, 1) = byte;
	buffer->length++;
}

void buffer_add_repeated(struct buffer *buffer, char byte, size_t count);

/* Decimal and lower-case hex, without the cost of printf: these run for every event. */
void buffer_add_unsigned(struct buffer *buffer, uint64_t number);
void buffer_add_signed(struct buffer *buffer, int64_t number);
void buffer_add_hex(struct buffer *buffer, uint64_t number);
/* The last `width` decimal digits, with zeroes in front. */
void buffer_add_digits(struct buffer *buffer, uint64_t number, size_t width);
size_t digit_count(uint64_t number);

/* Seven bits a byte, the lowest first, as cursor_uleb128() reads it. */
static inline void buffer_add_uleb128(struct buffer *buffer, uint64_t number)
{
	char *at = buffer_reserve(buffer, 10);

	for (; number >= 0x80; number >>= 7)
		*at++ = (char)(number | 0x80);
	*at++ = (char)number;
	buffer->length = at - buffer->data;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
	__attribute__((format(printf, 2, 0)));

/* Appends what a descriptor gives, to its end or until `limit` bytes have come. 0 or -errno. */
int buffer_read(struct buffer *buffer, int fd, size_t limit);

/* The contents as a C string, valid until the next change. */
const char *buffer_text(struct buffer *buffer);
