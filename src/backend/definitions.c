/*
 * Definitions outlive their maker, disabled. To tell a dead sdtrace's from a living one's, in any
 * namespace, the run that owns the group sdtrace_N holds a lock on byte N of uprobe_events.
 */
#include "backend/definitions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend/loader.h"
#include "base/clock.h"
#include "base/cstring.h"
#include "base/table.h"

#define GROUP_PREFIX "sdtrace_"
#define EVENTS_FILE "uprobe_events"

#define QUIET_LOOKS 3
#define MOST_LOOKS 100
#define LOOK_PAUSE_NS (20 * MILLISECOND_NS)
#define SLOW_LOOK_NS (10 * MILLISECOND_NS)

static int open_mounted(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs status;

	if (fd >= 0 && (fstatfs(fd, &status) || status.f_type != TRACEFS_MAGIC ||
			faccessat(fd, EVENTS_FILE, W_OK, AT_EACCESS))) {
		close(fd);
		return -1;
	}
	return fd;
}

/* A mount that is in no namespace, and goes with its descriptor. */
static int open_detached(void)
{
	int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC), fd = -1, code;

	if (context < 0)
		return -errno;
	if (!syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	code = errno;
	close(context);
	return fd < 0 ? -code : fd;
}

static int lock_group(int fd, int command, uint64_t number, struct flock *lock)
{
	*lock = (struct flock){ .l_type = F_WRLCK, .l_start = (off_t)number, .l_len = 1 };
	return fcntl(fd, command, lock);
}

static bool is_abandoned(const struct definitions *definitions, const char *name)
{
	struct flock lock;
	uint64_t number;
	char *end;

	if (!has_prefix(name, GROUP_PREFIX))
		return false;
	number = strtoull(name + strlen(GROUP_PREFIX), &end, 10);
	if (!number || (*end && *end != '/'))
		return false;
	return !lock_group(definitions->events_fd, F_OFD_GETLK, number, &lock) &&
	       lock.l_type == F_UNLCK;
}

/*
 * The kernel refuses to remove an event that is in use only at its last site. It frees the others
 * though they are still registered, which leaks their semaphores and can crash it. A target that
 * exits or forks while we close our descriptors uses the event a moment longer, and nothing tells
 * for how long; but letting go of it takes the lock that reading this file takes. So look until
 * that lock has been free for a while. False if it never is.
 */
static bool wait_until_unused(const struct definitions *definitions)
{
	for (int looks = 0, quiet = 0; looks < MOST_LOOKS; looks++) {
		uint64_t began;
		bool was_read;
		char byte;
		int fd;

		clock_sleep(LOOK_PAUSE_NS);
		began = clock_now();
		fd = openat(definitions->root_fd, EVENTS_FILE, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			return false;
		was_read = read(fd, &byte, 1) >= 0;
		close(fd);
		quiet = was_read && clock_now() - began < SLOW_LOOK_NS ? quiet + 1 : 0;
		if (quiet == QUIET_LOOKS)
			return true;
	}
	return false;
}

static void sweep_instances(const struct definitions *definitions)
{
	int fd = openat(definitions->root_fd, "instances", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!folder)
		return;
	while ((entry = readdir(folder))) {
		if (is_abandoned(definitions, entry->d_name))
			unlinkat(fd, entry->d_name, AT_REMOVEDIR);
	}
	closedir(folder);
}

/* Lines look like "p:GROUP/EVENT PATH:OFFSET", one for each site of an event. */
static void sweep_events(const struct definitions *definitions)
{
	int fd = openat(definitions->root_fd, EVENTS_FILE, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	struct table names = { 0 };
	char *line = NULL;
	size_t capacity = 0;

	if (!file)
		return;
	while (getline(&line, &capacity, file) > 2) {
		line[strcspn(line, " \n")] = '\0';
		if (is_abandoned(definitions, line + 2))
			table_intern(&names, line + 2, strlen(line + 2));
	}
	free(line);
	fclose(file);
	if (names.entries.count && wait_until_unused(definitions)) {
		table_for_each(name, &names)
			dprintf(definitions->events_fd, "-:%s\n", (const char *)name->key);
	}
	table_free(&names);
}

static int claim_group(struct definitions *definitions, struct error *err)
{
	struct flock lock;
	uint64_t number = 0;

	if (getrandom(&number, sizeof(number), GRND_INSECURE) < 0)
		return error_from_errno(err, "cannot name a tracefs group");
	number = (number >> 24) + 1;
	if (lock_group(definitions->events_fd, F_OFD_SETLK, number, &lock))
		return error_from_errno(err, "cannot lock tracefs's " EVENTS_FILE);
	snprintf(definitions->group, sizeof(definitions->group), GROUP_PREFIX "%" PRIu64, number);
	return 0;
}

int definitions_open(struct definitions *definitions, struct error *err)
{
	int root = open_mounted("/sys/kernel/tracing"), events, result;

	if (root < 0)
		root = open_detached();
	if (root == -EPERM)
		return error_set(
			err, EPERM,
			"tracefs is out of reach: sdtrace needs CAP_SYS_ADMIN to mount it, or "
			"write access to /sys/kernel/tracing; run it as root");
	if (root < 0)
		return error_from_kernel(err, -root, "cannot mount tracefs");
	/* O_TRUNC would delete everybody's events. */
	events = openat(root, EVENTS_FILE, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (events < 0) {
		result = error_from_kernel(err, errno, "cannot open tracefs's " EVENTS_FILE);
		close(root);
		return result;
	}
	*definitions =
		(struct definitions){ .is_open = true, .root_fd = root, .events_fd = events };
	sweep_instances(definitions);
	sweep_events(definitions);
	result = claim_group(definitions, err);
	if (result)
		definitions_close(definitions);
	return result;
}

int definitions_add(struct definitions *definitions, uint32_t event, const struct site *site,
		    const char *fetch_args, struct error *err)
{
	struct buffer line = { 0 };
	int result = 0;

	buffer_printf(&line, "%c:%s/e%u /proc/self/fd/%d:0x%" PRIx64,
		      site->uses_trampoline ? 'r' : 'p', definitions->group, event, site->image->fd,
		      site->offset);
	if (site->semaphore_offset)
		buffer_printf(&line, "(0x%" PRIx64 ")", site->semaphore_offset);
	buffer_printf(&line, " %s\n", fetch_args);
	definitions->site_count++;
	if (write(definitions->events_fd, line.data, line.length) < 0)
		result = error_from_kernel(err, errno, "cannot define %s in tracefs", site->label);
	buffer_free(&line);
	return result;
}

int definitions_event_id(const struct definitions *definitions, uint32_t event, struct error *err)
{
	char path[64], text[16] = "";
	int fd, result;

	snprintf(path, sizeof(path), "events/%s/e%u/id", definitions->group, event);
	fd = openat(definitions->root_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		result = error_from_kernel(err, errno, "cannot read tracefs's %s", path);
	else
		result = (int)strtol(text, NULL, 10);
	if (fd >= 0)
		close(fd);
	return result;
}

void definitions_close(struct definitions *definitions)
{
	if (!definitions->is_open)
		return;
	/* What has to stay is disabled, and the next run removes it. */
	if (definitions->site_count > definitions->event_count && !wait_until_unused(definitions))
		definitions->event_count = 0;
	for (uint32_t event = 0; event < definitions->event_count; event++)
		dprintf(definitions->events_fd, "-:%s/e%u\n", definitions->group, event);
	close(definitions->events_fd);
	close(definitions->root_fd);
	*definitions = (struct definitions){ 0 };
}
