/* A recording, with its checks made right so that changes get past them, through each format. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "query/replay.h"
#include "recording/layout.h"

static const struct view {
	const char *format;
	struct query query;
} views[] = {
	{ "text", { 0 } },
	{ "json", { .filter = "arg0 != arg0 || pid > 1", .grep = "a" } },
	{ "text",
	  { .hist = "arg0", .sum = "tid", .keys = { { KEY_COMM, "comm" } }, .key_count = 1 } },
	{ "text", { .is_latency = true } },
	{ "perfetto", { .is_latency = true, .pair_by = "arg0" } },
	{ "folded", { 0 } },
	{ "flamegraph", { 0 } },
	{ "pprof", { 0 } },
	{ "openmetrics",
	  { .has_keys = true, .keys = { { KEY_ARGUMENT, "arg0" } }, .key_count = 1 } },
};

static void repair_checks(uint8_t *bytes, size_t size)
{
	struct cursor file = cursor_over(bytes, size, false);

	cursor_skip(&file, RECORDING_HEADER_SIZE);
	for (uint64_t position = 0;; position++) {
		struct cursor body = cursor_slice(&file, cursor_uleb128(&file));
		size_t at = cursor_position(&file);
		uint32_t check = record_check(body.at, cursor_left(&body), position);

		if (!cursor_bytes(&file, sizeof(check)))
			return;
		memcpy(bytes + at, &check, sizeof(check));
	}
}

static void report(int fd, const struct view *view)
{
	struct reader_options input = { .fd = fd, .name = "input", .sysroot = "/var/empty" };
	struct sink_options output = { .format = view->format,
				       .path = "/dev/null",
				       .is_replay = true };
	struct query query = view->query;
	struct replay_options options = { .query = &query };
	struct reader *reader = NULL;
	struct replay *replay = NULL;
	struct sink *sink;
	struct error err;

	if (query_complete(&query, view->format, &err))
		abort();
	options.interval_ns = query.aggregates ? 1000000 : 0;
	if (!reader_open(&input, &reader, &err) && !replay_new(&options, reader, &replay, &err) &&
	    !sink_open(&output, &sink, &err)) {
		replay_run(replay, sink, &err);
		sink->free(sink);
	}
	replay_free(replay);
	reader_free(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("recording", 0);
	struct buffer copy = { 0 };

	buffer_add(&copy, data, size);
	repair_checks((uint8_t *)copy.data, size);
	if (pwrite(fd, copy.data, size, 0) == (ssize_t)size)
		report(fd, &views[XXH3_64bits(data, size) % ARRAY_SIZE(views)]);
	buffer_free(&copy);
	close(fd);
	return 0;
}
