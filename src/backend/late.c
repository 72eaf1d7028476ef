/*
 * News of a mapping comes after the fact, so hits may be missed, and the user is told. A COMMAND's
 * processes are held instead, at two gates: in the loader, once it has mapped libraries; and in
 * execve(), where the program and its loader are looked at before they are mapped. Only a program
 * that is started without the C library's execve() is left to the news.
 */
#include "backend/late.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/cstring.h"
#include "base/open.h"
#include "target/watch.h"

#define MAX_INTERPRETERS 6 /* scripts within scripts, and then a loader */
#define SCRIPT_HEAD 256

struct update {
	struct late *late;
	struct error *err;
	int result;
};

static bool holds_processes(const struct late *late)
{
	return late->scope->target->command;
}

void late_exclude(struct late *late, const struct image *image)
{
	table_intern(&late->images, &image, sizeof(void *))->value = late;
}

static void gate_function(struct late *late, struct image *image, enum gate_kind kind,
			  const char *name)
{
	const struct symbol *symbol;

	if (holds_processes(late) && image->arch == arch_native() &&
	    !image_find_symbol(image, name, &symbol))
		gates_add(late->gates, kind, image, symbol->address, name);
}

/* Reading symbols is slow, so only the files that can define these functions are asked. */
static void add_gates(struct late *late, struct image *image)
{
	const struct dynamic_info *info = image_dynamic(image);
	bool stands_alone = !info->needed.count;

	if (stands_alone)
		gate_function(late, image, GATE_LOADER, "_dl_debug_state");
	if (stands_alone || (info->soname && has_prefix(info->soname, "libc.so")))
		gate_function(late, image, GATE_EXEC, "execve");
}

static int take_image(struct late *late, struct image *image, pid_t unheld, struct error *err)
{
	size_t gate_count = late->gates->all.count;
	int result = 0;

	add_gates(late, image);
	if (!table_get(&late->images, &image, sizeof(void *))) {
		late_exclude(late, image);
		result = late->found(late->context, image, err);
	}
	if (result > 0 && unheld)
		notice("now tracing %s; any hits since process %d mapped it were missed",
		       image->path, unheld);
	if (result < 0 || gate_count == late->gates->all.count)
		return result < 0 ? result : 0;
	result = gates_load(late->gates, err);
	return result ? result : links_attach(late->gates->links, err);
}

/* What is no ELF file, or has gone with its process, is passed over. */
static int take_mapping(struct late *late, pid_t pid, const struct mapping *mapping, bool is_held,
			struct error *err)
{
	uint64_t key[] = { mapping->device, mapping->inode };
	struct image *image;
	int fd;

	if (!mapping->is_executable || !mapping->inode ||
	    table_get(&late->mapped, key, sizeof(key)))
		return 0;
	fd = process_open_mapping(pid, mapping);
	if (fd == -EMFILE)
		return error_from_kernel(err, EMFILE, "cannot open %s", mapping->path);
	if (fd < 0)
		return 0;
	table_intern(&late->mapped, key, sizeof(key))->value = late;
	if (target_adopt_file(late->target, fd, mapping->path, pid, &image, err))
		return 0;
	return take_image(late, image, is_held ? 0 : pid, err);
}

static int take_process(struct late *late, pid_t pid, bool is_held, struct error *err)
{
	struct mappings mappings = { 0 };
	int result = 0;

	process_mappings(pid, &mappings, err);
	for (size_t i = 0; i < mappings.count && !result; i++)
		result = take_mapping(late, pid, &mappings.items[i], is_held, err);
	mappings_free(&mappings);
	return result;
}

static int take_all_processes(struct late *late, bool is_held, struct error *err)
{
	struct pids pids = { 0 };
	int result = 0;

	if (late->scope->pid)
		scope_list_processes(late->scope, &pids);
	else
		process_list_all(&pids);
	for (size_t i = 0; i < pids.count && !result; i++)
		result = take_process(late, pids.items[i], is_held, err);
	vec_free(&pids);
	return result;
}

