/*
 * The thread waits inside a sleepable BPF program. Unlike SIGSTOP or ptrace, neither it nor its
 * parent can tell, a debugger can still attach, and nothing is left to undo if sdtrace is killed.
 * The price is that the wait is a busy one, so gates belong only at rare events.
 */
#include "backend/gates.h"

#include <fcntl.h>
#include <inttypes.h>

#include "target/process.h"

#define GATE_RING_BYTES (256U << 10)

struct gate {
	enum gate_kind kind;
	struct site site;
};

struct service {
	struct gates *gates;
	arrival_handler handle;
	void *context;
};

int arrival_open_memory(const struct arrival *arrival)
{
	return process_open_memory(arrival->tid, O_RDWR);
}

void gates_add(struct gates *gates, enum gate_kind kind, struct image *image, uint64_t address,
	       const char *label)
{
	struct site site = {
		.kind = SITE_ENTRY, .image = image, .label = label, .address = address
	};
	struct gate *gate;

	if (!address || !image_offset_of(image, address, &site.offset))
		return;
	vec_for_each(known, &gates->all) {
		if ((*known)->site.image == image && (*known)->site.address == address)
			return;
	}
	gate = xcalloc(1, sizeof(*gate));
	*gate = (struct gate){ kind, site };
	vec_push(&gates->added.taps,
		 (struct tap){ .site = &gate->site, .cookie = gates->all.count });
	vec_push(&gates->all, gate);
}

static int set_up(struct gates *gates, struct error *err)
{
	struct map_spec ring = {
		.name = "gate_ring",
		.type = BPF_MAP_TYPE_RINGBUF,
		.max_entries = GATE_RING_BYTES,
	};
	int fd = loader_create_map(gates->loader, &ring, err);
	int result = fd < 0 ? fd : ring_open(&gates->ring, fd, GATE_RING_BYTES, err);

	if (!result)
		result = loop_watch(gates->loop, fd, err);
	if (!result)
		result = program_from_routine("scope_gate", &gates->added.program, err);
	if (!result)
		result = loader_create_variable(gates->loader, "gate", sizeof(*gates->state),
						(void **)&gates->state, err);
	return result;
}

int gates_load(struct gates *gates, struct error *err)
{
	int result;

	if (!gates->added.taps.count)
		return 0;
	result = gates->state ? 0 : set_up(gates, err);
	if (!result)
		result = links_load_gates(gates->links, &gates->added, err);
	gates->added.taps.count = 0;
	return result;
}

static int serve_one(void *context, const void *record, size_t size, struct error *err)
{
	const struct service *service = context;
	const struct gate_arrival *raw = record;
	struct gates *gates = service->gates;
	const struct gate *gate;
	int result;

	if (size != sizeof(*raw) || raw->cookie >= gates->all.count)
		return 0;
	gate = gates->all.items[raw->cookie];
	result = service->handle(service->context,
				 &(struct arrival){
					 .kind = gate->kind,
					 .image = gate->site.image,
					 .pid = (pid_t)(raw->pid_tgid >> 32),
					 .tid = (pid_t)raw->pid_tgid,
					 .load_bias = raw->pc - gate->site.address,
					 .first_argument = raw->first_argument,
				 },
				 err);
	__atomic_store_n(&gates->state->released[raw->ticket % GATE_SLOTS], raw->ticket,
			 __ATOMIC_RELEASE);
	return result;
}

int gates_serve(struct gates *gates, arrival_handler handle, void *context, struct error *err)
{
	struct service service = { gates, handle, context };

	return gates->state ? ring_drain(&gates->ring, serve_one, &service, err) : 0;
}

void gates_report(const struct gates *gates)
{
	if (gates->state && gates->state->failures)
		notice("%" PRIu64
		       " times a process could not wait for sdtrace to look at a new file, "
		       "so its first hits may be missing; was sdtrace's output stalled?",
		       gates->state->failures);
}

void gates_release(struct gates *gates)
{
	vec_for_each(gate, &gates->all)
		free(*gate);
	vec_free(&gates->all);
	vec_free(&gates->added.taps);
	program_free(&gates->added.program);
	ring_close(&gates->ring);
}
