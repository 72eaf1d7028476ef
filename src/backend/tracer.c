#include "backend/tracer.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "backend/late.h"
#include "backend/semaphores.h"
#include "backend/sharing.h"
#include "base/clock.h"

#define DEFAULT_RING_BYTES (16U << 20)
#define QUIET_RING_BYTES (256U << 10) /* for a script that sends nothing */
#define LARGEST_RING_BYTES (1U << 30)
#define RECORDS_IN_RING 128
#define WAKE_BYTES (256U << 10)
#define IN_FLIGHT_NS (2 * SECOND_NS)

struct loaded_timed {
	struct tracer *tracer;
	const struct clause_probe *probe;
	int program;
};

struct tracer {
	struct target *target;
	struct tracer_options options;
	struct loop *loop;
	struct kernel kernel;
	struct loader loader;
	struct scope scope;
	struct links *links;
	struct gates gates;
	struct late late;
	struct plan *plan;
	size_t made_maps, loaded_groups;
	VEC(struct loaded_timed) timed;
	struct control *control;
	struct ring ring;
	struct results *results;
	struct stacks *stacks;
	const struct tracer_client *client;
	bool is_stopped, has_announced;
};

int tracer_check_usable(struct error *err)
{
	return kernel_check_bpf(err);
}

int tracer_new(struct target *target, const struct tracer_options *options, struct tracer **made,
	       struct error *err)
{
	struct tracer *tracer;
	struct loop *loop;
	int result = loop_new(target_options(target), &options->loop, &loop, err);

	*made = NULL;
	if (result)
		return result;
	tracer = xcalloc(1, sizeof(*tracer));
	tracer->target = target;
	tracer->options = *options;
	tracer->loop = loop;
	tracer->scope = (struct scope){
		.target = target_options(target),
		.pid = loop_target_pid(loop),
		.loader = &tracer->loader,
		.is_held = target_options(target)->command,
	};
	tracer->links = links_new(&tracer->kernel, &tracer->loader, &tracer->scope);
	tracer->gates =
		(struct gates){ .loader = &tracer->loader, .links = tracer->links, .loop = loop };
	*made = tracer;
	return 0;
}

pid_t tracer_command_pid(const struct tracer *tracer)
{
	return tracer->scope.target->command ? tracer->scope.pid : 0;
}

struct results *tracer_results(struct tracer *tracer)
{
	return tracer->results;
}

struct stacks *tracer_stacks(struct tracer *tracer)
{
	return tracer->stacks;
}

static long lend_kernel_offset(void *kernel, const char *type, const char *field)
{
	return kernel_offset(kernel, type, field);
}

static int lend_map_fd(void *loader, const char *name)
{
	return loader_map_fd(loader, name);
}

static void *lend_map_memory(void *loader, const char *name)
{
	return loader_map_memory(loader, name);
}

static int lend_create_map(void *loader, const struct map_spec *spec, struct error *err)
{
	return loader_create_map(loader, spec, err);
}

/* Where the kernel turns a 10-byte nop into a system call, that is cheaper than the trap. */
static void move_to_nop10(struct tracer *tracer, struct site *site)
{
	static const uint8_t nops[] = { 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0 };
	const uint8_t *bytes;

	if (site->kind != SITE_USDT || site->image->arch->machine != EM_X86_64 ||
	    site->offset % 4096 + sizeof(nops) > 4096)
		return;
	bytes = image_bytes(site->image, site->address, sizeof(nops));
	if (bytes && !memcmp(bytes, nops, sizeof(nops)) &&
	    kernel_has(&tracer->kernel, FEATURE_NOP10)) {
		site->address++;
		site->offset++;
	}
}

static void move_sites(struct tracer *tracer, const struct script *script, size_t first_handler)
{
	if (tracer->scope.target->exact_site)
		return;
	for (size_t i = first_handler; i < script->handlers.count; i++) {
		vec_for_each(site, &script->handlers.items[i]->sites)
			move_to_nop10(tracer, *site);
	}
}

/* With no limit on the scope, only sdtrace's own hits would need to be turned away. */
static bool needs_scope(const struct tracer *tracer, const struct script *script)
{
	struct shared_files files = { 0 };
	bool runs_traced_code;

	if (scope_is_limited(&tracer->scope) || tracer->scope.target->wait)
		return true;
	vec_for_each(handler, &script->handlers) {
		vec_for_each(site, &(*handler)->sites)
			sharing_entry(&files, (*site)->image);
	}
	runs_traced_code = files.count && sharing_mark_process(&files, getpid());
	vec_free(&files);
	return runs_traced_code;
}

