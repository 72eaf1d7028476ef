#include "output/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMMIT_BYTES (64 << 10) /* what a pipe holds */
/* The page cache takes large writes in large pages, for a third less a byte. */
#define FILE_COMMIT_BYTES (512 << 10)
#define POLL_MS 100
#define PATIENCE_MS 2000

static volatile sig_atomic_t stop_signalled;

void writer_note_stop_signal(void)
{
	stop_signalled = 1;
}

static bool is_stopping(void)
{
	sigset_t pending;

	sigpending(&pending);
	return stop_signalled || sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
	       sigismember(&pending, SIGHUP);
}

static void do_nothing(int number)
{
	(void)number;
}

/* With a handler, because a COMMAND would inherit SIG_IGN. */
static void survive_signal(int number)
{
	struct sigaction action;

	if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_DFL)
		signal(number, do_nothing);
}

/*
 * O_NONBLOCK belongs to the open file, which the shell and a COMMAND share, so a pipe or terminal
 * is opened anew. One that belongs to another user cannot be, and then writes block.
 */
static void stop_blocking(struct writer *writer)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", writer->fd);
	fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return;
	if (writer->owns_fd)
		close(writer->fd);
	writer->fd = fd;
	writer->owns_fd = true;
}

static void ask_terminal(struct writer *writer)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");

	writer->can_redraw = writer->is_terminal && !(terminal && !strcmp(terminal, "dumb"));
	writer->has_colour = writer->can_redraw && !(no_colour && *no_colour);
}

static void writer_adopt(struct writer *writer, int fd, const char *path)
{
	struct stat status = { 0 };

	fstat(fd, &status);
	*writer = (struct writer){
		.fd = fd,
		.path = path,
		.owns_fd = path != NULL,
		.is_terminal = S_ISCHR(status.st_mode) && isatty(fd),
		.is_socket = S_ISSOCK(status.st_mode),
		.is_pipe = S_ISFIFO(status.st_mode),
		.is_file = S_ISREG(status.st_mode),
	};
	ask_terminal(writer);
	if (writer->is_pipe || writer->is_terminal)
		stop_blocking(writer);
	survive_signal(SIGPIPE);
	survive_signal(SIGXFSZ);
}

int writer_open_as(struct writer *writer, const char *path, enum file_policy policy,
		   struct error *err)
{
	int fd;

	*writer = (struct writer){ 0 };
	if (file_is_standard_stream(path)) {
		writer_adopt(writer, STDOUT_FILENO, NULL);
		return 0;
	}
	fd = file_create(path, policy, err);
	if (fd < 0)
		return fd;
	writer_adopt(writer, fd, path);
	return 0;
}

int writer_open(struct writer *writer, const char *path, struct error *err)
{
	return writer_open_as(writer, path, FILE_OVERWRITE, err);
}

static int wait_for_room(const struct writer *writer)
{
	struct pollfd room = { .fd = writer->fd, .events = POLLOUT };

	for (int waited = 0; waited < PATIENCE_MS; waited += is_stopping() ? POLL_MS : 0)
		if (poll(&room, 1, POLL_MS) > 0)
			return 0;
	return -EPIPE;
}

static int write_pending(const struct writer *writer, size_t *written)
{
	while (*written < writer->pending.length) {
		const char *rest = writer->pending.data + *written;
		size_t size = writer->pending.length - *written;
		ssize_t count = writer->is_socket ? send(writer->fd, rest, size, MSG_DONTWAIT)
						  : write(writer->fd, rest, size);

		if (count >= 0)
			*written += count;
		else if (errno == ECONNRESET || (errno == EIO && writer->is_terminal))
			return -EPIPE;
		else if (errno != EAGAIN && errno != EINTR)
			return -errno;
		else if (wait_for_room(writer))
			return -EPIPE;
	}
	return 0;
}

/* So that `| head -1` ends a run in which nothing more happens. */
static int check_reader(const struct writer *writer)
{
	struct pollfd pipe_end = { .fd = writer->fd };

	return writer->is_pipe && poll(&pipe_end, 1, 0) > 0 ? -EPIPE : 0;
}

static int word_failure(const struct writer *writer, int code, struct error *err)
{
	bool is_full = code == ENOSPC || code == EDQUOT || code == EFBIG;

	return error_set(err, code, "cannot write to %s: %s%s",
			 writer->path ? writer->path : "standard output", strerror(code),
			 is_full ? "; free some space, or write elsewhere with -o" : "");
}

int writer_flush(struct writer *writer, struct error *err)
{
	size_t written = 0;

	if (!writer->failure)
		writer->failure = writer->pending.length ? write_pending(writer, &written)
							 : check_reader(writer);
	if (writer->failure)
		vec_for_each(end, &writer->event_ends)
			writer->dropped_events += *end > written;
	writer->pending.length = 0;
	writer->event_ends.count = 0;
	return writer->failure ? word_failure(writer, -writer->failure, err) : 0;
}

int writer_commit(struct writer *writer, struct error *err)
{
	size_t enough = writer->is_file ? FILE_COMMIT_BYTES : COMMIT_BYTES;

	return writer->pending.length >= enough ? writer_flush(writer, err) : 0;
}

int writer_commit_event(struct writer *writer, struct error *err)
{
	vec_push(&writer->event_ends, writer->pending.length);
	return writer_commit(writer, err);
}

int writer_close(struct writer *writer, struct error *err)
{
	int result = writer->pending.length ? writer_flush(writer, err) : 0;

	/* A network file system may report a full disk only now. */
	if (writer->owns_fd && close(writer->fd) && !result)
		result = word_failure(writer, errno, err);
	writer->owns_fd = false;
	buffer_free(&writer->pending);
	vec_free(&writer->event_ends);
	return result;
}