/* As the process would find it. */
static int open_as(pid_t pid, const char *path)
{
	char link[32], folder[PATH_MAX] = "", whole[2 * PATH_MAX];
	int root = process_open_root(pid), fd;

	if (root < 0)
		return root;
	snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
	if (path[0] != '/' && readlink(link, folder, sizeof(folder) - 1) < 0)
		folder[0] = '\0';
	snprintf(whole, sizeof(whole), "%s/%s", folder, path);
	fd = open_regular_file(root, whole);
	close(root);
	return fd;
}

static const char *script_interpreter(int fd, char head[SCRIPT_HEAD])
{
	ssize_t length = pread(fd, head, SCRIPT_HEAD - 1, 0);
	char *path;

	if (length < 2 || memcmp(head, "#!", 2) != 0)
		return NULL;
	head[length] = '\0';
	path = head + 2 + strspn(head + 2, " \t");
	path[strcspn(path, " \t\n")] = '\0';
	return path;
}

/* The files that exec will map, before it does. */
static int take_program(struct late *late, pid_t pid, const char *path, struct error *err)
{
	char heads[MAX_INTERPRETERS][SCRIPT_HEAD];
	int result = 0;

	for (int depth = 0; path && !result && depth < MAX_INTERPRETERS; depth++) {
		int fd = open_as(pid, path);
		const char *next = fd < 0 ? NULL : script_interpreter(fd, heads[depth]);
		struct image *image;

		if (next) {
			close(fd);
		} else if (fd >= 0 &&
			   !target_adopt_file(late->target, fd, path, pid, &image, err)) {
			result = take_image(late, image, 0, err);
			next = image_dynamic(image)->interpreter;
		}
		path = next;
	}
	return result;
}

int late_serve(struct late *late, const struct arrival *arrival, struct error *err)
{
	char path[PATH_MAX] = "";
	ssize_t length;
	int memory;

	if (arrival->kind == GATE_LOADER)
		return take_process(late, arrival->pid, true, err);
	memory = arrival_open_memory(arrival);
	if (memory < 0)
		return 0;
	length = pread(memory, path, sizeof(path) - 1, (off_t)arrival->first_argument);
	close(memory);
	return length > 0 ? take_program(late, arrival->pid, path, err) : 0;
}

/* Under a COMMAND only a program can have escaped the gates, and it is the first to be mapped. */
static int take_news_of_mapping(struct late *late, const struct watch_event *event,
				struct error *err)
{
	struct table_entry *fresh;

	if (!holds_processes(late))
		return take_mapping(late, event->pid, &event->mapping, false, err);
	fresh = table_intern(&late->fresh, &event->pid, sizeof(event->pid));
	if (!fresh->value)
		return take_mapping(late, event->pid, &event->mapping, true, err);
	fresh->value = NULL;
	return take_mapping(late, event->pid, &event->mapping, false, err);
}

static void take_news(void *context, const struct watch_event *event)
{
	struct update *update = context;
	struct late *late = update->late;

	if (update->result)
		return;
	if (event->kind == WATCH_MAPPING)
		update->result = take_news_of_mapping(late, event, update->err);
	else if (event->kind == WATCH_LOST)
		update->result = take_all_processes(late, false, update->err);
	else if (event->kind == WATCH_EXEC && holds_processes(late))
		table_intern(&late->fresh, &event->pid, sizeof(event->pid))->value = late;
	else if (event->kind == WATCH_FORK && late->scope->target->pid)
		scope_note_process(late->scope, event->pid);
}

int late_update(struct late *late, struct error *err)
{
	struct update update = { late, err, 0 };

	if (late->watch)
		watch_read(late->watch, take_news, &update);
	return update.result;
}

int late_start(struct late *late, struct error *err)
{
	const char *program = loop_command_path(late->gates->loop);
	int result = watch_new(late->scope->pid, &late->watch, err);

	if (!result)
		result = loop_watch(late->gates->loop, watch_fd(late->watch), err);
	if (result)
		return result;
	if (holds_processes(late))
		return take_program(late, late->scope->pid, program, err);
	return take_all_processes(late, true, err);
}

void late_release(struct late *late)
{
	watch_free(late->watch);
	table_free(&late->mapped);
	table_free(&late->images);
	table_free(&late->fresh);
}
