/*
 * Building a large file's table takes a tenth of a second, and all that time every hit sends a
 * sample. So for as long as records are being handled, a thread moves new ones to the heap. It does
 * not stay: a process with threads waits for an RCU grace period whenever its descriptors double.
 */
#include "stack/inbox.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "base/thread.h"

#define LARGEST_BACKLOG (256 << 20)
/* Then the caller gets its turn, however many records keep coming. */
#define MOST_ROUNDS 8

struct inbox {
	struct ring_buffer *ring;
	int ring_fd, stop_fd;
	struct buffer backlog; /* each record after its size; the thread's alone while it runs */
};

static int keep_record(void *context, void *record, size_t size)
{
	struct buffer *backlog = &((struct inbox *)context)->backlog;

	buffer_add(backlog, &size, sizeof(size));
	buffer_add(backlog, record, size);
	buffer_add_repeated(backlog, 0, ROUND_UP(size, sizeof(size)) - size);
	return backlog->length < LARGEST_BACKLOG ? 0 : -1;
}

int inbox_new(int ring_fd, struct inbox **inbox, struct error *err)
{
	struct inbox *self = xcalloc(1, sizeof(*self));
	int result = 0;

	self->ring_fd = ring_fd;
	self->stop_fd = eventfd(0, EFD_CLOEXEC);
	self->ring = self->stop_fd < 0 ? NULL : ring_buffer__new(ring_fd, keep_record, self, NULL);
	if (!self->ring) {
		result = error_from_errno(err, "cannot open the ring buffer for stacks");
		inbox_free(self);
	}
	*inbox = result ? NULL : self;
	return result;
}

void inbox_free(struct inbox *inbox)
{
	if (!inbox)
		return;
	ring_buffer__free(inbox->ring);
	if (inbox->stop_fd >= 0)
		close(inbox->stop_fd);
	buffer_free(&inbox->backlog);
	free(inbox);
}

static void *collect(void *context)
{
	struct inbox *inbox = context;
	struct pollfd fds[] = { { .fd = inbox->stop_fd, .events = POLLIN },
				{ .fd = inbox->ring_fd, .events = POLLIN } };

	while (poll(fds, ARRAY_SIZE(fds), -1) > 0 && !fds[0].revents &&
	       ring_buffer__consume(inbox->ring) >= 0)
		continue;
	return NULL;
}

static void stop_collecting(struct inbox *inbox, pthread_t thread)
{
	eventfd_t count;

	eventfd_write(inbox->stop_fd, 1);
	pthread_join(thread, NULL);
	eventfd_read(inbox->stop_fd, &count);
}

void inbox_read(struct inbox *inbox, void (*handle)(void *context, const void *record, size_t size),
		void *context)
{
	ring_buffer__consume(inbox->ring);
	for (int round = 0; inbox->backlog.length; round++) {
		struct buffer batch = inbox->backlog;
		pthread_t thread;
		bool is_collecting;

		inbox->backlog = (struct buffer){ 0 };
		is_collecting = round < MOST_ROUNDS && thread_start(&thread, collect, inbox);
		for (size_t at = 0, size; at < batch.length; at += ROUND_UP(size, sizeof(size))) {
			memcpy(&size, batch.data + at, sizeof(size));
			at += sizeof(size);
			handle(context, batch.data + at, size);
		}
		if (is_collecting)
			stop_collecting(inbox, thread);
		buffer_free(&batch);
	}
}
