#include "stack/perf_map.h"

#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/open.h"
#include "base/table.h"
#include "target/process.h"

#define LARGEST_FILE (256 << 20)
#define LARGEST_STATUS (1 << 20)
#define ANY_OWNER ((uid_t)-1)

struct generated_function {
	uint64_t start, size;
	const char *name;
};

/* Code is replaced at the same address, so an answer holds only for the lines seen so far. */
struct answer {
	size_t searched, found; /* found is an index plus one */
};

struct perf_map {
	int root_fd, fd;
	char path[32];
	uid_t owner;
	time_t not_before;
	off_t parsed;
	VEC(struct generated_function) functions;
	size_t functions_given;
	struct table answers;
	struct arena arena;
};

/* The process names the file by the pid that it sees itself. */
static void read_identity(struct perf_map *map, pid_t *pid)
{
	struct buffer status = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", *pid);
	if (!read_regular_file(-1, path, LARGEST_STATUS, &status)) {
		const char *owners = strstr(buffer_text(&status), "\nUid:");
		const char *pids = strstr(status.data, "\nNSpid:");

		/* The last of each line: the file system user, and the innermost pid. */
		if (owners && (owners = strchr(owners + 1, '\n')))
			map->owner =
				strtoul(memrchr(status.data, '\t', owners - status.data), NULL, 10);
		if (pids && (pids = strchr(pids + 1, '\n')))
			*pid = (pid_t)strtol(memrchr(status.data, '\t', pids - status.data), NULL,
					     10);
	}
	buffer_free(&status);
}

struct perf_map *perf_map_new_empty(void)
{
	struct perf_map *map = xcalloc(1, sizeof(*map));

	map->fd = map->root_fd = -1;
	return map;
}

struct perf_map *perf_map_new(pid_t pid, uint64_t start_ns)
{
	struct perf_map *map = perf_map_new_empty();
	time_t uptime = (time_t)(clock_now() / SECOND_NS);

	map->not_before = time(NULL) - (uptime - (time_t)(start_ns / SECOND_NS)) - 2;
	map->owner = ANY_OWNER;
	map->root_fd = process_open_root(pid);
	if (map->root_fd >= 0 && root_is_ours(map->root_fd)) {
		close(map->root_fd);
		map->root_fd = -1;
	}
	read_identity(map, &pid);
	snprintf(map->path, sizeof(map->path), "/tmp/perf-%d.map", pid);
	return map;
}

void perf_map_free(struct perf_map *map)
{
	if (!map)
		return;
	if (map->fd >= 0)
		close(map->fd);
	if (map->root_fd >= 0)
		close(map->root_fd);
	vec_free(&map->functions);
	table_free(&map->answers);
	arena_free(&map->arena);
	free(map);
}

static bool read_hex(char **text, uint64_t *number)
{
	char *start = *text;

	*number = strtoull(start, text, 16);
	return *text != start && **text == ' ';
}

size_t perf_map_parse(struct perf_map *map, const char *text, size_t size)
{
	const char *at = text, *end;

	for (; size && (end = memchr(at, '\n', text + size - at)); at = end + 1) {
		char *line = arena_copy(&map->arena, at, end - at - (end > at && end[-1] == '\r'));
		struct generated_function function;

		if (read_hex(&line, &function.start) && read_hex(&line, &function.size) &&
		    line[1]) {
			function.name = line + 1;
			vec_push(&map->functions, function);
		}
	}
	return at - text;
}

/* Not another user's file, nor that of an earlier process with the same pid. */
static bool belongs_to_process(const struct perf_map *map, const struct stat *status)
{
	return (map->owner == ANY_OWNER || status->st_uid == map->owner || !status->st_uid) &&
	       status->st_mtime >= map->not_before;
}

void perf_map_refresh(struct perf_map *map)
{
	struct buffer text = { 0 };
	struct stat status;

	if (map->fd < 0 && *map->path)
		map->fd = open_regular_file(map->root_fd < 0 ? -1 : map->root_fd, map->path);
	if (map->fd < 0 || fstat(map->fd, &status))
		return;
	if (!map->parsed && !belongs_to_process(map, &status)) {
		close(map->fd);
		map->fd = -1;
		return;
	}
	if (status.st_size <= map->parsed || map->parsed >= LARGEST_FILE)
		return;
	if (lseek(map->fd, map->parsed, SEEK_SET) >= 0 &&
	    !buffer_read(&text, map->fd, LARGEST_FILE - map->parsed))
		map->parsed += (off_t)perf_map_parse(map, text.data, text.length);
	if (status.st_size >= LARGEST_FILE)
		map->parsed = LARGEST_FILE;
	buffer_free(&text);
}

void perf_map_add(struct perf_map *map, const struct raw_function *function)
{
	vec_push(&map->functions, { function->start, function->size,
				    arena_copy(&map->arena, function->name, function->name_size) });
}

bool perf_map_next(struct perf_map *map, struct raw_function *function)
{
	const struct generated_function *next;

	if (map->functions_given == map->functions.count)
		perf_map_refresh(map);
	if (map->functions_given == map->functions.count)
		return false;
	next = &map->functions.items[map->functions_given++];
	*function =
		(struct raw_function){ 0, next->start, next->size, next->name, strlen(next->name) };
	return true;
}

const char *perf_map_name(struct perf_map *map, uint64_t address, uint64_t *start)
{
	struct table_entry *entry = table_intern(&map->answers, &address, sizeof(address));
	struct answer *answer = entry->value ?: arena_new(&map->arena, struct answer);

	entry->value = answer;
	for (size_t i = map->functions.count; i > answer->searched; i--) {
		const struct generated_function *function = &map->functions.items[i - 1];

		if (address - function->start < function->size) {
			answer->found = i;
			break;
		}
	}
	answer->searched = map->functions.count;
	if (!answer->found)
		return NULL;
	*start = map->functions.items[answer->found - 1].start;
	return map->functions.items[answer->found - 1].name;
}