static int compile(struct tracer *tracer, const struct script *script, struct error *err)
{
	int cpu_count = libbpf_num_possible_cpus();
	struct plan_options options = {
		.cpu_count = cpu_count,
		.is_scoped = needs_scope(tracer, script),
		.in_pid_namespace = kernel_in_pid_namespace(),
		.kernel_offset = lend_kernel_offset,
		.context = &tracer->kernel,
	};

	if (cpu_count < 0)
		return error_from_kernel(err, -cpu_count, "cannot count the CPUs in /sys");
	move_sites(tracer, script, 0);
	return plan_new(script, &options, &tracer->plan, err);
}

static int make_new_maps(struct tracer *tracer, struct error *err)
{
	while (tracer->made_maps < tracer->plan->maps.count) {
		int fd = loader_create_map(&tracer->loader,
					   &tracer->plan->maps.items[tracer->made_maps++], err);

		if (fd < 0)
			return fd;
	}
	return 0;
}

static uint32_t ring_bytes(const struct tracer *tracer)
{
	const struct script *script = tracer->plan->script;
	uint64_t wanted = tracer->options.ring_bytes, largest = tracer->plan->largest_record;
	uint32_t bytes = sysconf(_SC_PAGESIZE);

	if (!wanted && !script->actions.count && !script->uses_stacks)
		wanted = QUIET_RING_BYTES;
	else if (!wanted)
		wanted = MAX(DEFAULT_RING_BYTES, MIN(RECORDS_IN_RING * largest, 64U << 20));
	while (bytes < MAX(wanted, 2 * largest) && bytes < LARGEST_RING_BYTES)
		bytes *= 2;
	return bytes;
}

static int make_ring(struct tracer *tracer, struct error *err)
{
	struct map_spec spec = {
		.name = "ring",
		.type = BPF_MAP_TYPE_RINGBUF,
		.max_entries = ring_bytes(tracer),
	};
	int fd = loader_create_map(&tracer->loader, &spec, err);

	if (fd < 0)
		return fd;
	tracer->control = loader_map_memory(&tracer->loader, "control");
	if (!tracer->control)
		return error_from_kernel(err, errno, "cannot map 'control'");
	tracer->control->wake_bytes = MIN(WAKE_BYTES, spec.max_entries / 4);
	if (getrandom(tracer->control->seed, sizeof(tracer->control->seed), GRND_INSECURE) < 0)
		return error_from_errno(err, "cannot get random bytes");
	return ring_open(&tracer->ring, fd, spec.max_entries, err);
}

static int make_stacks(struct tracer *tracer, struct error *err)
{
	const struct script *script = tracer->plan->script;
	struct stacks_options options = {
		.plan = tracer->plan,
		.target = tracer->target,
		.with_lines = tracer->options.with_lines,
	};
	struct stacks_host host = {
		.create_map = lend_create_map,
		.map_memory = lend_map_memory,
		.context = &tracer->loader,
	};

	if (!script->uses_stacks && !script->uses_symbols)
		return 0;
	return stacks_new(&options, &host, &tracer->stacks, err);
}

static int load_new_groups(struct tracer *tracer, struct error *err)
{
	size_t count = tracer->plan->groups.count - tracer->loaded_groups;
	const struct tap_group *groups;
	int result;

	if (!count)
		return 0;
	groups = &tracer->plan->groups.items[tracer->loaded_groups];
	tracer->loaded_groups += count;
	semaphores_add_gates(&tracer->gates, groups, count);
	result = links_load(tracer->links, groups, count, err);
	return result ? result : gates_load(&tracer->gates, err);
}

static int load_timed(struct tracer *tracer, struct error *err)
{
	vec_for_each(timed, &tracer->plan->timed) {
		int fd = loader_load(&tracer->loader, &timed->program, PROGRAM_RUNNABLE, err);

		if (fd < 0)
			return fd;
		vec_push(&tracer->timed, (struct loaded_timed){ tracer, timed->probe, fd });
	}
	return 0;
}

int tracer_load(struct tracer *tracer, const struct script *script, struct error *err)
{
	struct map_access access = { lend_map_fd, lend_map_memory, &tracer->loader };
	int result = compile(tracer, script, err);

	if (!result)
		result = make_new_maps(tracer, err);
	if (!result)
		result = make_ring(tracer, err);
	if (!result)
		result = scope_load(&tracer->scope, &tracer->kernel, err);
	if (!result)
		result = make_stacks(tracer, err);
	if (!result)
		result = load_new_groups(tracer, err);
	if (!result)
		result = load_timed(tracer, err);
	if (!result)
		tracer->results = results_new(tracer->plan, &access);
	kernel_release(&tracer->kernel);
	/* Whatever went wrong first, a want of privileges is the better explanation. */
	if (result == -EPERM || result == -ENOSYS || result == -EIO) {
		int denial = kernel_check_bpf(err);

		return denial ? denial : result;
	}
	return result;
}

