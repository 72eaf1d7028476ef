#include "backend/sharing.h"

#include <unistd.h>

struct shared_file *sharing_entry(struct shared_files *files, const struct image *image)
{
	for (size_t i = files->count; i-- > 0;) {
		if (files->items[i].image == image)
			return &files->items[i];
	}
	vec_push(files, (struct shared_file){ .image = image });
	return vec_last(files);
}

/*
 * Devices are not compared: one file has several under overlayfs and btrfs, and taking a private
 * file for a shared one costs only time.
 */
size_t sharing_mark_process(struct shared_files *files, pid_t pid)
{
	struct mappings mappings = { 0 };
	struct error ignored;
	size_t marked = 0;

	process_mappings(pid, &mappings, &ignored);
	vec_for_each(mapping, &mappings) {
		if (!mapping->is_executable)
			continue;
		vec_for_each(file, files) {
			if (!file->is_shared && file->image->inode == mapping->inode) {
				file->is_shared = true;
				marked++;
			}
		}
	}
	mappings_free(&mappings);
	return marked;
}

/* They are most of the processes on a quiet machine, and map nothing. */
static void list_kernel_threads(struct pids *pids)
{
	struct buffer text = { 0 };
	char *end;

	if (!read_regular_file(-1, "/proc/2/task/2/children", 1 << 20, &text)) {
		for (const char *next = buffer_text(&text);; next = end) {
			pid_t pid = (pid_t)strtol(next, &end, 10);

			if (end == next)
				break;
			vec_push(pids, pid);
		}
	}
	buffer_free(&text);
}

void sharing_mark_outsiders(struct shared_files *files, const struct scope *scope)
{
	struct pids exempt = { 0 }, all = { 0 };
	size_t marked = 0;

	if (!files->count)
		return;
	/* Most of the machine cannot be seen from here. */
	if (kernel_in_pid_namespace()) {
		vec_for_each(file, files)
			file->is_shared = true;
		return;
	}
	process_list_all(&all);
	scope_list_processes(scope, &exempt);
	list_kernel_threads(&exempt);
	vec_push(&exempt, getpid());
	pids_sort(&exempt);
	for (size_t i = 0; i < all.count && marked < files->count; i++) {
		if (!pids_contain(&exempt, all.items[i]))
			marked += sharing_mark_process(files, all.items[i]);
	}
	vec_free(&exempt);
	vec_free(&all);
}
