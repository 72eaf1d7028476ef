#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "recording/edits.h"
#include "recording/layout.h"
#include "recording/reader.h"
#include "recording/recorder.h"
#include "test.h"

#define EVENT_COUNT 24

static const struct frame frames[] = {
	{ .function = "leaf", .file = "/opt/app", .offset = 4457, .function_offset = 9 },
	{ .offset = UINT64_MAX, .source = "a.c", .line = 7, .is_inlined = true },
	{ .function = "run", .file = "job.py", .line = 3, .is_python = true },
};
static const struct stack stacks[] = { { 5, frames, 3, "complete" }, { 0, frames + 1, 1, "why" } };

static struct argument arguments[] = {
	{ .name = "key",
	  .operand = { .kind = OPERAND_VALUE, .size = 8 },
	  .format = FORMAT_STRING,
	  .length_argument = 1 },
	{ .name = "len",
	  .operand = { .kind = OPERAND_VALUE, .size = 4, .is_signed = true },
	  .length_argument = -1 },
};
static const struct site site = { .provider = "app",
				  .name = "put",
				  .label = "app:put",
				  .arguments = arguments,
				  .argument_count = 2 };
static const struct event_shape shape = { .index = 3, .value_count = 2, .site = &site };

struct made_event {
	struct event event;
	struct value values[2];
};

static void make_event(size_t number, struct made_event *made)
{
	static const char bytes[] = "some\0bytes\xff";
	uint64_t seed = number + 1;

	for (size_t i = 0; i < 2; i++) {
		struct value *value = &made->values[i];

		*value = (struct value){ .kind = (2 * number + i) % (VALUE_ERROR + 1),
					 .is_truncated = number % 5 == 0,
					 .bits = test_random(&seed) >> number };
		if (value_has_bytes(value)) {
			value->bytes = bytes;
			value->length = test_random(&seed) % sizeof(bytes);
		}
	}
	made->event = (struct event){
		.shape = &shape,
		.time_ns = test_random(&seed),
		.pid = 7,
		.tid = number / 3,
		.task = number % 2 * 77,
		.frame = number % 3 * 0x7ffc0000,
		.comm = { .kind = VALUE_STRING, .bytes = bytes, .length = 1 + number / 7 },
		.values = made->values,
		.stack = number % 3 < 2 ? &stacks[number % 3] : NULL,
	};
}

static void check_value(const struct value *value, const struct value *expected)
{
	CHECK_EQ(value->kind, expected->kind);
	CHECK_EQ(value->is_truncated, expected->is_truncated);
	CHECK_EQ(value->bits, expected->bits);
	CHECK_EQ(value->length, expected->length);
	if (value->length)
		CHECK_MEM(value->bytes, expected->bytes, value->length);
}

static void check_stack(const struct stack *stack, const struct stack *expected)
{
	CHECK_STR(stack->end, expected->end);
	CHECK_EQ(stack->frame_count, expected->frame_count);
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i], *wanted = &expected->frames[i];

		CHECK_STR(frame->function, wanted->function);
		CHECK_STR(frame->file, wanted->file);
		CHECK_STR(frame->source, wanted->source);
		CHECK(frame->offset == wanted->offset && frame->line == wanted->line &&
		      frame->function_offset == wanted->function_offset &&
		      frame->is_inlined == wanted->is_inlined &&
		      frame->is_python == wanted->is_python);
	}
}

static void check_event(size_t number, const struct event *event)
{
	struct made_event made;

	make_event(number, &made);
	CHECK_STR(event->shape->probe, "app:put");
	CHECK_STR(event->shape->names[1], "len");
	CHECK_EQ(event->shape->site->arguments[0].length_argument, 1);
	CHECK_EQ(event->time_ns, made.event.time_ns);
	CHECK_EQ(event->tid, made.event.tid);
	CHECK_EQ(event->task, made.event.task);
	CHECK_EQ(event->frame, made.event.frame);
	check_value(&event->comm, &made.event.comm);
	check_value(&event->values[0], &made.values[0]);
	check_value(&event->values[1], &made.values[1]);
	CHECK_EQ(!event->stack, !made.event.stack);
	if (event->stack)
		check_stack(event->stack, made.event.stack);
}

/* Sets where in the file each event ends. */
static struct buffer record(size_t *ends)
{
	struct recorder_options options = { .path = test_path("made"), .wall_offset_ns = -5 };
	struct buffer file = { 0 };
	struct sink *sink;
	struct error err;
	int fd;

	CHECK_EQ(recorder_open(&options, &sink, &err), 0);
	CHECK_EQ(sink->attached(sink, 2, &err), 0);
	for (size_t i = 0; i < EVENT_COUNT; i++) {
		struct made_event made;
		struct stat status;

		make_event(i, &made);
		CHECK(!sink->event(sink, &made.event, &err) && !sink->flush(sink, &err));
		CHECK(!stat(options.path, &status));
		ends[i] = status.st_size;
	}
	CHECK_EQ(sink->finish(sink, &(struct summary){ .filtered = 3, .lost = 4 }, &err), 0);
	sink->free(sink);
	fd = open(options.path, O_RDONLY);
	file.length = read(fd, buffer_reserve(&file, 65536), 65536);
	close(fd);
	return file;
}

