/*
 * The kernel plants a tracefs uprobe in just the processes that have a perf event open on it, and
 * `inherit` hands such events down to threads and children. (On the uprobe PMU, `inherit` makes
 * fork fail.) The program is linked once, to the definition, and runs wherever the probe is.
 *
 * Each definition is slow to close and costs a descriptor in every thread, so many sites share one.
 * They then share an attach cookie too; but no two have the same offset within a page, which no
 * load address changes, and scope_cookie() finds the real cookie from that.
 */
#include "backend/events.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define PAGE_OFFSETS 4096
#define OPENING_PASSES 4

int link_perf_event(int event_fd, int program, uint64_t cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	int link = bpf_link_create(program, event_fd, BPF_PERF_EVENT, &options);

	close(event_fd);
	return link;
}

static void append_program(struct program *to, const struct program *from)
{
	uint32_t start = to->instructions.count;

	vec_for_each(instruction, &from->instructions)
		vec_push(&to->instructions, *instruction);
	vec_for_each(reference, &from->references) {
		vec_push(&to->references, *reference);
		vec_last(&to->references)->instruction += start;
	}
	vec_for_each(function, &from->functions) {
		vec_push(&to->functions, *function);
		vec_last(&to->functions)->instruction += start;
	}
}

/* Loads a copy of the program that calls `routine` wherever it asked for the attach cookie. */
static int load_redirected(struct loader *loader, const struct program *program,
			   const char *routine, struct error *err)
{
	struct program copy = { 0 }, lookup = { 0 };
	size_t end = program->instructions.count;
	int result = program_from_routine(routine, &lookup, err);

	append_program(&copy, program);
	append_program(&copy, &lookup);
	for (size_t i = 0; i < end; i++) {
		struct bpf_insn *call = &copy.instructions.items[i];

		if (call->code == (BPF_JMP | BPF_CALL) && !call->src_reg &&
		    call->imm == BPF_FUNC_get_attach_cookie) {
			call->src_reg = BPF_PSEUDO_CALL;
			call->imm = (int32_t)(end - i - 1);
		}
	}
	if (!result)
		result = loader_load(loader, &copy, PROGRAM_PERF_UPROBE, err);
	program_free(&lookup);
	program_free(&copy);
	return result;
}

int events_load(struct events *events, const struct program *program, struct batch *batch,
		struct error *err)
{
	bool at_trampoline = batch->taps.items[0].site->uses_trampoline;
	struct map_spec cookies = {
		.name = "scope_cookies",
		.type = BPF_MAP_TYPE_HASH,
		.key_size = sizeof(uint64_t),
		.value_size = sizeof(uint64_t),
		.max_entries = batch->taps.count,
	};

	/* A return probe can tell its function only in kernels that also have multi links. */
	if (batch->taps.count == 1 ||
	    (at_trampoline && !kernel_has(events->kernel, FEATURE_MULTI_LINKS))) {
		batch->cookies = -1;
		batch->program = loader_load(events->loader, program, PROGRAM_PERF_UPROBE, err);
	} else {
		batch->cookies = loader_create_map(events->loader, &cookies, err);
		if (batch->cookies < 0)
			return batch->cookies;
		batch->program = load_redirected(
			events->loader, program,
			at_trampoline ? "scope_return_cookie" : "scope_cookie", err);
	}
	return batch->program < 0 ? batch->program : 0;
}

/* Events have the same numbers in `all` and in the definitions. */
static int define_tap(struct events *events, const struct batch *batch, const struct tap *tap,
		      uint32_t number, struct error *err)
{
	uint64_t key = scope_cookie_key(number, tap->site->offset);
	bool is_new = number == events->all.count;
	int result;

	if (is_new) {
		definitions_new_event(&events->definitions);
		vec_push(&events->all, (struct defined_event){
					       .program = batch->program,
					       .cookie = batch->cookies < 0 ? tap->cookie : number,
					       .site = tap->site,
				       });
	}
	result = definitions_add(&events->definitions, number, tap->site, "", err);
	events->all.items[number].id = events->definitions.events.items[number].id;
	if (result < 0)
		return result;
	if (batch->cookies >= 0 && bpf_map_update_elem(batch->cookies, &key, &tap->cookie, BPF_ANY))
		return error_from_attach(err, errno, tap->site);
	return 0;
}

