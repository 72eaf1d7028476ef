/*
 * Perf events that count nothing, for the sake of their side-band records. An inherited event can
 * have a buffer only if it is bound to one CPU, so there is one for each thread on each CPU, and
 * those of one CPU share a buffer. Their records are put back in order by time.
 */
#include "target/watch.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/perf_buffer.h"
#include "base/table.h"

#define BUFFER_BYTES (128 << 10)
/* Past this, one event for all processes on each CPU is far cheaper to set up. */
#define MOST_EVENTS 4096

struct cpu_buffer {
	int fd;
	struct perf_event_mmap_page *page;
};

struct timed_event {
	uint64_t time, order;
	struct watch_event event;
};

struct watch {
	int epoll_fd;
	VEC(int) events;
	VEC(struct cpu_buffer) buffers;
	bool is_filtered;
	struct table members; /* the pids that pass, when filtered */
	VEC(struct timed_event) pending;
	struct arena paths;
};

static size_t mapped_size(void)
{
	return getpagesize() + ROUND_UP(BUFFER_BYTES, (size_t)getpagesize());
}

static int open_event(pid_t tid, int cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.inherit = tid > 0,
		.exclude_kernel = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.watermark = 1,
		.wakeup_watermark = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};

	return (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Has an event write to its CPU's buffer, which it makes if it is the first. */
static int connect_event(struct watch *watch, int fd, bool is_first)
{
	/* By edge, since an event whose threads have all exited stays readable. */
	struct epoll_event interest = { .events = EPOLLIN | EPOLLET };
	void *page;

	if (is_first) {
		page = mmap(NULL, mapped_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		if (page == MAP_FAILED)
			return -1;
		vec_push(&watch->buffers, { fd, page });
	} else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, vec_last(&watch->buffers)->fd)) {
		return -1;
	}
	return epoll_ctl(watch->epoll_fd, EPOLL_CTL_ADD, fd, &interest);
}

static int watch_cpu(struct watch *watch, const struct pids *tids, int cpu, struct error *err)
{
	size_t buffer_count = watch->buffers.count;

	vec_for_each(tid, tids) {
		int fd = open_event(*tid, cpu);

		if (fd < 0 && (errno == ESRCH || errno == ENODEV)) /* has exited; is offline */
			continue;
		if (fd >= 0)
			vec_push(&watch->events, fd);
		if (fd < 0 || connect_event(watch, fd, watch->buffers.count == buffer_count))
			return error_from_errno(
				err, "cannot watch for new mappings, which needs root or "
				     "CAP_PERFMON and a file descriptor a thread");
	}
	return 0;
}

static void admit(struct watch *watch, pid_t pid, bool is_member)
{
	table_intern(&watch->members, &pid, sizeof(pid))->value = is_member ? watch : NULL;
}

static void choose_threads(struct watch *watch, pid_t pid, size_t cpu_count, struct pids *tids)
{
	struct pids processes = { 0 };

	if (pid)
		process_list_tree(pid, &processes);
	vec_for_each(process, &processes) {
		process_list_threads(*process, tids);
		admit(watch, *process, true);
	}
	vec_free(&processes);
	watch->is_filtered = tids->count > 1 && tids->count * cpu_count > MOST_EVENTS;
	if (!pid || watch->is_filtered) {
		tids->count = 0;
		vec_push(tids, -1);
	}
}

int watch_new(pid_t pid, struct watch **watch, struct error *err)
{
	struct watch *self = xcalloc(1, sizeof(*self));
	int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF), result = 0;
	struct pids tids = { 0 };

	self->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	choose_threads(self, pid, cpu_count, &tids);
	for (int cpu = 0; !result && cpu < cpu_count; cpu++)
		result = watch_cpu(self, &tids, cpu, err);
	vec_free(&tids);
	if (result)
		watch_free(self);
	*watch = result ? NULL : self;
	return result;
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	vec_for_each(buffer, &watch->buffers)
		munmap(buffer->page, mapped_size());
	vec_for_each(fd, &watch->events)
		close(*fd);
	close(watch->epoll_fd);
	vec_free(&watch->buffers);
	vec_free(&watch->events);
	vec_free(&watch->pending);
	table_free(&watch->members);
	free(watch);
}

int watch_fd(const struct watch *watch)
{
	return watch->epoll_fd;
}

static void parse_mapping(struct watch *watch, struct cursor *record, struct mapping *mapping)
{
	uint32_t major_number;

	mapping->is_executable = true;
	mapping->start = cursor_u64(record);
	mapping->end = mapping->start + cursor_u64(record);
	mapping->offset = cursor_u64(record);
	major_number = cursor_u32(record);
	mapping->device = makedev(major_number, cursor_u32(record));
	mapping->inode = cursor_u64(record);
	cursor_skip(record, 16); /* the inode's generation, the protection and the flags */
	mapping->path = arena_strdup(&watch->paths, cursor_string(record) ?: "");
	if (!strcmp(mapping->path, "//anon"))
		mapping->path = "";
}

static void parse_record(struct watch *watch, const struct perf_event_header *header,
			 struct cursor record)
{
	struct watch_event event = { .pid = (pid_t)cursor_u32(&record) };

	event.parent = (pid_t)cursor_u32(&record);
	if (header->type == PERF_RECORD_MMAP2)
		parse_mapping(watch, &record, &event.mapping);
	else if (header->type == PERF_RECORD_FORK && event.pid != event.parent)
		event.kind = WATCH_FORK;
	else if (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC)
		event.kind = WATCH_EXEC;
	else if (header->type == PERF_RECORD_LOST)
		event.kind = WATCH_LOST;
	else
		return;
	/* The pid is 0 for a process outside our pid namespace. */
	if (!event.pid && event.kind != WATCH_LOST)
		return;
	cursor_seek(&record, header->size - sizeof(*header) - sizeof(uint64_t));
	vec_push(&watch->pending, { cursor_u64(&record), watch->pending.count, event });
}

static void read_buffer(struct watch *watch, struct perf_event_mmap_page *page)
{
	struct buffer copy = { 0 };
	struct cursor records;

	perf_buffer_take(page, &copy);
	for (records = cursor_over(copy.data, copy.length, false); cursor_left(&records);) {
		struct perf_event_header header = { .type = cursor_u32(&records) };

		header.misc = cursor_u16(&records);
		header.size = cursor_u16(&records);
		parse_record(watch, &header, cursor_slice(&records, header.size - sizeof(header)));
	}
	buffer_free(&copy);
}

static int compare_events(const void *left, const void *right)
{
	const struct timed_event *a = left, *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

static bool concerns_target(struct watch *watch, const struct watch_event *event)
{
	if (!watch->is_filtered || event->kind == WATCH_LOST)
		return true;
	if (event->kind == WATCH_FORK)
		admit(watch, event->pid, table_get(&watch->members, &event->parent, sizeof(pid_t)));
	return table_get(&watch->members, &event->pid, sizeof(pid_t));
}

void watch_read(struct watch *watch, void (*handle)(void *context, const struct watch_event *event),
		void *context)
{
	struct epoll_event ready[64];

	while (epoll_wait(watch->epoll_fd, ready, ARRAY_SIZE(ready), 0) == ARRAY_SIZE(ready))
		continue;
	vec_for_each(buffer, &watch->buffers)
		read_buffer(watch, buffer->page);
	vec_sort(&watch->pending, compare_events);
	vec_for_each(pending, &watch->pending)
		if (concerns_target(watch, &pending->event))
			handle(context, &pending->event);
	watch->pending.count = 0;
	arena_free(&watch->paths);
}
