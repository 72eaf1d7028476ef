#include "base/buffer.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"

void buffer_grow(struct buffer *buffer, size_t extra)
{
	buffer->capacity = (buffer->length + extra) * 2 + 64;
	buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void buffer_add_repeated(struct buffer *buffer, char byte, size_t count)
{
	memset(buffer_reserve(buffer, count), byte, count);
	buffer->length += count;
}

void buffer_add_digits(struct buffer *buffer, uint64_t number, size_t width)
{
	char *digits = buffer_reserve(buffer, width);

	buffer->length += width;
	/* In pairs, as each division must wait for the one before. */
	for (; width >= 2; number /= 100) {
		uint32_t pair = number % 100;

		digits[--width] = (char)('0' + pair % 10);
		digits[--width] = (char)('0' + pair / 10);
	}
	if (width)
		*digits = (char)('0' + number % 10);
}

size_t digit_count(uint64_t number)
{
	size_t count = 1;

	for (uint64_t power = 10; count < 20 && power <= number; power *= 10)
		count++;
	return count;
}

void buffer_add_unsigned(struct buffer *buffer, uint64_t number)
{
	buffer_add_digits(buffer, number, digit_count(number));
}

void buffer_add_signed(struct buffer *buffer, int64_t number)
{
	if (number < 0)
		buffer_add_byte(buffer, '-');
	buffer_add_unsigned(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void buffer_add_hex(struct buffer *buffer, uint64_t number)
{
	size_t width = (67 - __builtin_clzll(number | 1)) / 4;
	char *digits = buffer_reserve(buffer, width);

	buffer->length += width;
	for (; width; number >>= 4)
		digits[--width] = "0123456789abcdef"[number & 15];
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
	char *end = buffer_reserve(buffer, 128);
	size_t room = buffer->capacity - buffer->length;
	va_list again;
	int length;

	va_copy(again, args);
	length = vsnprintf(end, room, format, args);
	if (length > 0 && (size_t)length >= room)
		vsnprintf(buffer_reserve(buffer, length), (size_t)length + 1, format, again);
	va_end(again);
	if (length > 0)
		buffer->length += length;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buffer_vprintf(buffer, format, args);
	va_end(args);
}

const char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return buffer->data;
}

int buffer_read(struct buffer *buffer, int fd, size_t limit)
{
	while (limit) {
		size_t room = limit < 16384 ? limit : 16384;
		ssize_t count = read(fd, buffer_reserve(buffer, room), room);

		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0)
			return count ? -errno : 0;
		buffer->length += count;
		limit -= count;
	}
	return 0;
}
