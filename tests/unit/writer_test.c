#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "output/writer.h"
#include "test.h"

#define EVENT_SIZE 100

/* Returns the end to read. */
static int open_pipe(struct writer *writer)
{
	const char *path = test_path("pipe");
	struct error err;
	int reader;

	CHECK(!mkfifo(path, 0600));
	reader = open(path, O_RDONLY | O_NONBLOCK);
	CHECK_EQ(writer_open(writer, path, &err), 0);
	return reader;
}

/* Returns how many it gave the writer, up to the failure. */
static uint64_t write_until(struct writer *writer, int expected, struct error *err)
{
	for (uint64_t count = 1;; count++) {
		int result;

		buffer_add_repeated(&writer->pending, 'x', EVENT_SIZE);
		result = writer_commit_event(writer, err);
		if (result) {
			CHECK_EQ(result, expected);
			CHECK_EQ(writer_close(writer, err), 0);
			return count;
		}
	}
}

TEST(stalled_reader_is_given_up_after_a_signal)
{
	struct writer writer;
	struct error err;
	sigset_t signals;
	int reader = open_pipe(&writer), arrived;
	uint64_t given;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	raise(SIGTERM);
	given = write_until(&writer, -EPIPE, &err);
	CHECK(!ioctl(reader, FIONREAD, &arrived));
	CHECK_EQ(given - writer.dropped_events, arrived / EVENT_SIZE);
}

TEST(closed_pipe_is_noticed_with_nothing_to_write)
{
	struct writer writer;
	struct error err;
	uint64_t given;

	close(open_pipe(&writer));
	CHECK_EQ(writer_flush(&writer, &err), -EPIPE);
	given = write_until(&writer, -EPIPE, &err);
	CHECK_EQ(writer.dropped_events, given);
}

TEST(full_disk)
{
	struct writer writer;
	struct error err;

	CHECK_EQ(writer_open(&writer, "/dev/full", &err), 0);
	write_until(&writer, -ENOSPC, &err);
	CHECK_CONTAINS(err.message, "/dev/full: No space left on device; free some");
}

static const char *create(const char *path, enum file_policy policy)
{
	struct error err;
	int fd = file_create(path, policy, &err);

	CHECK_MSG(fd >= 0, "%s", err.message);
	close(fd);
	return test_shell("stat -c '%%a %%s' %s", path);
}

TEST(file_policies)
{
	const char *path = test_path("file");
	struct error err;

	umask(0);
	CHECK_STR(create(path, FILE_OVERWRITE), "600 0\n");
	test_shell("echo old >%1$s; chmod 644 %1$s", path);
	CHECK_EQ(file_create(path, FILE_KEEP, &err), -EEXIST);
	CHECK_STR(test_shell("cat %s", path), "old\n");
	CHECK_STR(create(path, FILE_OVERWRITE), "644 0\n");
	CHECK_STR(create(path, FILE_KEEP), "600 0\n");
	test_shell("echo old >%1$s; chmod 644 %1$s", path);
	CHECK_STR(create(path, FILE_OVERWRITE_PRIVATE), "600 0\n");
}

TEST(replacing_leaves_an_open_file_whole)
{
	const char *path = test_write("a.prom", "old", 3);
	int fd = open(path, O_RDONLY);
	char seen[8] = "";
	struct error err;

	umask(022);
	CHECK_EQ(file_replace(path, &(struct buffer){ .data = "new", .length = 3 }, &err), 0);
	CHECK_EQ(read(fd, seen, sizeof(seen)), 3);
	CHECK_STR(seen, "old");
	CHECK_STR(test_shell("cat %1$s*; stat -c %%a %1$s*", path), "new644\n");
}