static void stop(struct tracer *tracer)
{
	tracer->is_stopped = true;
	__atomic_store_n(&tracer->control->is_active, 0, __ATOMIC_SEQ_CST);
}

/* A client's wish to stop, or the loss of its reader, is no failure. */
static int heed(struct tracer *tracer, int answer)
{
	if (answer)
		stop(tracer);
	return answer == LOOP_STOP || answer == -EPIPE ? 0 : answer;
}

static int pass_action(void *context, const struct action_record *record, struct error *err)
{
	struct tracer *tracer = context;

	return heed(tracer, tracer->client->action(tracer->client->context, record, err));
}

static int call_client(struct tracer *tracer, loop_callback callback, struct error *err)
{
	return callback ? heed(tracer, callback(tracer->client->context, err)) : 0;
}

static int take_record(void *context, const void *record, size_t size, struct error *err)
{
	struct tracer *tracer = context;

	return results_decode(tracer->results, record, size, pass_action, tracer, err);
}

static int trace_late_file(void *context, struct image *image, struct error *err)
{
	struct tracer *tracer = context;
	const struct script *script = tracer->plan->script;
	size_t known = script->handlers.count;
	int result = tracer->client->file_mapped(tracer->client->context, image, err);

	if (result < 0 || script->handlers.count == known)
		return result < 0 ? result : 0;
	move_sites(tracer, script, known);
	result = plan_extend(tracer->plan, err);
	if (!result)
		result = make_new_maps(tracer, err);
	if (!result)
		result = load_new_groups(tracer, err);
	if (!result)
		result = links_attach(tracer->links, err);
	return result ? result : 1;
}

static int serve_arrival(void *context, const struct arrival *arrival, struct error *err)
{
	struct tracer *tracer = context;
	int result = late_update(&tracer->late, err);

	if (result || arrival->kind != GATE_START)
		return result ? result : late_serve(&tracer->late, arrival, err);
	semaphores_repair(tracer->plan, arrival);
	return 0;
}

static int follow_target(struct tracer *tracer, struct error *err)
{
	int result = links_update(tracer->links, err);

	if (!result)
		result = late_update(&tracer->late, err);
	return result ? result : gates_serve(&tracer->gates, serve_arrival, tracer, err);
}

static int drain(struct tracer *tracer, struct error *err)
{
	int result = tracer->is_stopped ? 0 : follow_target(tracer, err);

	if (tracer->stacks)
		stacks_update(tracer->stacks);
	if (!result)
		result = ring_drain(&tracer->ring, take_record, tracer, err);
	if (!result)
		result = results_catch_up(tracer->results, pass_action, tracer, err);
	if (!result)
		result = call_client(tracer, tracer->client->flush, err);
	__atomic_store_n(&tracer->control->wake_pending, 0, __ATOMIC_SEQ_CST);
	return result;
}

static int verdict(const struct tracer *tracer, int result)
{
	if (!result && (tracer->is_stopped ||
			__atomic_load_n(&tracer->control->exit_called, __ATOMIC_ACQUIRE)))
		return LOOP_STOP;
	return result;
}

static int on_poll(void *context, struct error *err)
{
	return verdict(context, drain(context, err));
}

static int on_tick(void *context, struct error *err)
{
	struct tracer *tracer = context;

	return verdict(tracer, call_client(tracer, tracer->client->tick, err));
}

static int run_timed(void *context, struct error *err)
{
	const struct loaded_timed *timed = context;
	int result = loader_run(timed->program, err);

	return result ? result : on_poll(timed->tracer, err);
}

static bool has_descendants(void *context)
{
	return scope_has_descendants(&((struct tracer *)context)->scope);
}

static size_t count_sites(const struct plan *plan)
{
	size_t count = 0;

	vec_for_each(group, &plan->groups) {
		vec_for_each(tap, &group->taps)
			count += !tap->site->is_silent;
	}
	return count;
}

static int wait_for_files(struct tracer *tracer, struct error *err)
{
	tracer->late = (struct late){
		.target = tracer->target,
		.scope = &tracer->scope,
		.gates = &tracer->gates,
		.found = trace_late_file,
		.context = tracer,
	};
	vec_for_each(binding, &tracer->plan->bindings)
		late_exclude(&tracer->late, binding->site->image);
	return late_start(&tracer->late, err);
}

static int attach(struct tracer *tracer, struct error *err)
{
	int result = scope_start(&tracer->scope, err);

	if (!result)
		result = loop_watch(tracer->loop, tracer->ring.fd, err);
	if (!result && tracer->stacks)
		result = stacks_watch(tracer->stacks, tracer->scope.pid, err);
	if (!result && tracer->stacks && stacks_fd(tracer->stacks) >= 0)
		result = loop_watch(tracer->loop, stacks_fd(tracer->stacks), err);
	if (!result)
		result = links_attach(tracer->links, err);
	return result || !tracer->scope.target->wait ? result : wait_for_files(tracer, err);
}