int events_define(struct events *events, const struct batch *batch, struct error *err)
{
	uint32_t *uses = xcalloc(PAGE_OFFSETS, sizeof(*uses)), first = events->all.count;
	int result = 0;

	for (size_t i = 0; i < batch->taps.count && !result; i++) {
		const struct tap *tap = &batch->taps.items[i];
		uint32_t rank = batch->cookies < 0 ? i : uses[tap->site->offset % PAGE_OFFSETS]++;

		result = define_tap(events, batch, tap, first + rank, err);
	}
	for (size_t i = first; i < events->all.count && !result; i++)
		result = definitions_hold(&events->definitions, i, err);
	free(uses);
	return result;
}

/* Being open is enough to plant the probe and run the program: nothing is counted or sampled. */
static int open_disabled(const struct defined_event *event, struct perf_event_attr attr, pid_t tid)
{
	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = event->id;
	attr.disabled = 1;
	return kernel_open_event(&attr, tid, tid < 0 ? 0 : -1);
}

/* Never through an inherited event: the first heir to exit would take the program with it. */
static int link_event(struct events *events, struct defined_event *event, pid_t tid)
{
	int fd = open_disabled(event, (struct perf_event_attr){ 0 }, tid);

	if (fd >= 0)
		fd = link_perf_event(fd, event->program, event->cookie);
	if (fd < 0)
		return fd;
	event->is_linked = true;
	vec_push(&events->fds, fd);
	return 0;
}

static int open_event(struct events *events, struct defined_event *event,
		      struct perf_event_attr attr, pid_t tid)
{
	int fd = event->is_linked ? 0 : link_event(events, event, tid);

	if (!fd)
		fd = open_disabled(event, attr, tid);
	if (fd < 0)
		return fd;
	event->is_narrow = tid >= 0;
	vec_push(&events->fds, fd);
	return 0;
}

int events_open_wide(struct events *events, struct defined_event *event, struct error *err)
{
	int result = event->is_linked ? open_event(events, event, (struct perf_event_attr){ 0 }, -1)
				      : link_event(events, event, -1);

	return result ? error_from_attach(err, -result, event->site) : 0;
}

/*
 * The scheduler may swap the events of tasks that inherited the same ones. A task that then exits
 * takes its relative's event with it, and the kernel removes the probes from that process. Newer
 * kernels do not swap events that sample their own count. In older ones, an event that is not
 * inherited sets this task's children apart, though not theirs: see links_update().
 */
static int keep_apart(struct events *events, pid_t tid, struct perf_event_attr *attr)
{
	struct perf_event_attr marker = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
	};
	int fd;

	if (kernel_has(events->kernel, FEATURE_SEPARATE_CONTEXTS)) {
		attr->sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
		return 0;
	}
	fd = kernel_open_event(&marker, tid, -1);
	if (fd < 0)
		return fd;
	vec_push(&events->fds, fd);
	return 0;
}

static int open_in_thread(struct events *events, size_t first, pid_t tid, struct error *err)
{
	struct perf_event_attr attr = { .inherit = 1,
					.inherit_thread = events->scope->target->no_follow };
	const struct site *site = events->all.items[first].site;
	int result = keep_apart(events, tid, &attr);

	for (size_t i = first; i < events->all.count && !result; i++) {
		site = events->all.items[i].site;
		result = open_event(events, &events->all.items[i], attr, tid);
	}
	return !result || result == -ESRCH ? 0 : error_from_attach(err, -result, site);
}

/* Returns how many threads were new. */
static int open_in_new_threads(struct events *events, size_t first, struct table *seen,
			       struct error *err)
{
	struct pids pids = { 0 }, tids = { 0 };
	size_t known = seen->entries.count;
	int result = 0;

	scope_list_processes(events->scope, &pids);
	vec_for_each(pid, &pids)
		process_list_threads(*pid, &tids);
	for (size_t i = 0; i < tids.count && !result; i++) {
		struct table_entry *entry = table_intern(seen, &tids.items[i], sizeof(pid_t));

		if (!entry->value)
			result = open_in_thread(events, first, tids.items[i], err);
		entry->value = events;
	}
	vec_free(&tids);
	vec_free(&pids);
	return result ? result : (int)(seen->entries.count - known);
}

/* A thread that forks before its turn is caught by the next pass. */
int events_open_narrow(struct events *events, size_t first, struct error *err)
{
	struct table seen = { 0 };
	int result = first < events->all.count;

	for (int pass = 0; result > 0 && pass < OPENING_PASSES; pass++)
		result = open_in_new_threads(events, first, &seen, err);
	table_free(&seen);
	return result < 0 ? result : 0;
}

void events_release(struct events *events)
{
	definitions_close(&events->definitions);
	vec_free(&events->all);
}