struct outcome {
	int result;
	size_t events;
	struct recording recording;
	struct error err;
};

/* Every event that it gives must be right. */
static struct outcome read_back(const void *bytes, size_t size)
{
	struct outcome outcome = { 0 };
	struct reader *reader;
	struct event event;
	int ends[2];

	CHECK(!pipe(ends) && write(ends[1], bytes, size) == (ssize_t)size && !close(ends[1]));
	outcome.result = reader_open(&(struct reader_options){ .fd = ends[0], .name = "it" },
				     &reader, &outcome.err);
	if (!outcome.result) {
		while ((outcome.result = reader_next(reader, &event, &outcome.err)) > 0)
			check_event(outcome.events++, &event);
		outcome.recording = *reader_recording(reader);
	}
	reader_free(reader);
	close(ends[0]);
	return outcome;
}

TEST(round_trip)
{
	size_t ends[EVENT_COUNT];
	struct buffer file = record(ends);
	struct outcome outcome = read_back(file.data, file.length);

	CHECK_EQ(outcome.result, 0);
	CHECK_EQ(outcome.events, EVENT_COUNT);
	CHECK(!outcome.recording.is_cut && outcome.recording.sites == 2);
	CHECK(outcome.recording.filtered == 3 && outcome.recording.lost == 4);
	CHECK_EQ(outcome.recording.wall_offset_ns, -5);
	buffer_free(&file);
}

TEST(a_cut_anywhere_leaves_every_whole_event)
{
	size_t ends[EVENT_COUNT], whole = 0;
	struct buffer file = record(ends);

	for (size_t size = RECORDING_HEADER_SIZE; size < file.length; size++) {
		struct outcome outcome = read_back(file.data, size);

		test_context("%zu bytes", size);
		whole += whole < EVENT_COUNT && ends[whole] == size;
		CHECK_EQ(outcome.result, 0);
		CHECK_EQ(outcome.events, whole);
		CHECK_EQ(outcome.recording.is_cut, size < file.length - strlen(RECORDING_TRAILER));
	}
	buffer_free(&file);
}

TEST(damage_anywhere_is_an_error)
{
	size_t ends[EVENT_COUNT];
	struct buffer file = record(ends);

	for (size_t at = RECORDING_HEADER_SIZE; at < file.length; at++) {
		for (int bit = 0x01; bit <= 0x80; bit <<= 7) {
			test_context("bit %#x of byte %zu", bit, at);
			file.data[at] = (char)(file.data[at] ^ bit);
			CHECK_EQ(read_back(file.data, file.length).result, -EBADMSG);
			file.data[at] = (char)(file.data[at] ^ bit);
		}
	}
	buffer_free(&file);
}

TEST(a_missing_record_is_damage)
{
	size_t ends[EVENT_COUNT];
	struct buffer file = record(ends);
	struct outcome outcome;

	memmove(file.data + ends[9], file.data + ends[10], file.length - ends[10]);
	outcome = read_back(file.data, file.length - (ends[10] - ends[9]));
	CHECK_EQ(outcome.result, -EBADMSG);
	CHECK_EQ(outcome.events, 10);
	buffer_free(&file);
}

TEST(other_files_and_versions)
{
	struct outcome outcome = read_back("", 0);

	CHECK_CONTAINS(outcome.err.message, "it is empty");
	outcome = read_back("PERFILE2 and more", 17);
	CHECK_CONTAINS(outcome.err.message, "it is not a recording");
	outcome = read_back(RECORDING_MAGIC "\3\0", RECORDING_HEADER_SIZE);
	CHECK_CONTAINS(outcome.err.message, "version 3");
	CHECK_EQ(read_back(RECORDING_MAGIC "\1\7", RECORDING_HEADER_SIZE).result, 0);
}

/* Like stacks: they grow and shrink at the front, after a head, and a few bytes change. */
TEST(edited_samples_come_back_whole_and_small)
{
	struct edits written = { 0 }, read = { 0 };
	uint8_t memory[4096], sample[sizeof(memory)];
	size_t head = 100, total = 0, stored = 0;
	struct buffer body = { 0 };
	uint64_t seed = 1;

	for (size_t i = 0; i < sizeof(memory); i++)
		memory[i] = test_random(&seed);
	for (int round = 0; round < 2000; round++) {
		size_t depth = round % 100 ? 3000 + test_random(&seed) % 200 : 0, size;
		struct cursor cursor;
		const void *back;

		memory[test_random(&seed) % sizeof(memory)]++;
		memcpy(sample, memory, head);
		memcpy(sample + head, memory + sizeof(memory) - depth, depth);
		body.length = 0;
		edits_write(&written, round % 3 * 32, sample, head + depth, &body);
		cursor = cursor_over(body.data, body.length, false);
		back = edits_read(&read, &cursor, &size);
		CHECK(!cursor.failed && !cursor_left(&cursor));
		CHECK(size == head + depth && !memcmp(back, sample, size));
		total += size;
		stored += body.length;
	}
	CHECK(stored < total / 10);
	edits_release(&written);
	edits_release(&read);
	buffer_free(&body);
}
