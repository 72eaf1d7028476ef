#include "recording/records.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "recording/layout.h"

#define READ_SIZE (128 << 10)
#define MAX_LENGTH_SIZE 10

static struct cursor unread(const struct records *records)
{
	return cursor_over(records->window.data + records->at, records->window.length - records->at,
			   false);
}

/* Reads until so many bytes are at hand, or the file ends. */
static int fill(struct records *records, size_t wanted, struct error *err)
{
	struct buffer *window = &records->window;

	while (window->length - records->at < wanted && !records->is_drained) {
		ssize_t count;

		if (records->at) {
			window->length -= records->at;
			memmove(window->data, window->data + records->at, window->length);
			records->window_offset += records->at;
			records->at = 0;
		}
		count = read(records->fd, buffer_reserve(window, READ_SIZE), READ_SIZE);
		if (count < 0 && errno != EINTR)
			return error_from_errno(err, "cannot read %s", records->name);
		records->is_drained = !count;
		window->length += count > 0 ? count : 0;
	}
	return 0;
}

int records_init(struct records *records, int fd, const char *name, struct error *err)
{
	struct cursor header;
	const uint8_t *magic;
	unsigned int major;
	int result;

	*records = (struct records){ .fd = fd, .name = name };
	result = fill(records, RECORDING_HEADER_SIZE, err);
	if (result)
		return result;
	header = unread(records);
	magic = cursor_bytes(&header, RECORDING_MAGIC_SIZE);
	major = cursor_u8(&header);
	cursor_skip(&header, 1);
	if (header.failed || memcmp(magic, RECORDING_MAGIC, RECORDING_MAGIC_SIZE) != 0)
		return error_set(err, EINVAL, "%s is %s; 'sdtrace record' makes one", name,
				 records->window.length ? "not a recording"
							: "empty, and so not a recording");
	if (major != RECORDING_MAJOR && major != RECORDING_MAJOR_WITH_EDITS)
		return error_set(err, EINVAL,
				 "%s is a recording of version %u, and this sdtrace reads up to "
				 "version %d; use a newer sdtrace",
				 name, major, RECORDING_MAJOR_WITH_EDITS);
	records->at = RECORDING_HEADER_SIZE;
	return 0;
}

void records_release(struct records *records)
{
	buffer_free(&records->window);
}

int records_damaged(const struct records *records, const char *fault, struct error *err)
{
	return error_set(err, EBADMSG,
			 "%s is damaged at byte %" PRIu64 ": %s; only what comes before can be "
			 "reported, so copy or record it again",
			 records->name, records->offset, fault);
}

static bool ends_with_trailer(const struct buffer *window)
{
	size_t size = strlen(RECORDING_TRAILER);

	return window->length >= size &&
	       !memcmp(window->data + window->length - size, RECORDING_TRAILER, size);
}

int records_next(struct records *records, struct cursor *body, struct error *err)
{
	records->offset = records->window_offset + records->at;
	for (;;) {
		struct cursor rest = unread(records);
		size_t available = cursor_left(&rest);
		uint64_t size = cursor_uleb128(&rest);
		uint32_t check;
		int result;

		if (rest.failed ? available >= MAX_LENGTH_SIZE : size > MAX_RECORD_SIZE)
			return records_damaged(records, "a record is too long", err);
		*body = cursor_slice(&rest, size);
		check = cursor_u32(&rest);
		if (!rest.failed) {
			if (check != record_check(body->at, size, records->count++))
				return records_damaged(records, "a checksum is wrong", err);
			records->at += cursor_position(&rest);
			return 1;
		}
		if (records->is_drained)
			return ends_with_trailer(&records->window)
				       ? records_damaged(records, "a record is too long", err)
				       : 0;
		result = fill(records, available + 1, err);
		if (result)
			return result;
	}
}

int records_expect_end(struct records *records, struct error *err)
{
	int result = fill(records, sizeof(RECORDING_TRAILER), err);
	struct cursor rest = unread(records);

	records->offset = records->window_offset + records->at;
	if (!result && (cursor_left(&rest) > strlen(RECORDING_TRAILER) ||
			memcmp(rest.at, RECORDING_TRAILER, cursor_left(&rest)) != 0))
		return records_damaged(records, "other data follows the last record", err);
	return result;
}