static void activate(struct tracer *tracer)
{
	__atomic_store_n(&tracer->control->is_active, 1, __ATOMIC_SEQ_CST);
	if (loop_is_stopping(tracer->loop))
		stop(tracer);
}

static int announce(struct tracer *tracer, struct error *err)
{
	const struct tracer_client *client = tracer->client;

	if (tracer->has_announced || !client->attached)
		return 0;
	tracer->has_announced = true;
	return heed(tracer, client->attached(client->context, count_sites(tracer->plan), err));
}

/* Takes what a BEGIN or an END has sent, when it fills the ring and would have to wait. */
static int relieve_ring(void *context, struct error *err)
{
	struct tracer *tracer = context;
	int result;

	if (ring_backlog(&tracer->ring) < tracer->ring.size / 4)
		return 0;
	result = announce(tracer, err);
	return result ? result : drain(tracer, err);
}

static int run_all(struct tracer *tracer, enum clause_probe_kind kind, struct error *err)
{
	int result = 0;

	vec_for_each(timed, &tracer->timed) {
		if (!result && timed->probe->kind == kind)
			result = loader_run_beside(timed->program, relieve_ring, tracer, err);
	}
	return result;
}

/*
 * Whoever hears of the attachment, or sees what BEGIN printed, may cause a hit at once. So the
 * probes go live before either is told; and BEGIN runs before that, as no hit may precede it.
 */
static int begin(struct tracer *tracer, struct error *err)
{
	int result;

	tracer->control->start_ns = clock_now();
	result = run_all(tracer, PROBE_BEGIN, err);
	if (!verdict(tracer, result))
		activate(tracer);
	if (!result)
		result = announce(tracer, err);
	return result ? result : on_poll(tracer, err);
}

static int trace(struct tracer *tracer, struct error *err)
{
	struct loop_client client = { on_poll, has_descendants, tracer };

	vec_for_each(timed, &tracer->timed) {
		if (timed->probe->kind == PROBE_INTERVAL)
			loop_add_timer(tracer->loop, timed->probe->period_ns, run_timed, timed);
	}
	if (tracer->options.loop.interval_ns)
		loop_add_timer(tracer->loop, tracer->options.loop.interval_ns, on_tick, tracer);
	tracer->scope.is_held = false;
	return loop_run(tracer->loop, &client, err);
}

/* A hit in flight may be asleep in a page fault, or waiting for a CPU. */
static void wait_for_hits(struct tracer *tracer)
{
	uint64_t deadline = clock_now() + IN_FLIGHT_NS;

	for (;;) {
		struct hit_counters counters = results_counters(tracer->results);

		if (counters.entered == counters.finished || clock_now() > deadline)
			return;
		clock_sleep(MILLISECOND_NS / 10);
	}
}

static int end(struct tracer *tracer, struct error *err)
{
	int result;

	wait_for_hits(tracer);
	result = drain(tracer, err);
	if (!result)
		result = run_all(tracer, PROBE_END, err);
	if (!result)
		result = drain(tracer, err);
	scope_report(&tracer->scope);
	gates_report(&tracer->gates);
	return result ? result : call_client(tracer, tracer->client->finished, err);
}

int tracer_run(struct tracer *tracer, const struct tracer_client *client, int *status,
	       struct error *err)
{
	bool is_scope_empty;
	int result;

	tracer->client = client;
	loop_catch_signals(tracer->loop, &tracer->control->is_active);
	result = attach(tracer, err);
	if (!result)
		result = begin(tracer, err);
	if (!result)
		result = trace(tracer, err);
	stop(tracer);
	if (result >= 0)
		result = end(tracer, err);
	is_scope_empty = !tracer->scope.target->no_follow &&
			 (tracer->scope.target->command || loop_target_is_over(tracer->loop));
	*status = loop_finish(tracer->loop);
	if (tracer->control->exit_called)
		*status = (int)(tracer->control->exit_status & 0xff);
	if (is_scope_empty)
		links_abandon(tracer->links);
	links_free(tracer->links);
	tracer->links = NULL;
	return result;
}

void tracer_free(struct tracer *tracer)
{
	if (!tracer)
		return;
	loop_free(tracer->loop);
	links_free(tracer->links);
	if (tracer->stacks)
		stacks_free(tracer->stacks);
	if (tracer->results)
		results_free(tracer->results);
	if (tracer->plan)
		plan_free(tracer->plan);
	late_release(&tracer->late);
	gates_release(&tracer->gates);
	ring_close(&tracer->ring);
	scope_release(&tracer->scope);
	loader_release(&tracer->loader);
	kernel_release(&tracer->kernel);
	vec_free(&tracer->timed);
	free(tracer);
}
