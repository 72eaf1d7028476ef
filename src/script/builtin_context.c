/* Builtins for the process, the clock and the place that was hit. */
#include <errno.h>
#include <gelf.h>
#include <inttypes.h>
#include <signal.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/demangle.h"
#include "bpf/stack.h"
#include "script/builtins.h"

#define COMM_CAPACITY 16
/* A map key must also hold the texts of sites that are bound after its type is fixed. */
#define SPARE_SITE_TEXT 64
#define UNKNOWN_SITE_TEXT 256

struct node *builtin_number32(struct checker *checker, const struct builtin_call *call)
{
	return node_call(checker, call->entry->code, TYPE_UINT32, NULL, 0);
}

struct node *builtin_number64(struct checker *checker, const struct builtin_call *call)
{
	return node_call(checker, call->entry->code, TYPE_UINT64, NULL, 0);
}

struct node *builtin_process_id(struct checker *checker, const struct builtin_call *call)
{
	static const char *const namespaces[] = { "curr_ns", "init", NULL };
	int choice = call->count ? builtin_choose(checker, call->arguments[0], namespaces) : 0;
	enum builtin in_init =
		call->entry->code == BUILTIN_PID ? BUILTIN_INIT_PID : BUILTIN_INIT_TID;

	if (choice < 0)
		return NULL;
	return choice ? node_call(checker, in_init, TYPE_UINT32, NULL, 0)
		      : builtin_number32(checker, call);
}

struct node *builtin_nsecs(struct checker *checker, const struct builtin_call *call)
{
	static const char *const names[] = { "boot", "monotonic", "tai", "sw_tai", NULL };
	static const enum builtin clocks[] = { BUILTIN_BOOT_NS, BUILTIN_MONOTONIC_NS,
					       BUILTIN_TAI_NS, BUILTIN_TAI_NS };
	int choice = call->count ? builtin_choose(checker, call->arguments[0], names) : 0;

	return choice < 0 ? NULL : node_call(checker, clocks[choice], TYPE_UINT64, NULL, 0);
}

struct node *builtin_comm(struct checker *checker, const struct builtin_call *call)
{
	const struct type *type = type_blob(checker->front, TYPE_STRING, COMM_CAPACITY);

	if (!call->count)
		return node_call(checker, call->entry->code, type, NULL, 0);
	return node_call(
		checker, BUILTIN_COMM_OF, type,
		CHILDREN(as_wide_integer(checker, check_value(checker, call->arguments[0]))));
}

struct node *builtin_username(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return node_convert(checker, node_call(checker, BUILTIN_UID, TYPE_UINT64, NULL, 0),
			    &type_username);
}

struct node *builtin_cpid(struct checker *checker, const struct builtin_call *call)
{
	pid_t pid = checker->front->options.command_pid;

	if (!pid && !checker->is_dead)
		front_warn(checker->front, call->syntax->span, "cpid is 0 without a command (-c)");
	return node_constant(checker, TYPE_UINT32, pid);
}

struct node *builtin_has_cpid(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return node_constant(checker, &type_bool, checker->front->options.command_pid != 0);
}

struct node *builtin_usermode(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return node_constant(checker, type_integer(1, false), !checker_is_timed(checker));
}

/* In cgroup v2, a group's id is its folder's inode number. */
struct node *builtin_cgroupid(struct checker *checker, const struct builtin_call *call)
{
	const char *path = check_constant_text(checker, call->arguments[0]);
	struct stat status;

	if (!path)
		return NULL;
	if (stat(path, &status))
		return check_fail(checker, checker->span, "cannot find the cgroup %s: %s", path,
				  strerror(errno));
	return node_constant(checker, TYPE_UINT64, status.st_ino);
}

static int signal_number(const char *name)
{
	if (!strncasecmp(name, "SIG", 3))
		name += 3;
	for (int number = 1; number < NSIG; number++) {
		if (sigabbrev_np(number) && !strcasecmp(name, sigabbrev_np(number)))
			return number;
	}
	return 0;
}

struct node *builtin_signal(struct checker *checker, const struct builtin_call *call)
{
	struct node *signal = check_value(checker, call->arguments[0]);

	if (signal && signal->type->kind == TYPE_STRING) {
		const char *name = check_constant_text(checker, call->arguments[0]);

		signal = name ? node_literal(checker, signal_number(name), false) : NULL;
	}
	signal = as_wide_integer(checker, signal);
	if (signal && signal->kind == NODE_CONSTANT && (!signal->number || signal->number >= NSIG))
		return check_fail(checker, call->arguments[0]->span,
				  "this is no signal; `kill -l` lists them");
	return node_call(checker, call->entry->code, &type_void, &signal, 1);
}

static const char *const site_kinds[] = {
	[SITE_USDT] = "usdt",
	[SITE_ENTRY] = "uprobe",
	[SITE_RETURN] = "uretprobe",
};

static const char *label_of(const struct site *site, struct arena *arena)
{
	(void)arena;
	return site->label;
}

static const char *full_name_of(const struct site *site, struct arena *arena)
{
	const char *path = site->image ? site->image->path : "";

	if (site->provider)
		return arena_printf(arena, "usdt:%s:%s:%s", path, site->provider, site->name);
	return arena_printf(arena, "%s:%s:%s", site_kinds[site->kind], path, site->name);
}

static const char *function_of(const struct site *site, struct arena *arena)
{
	const struct symbol *function;
	const char *name;
	char *demangled;

	if (site->kind != SITE_USDT)
		return site->name;
	function = site->image ? image_function_at(site->image, site->address) : NULL;
	if (!function)
		return arena_printf(arena, "0x%" PRIx64, site->address);
	demangled = demangle(function->name, true);
	name = demangled ? arena_strdup(arena, demangled) : function->name;
	free(demangled);
	return name;
}

static struct node *site_text(struct checker *checker,
			      const char *(*text)(const struct site *site, struct arena *arena))
{
	struct table_entry *entry =
		table_intern(&checker->job->site_texts, (const void *)&text, sizeof(text));
	struct node model = { .kind = NODE_CALL, .builtin = BUILTIN_SITE_TEXT, .site_text = text };

	if (!entry->value) {
		size_t capacity = checker->site ? 0 : UNKNOWN_SITE_TEXT;
		struct arena scratch = { 0 };

		vec_for_each(site, &checker->job->handler.sites) {
			size_t length = strlen(text(*site, &scratch)) + SPARE_SITE_TEXT;

			capacity = MAX(capacity, MIN(ROUND_UP(length, 8), MAX_BLOB_CAPACITY));
		}
		arena_free(&scratch);
		entry->value = (void *)type_blob(checker->front, TYPE_STRING, capacity);
	}
	model.type = entry->value;
	return node_new(checker, model, NULL, 0);
}

struct node *builtin_label(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return site_text(checker, label_of);
}

struct node *builtin_func(struct checker *checker, const struct builtin_call *call)
{
	const struct site *site = checker->site;

	if (site && site->kind == SITE_USDT && !site->image && checker_is_internal(checker))
		return check_fail(checker, call->syntax->span,
				  "a recording does not hold the function of a USDT probe");
	return site_text(checker, function_of);
}

struct node *builtin_probe(struct checker *checker, const struct builtin_call *call)
{
	const struct handler *handler = &checker->job->handler;
	const struct script_front *front = checker->front;

	(void)call;
	if (handler->timed)
		return node_string(checker, handler->timed->text);
	if (handler->clause < front->clauses.count &&
	    front->clauses.items[handler->clause].has_prefixed_probe)
		return site_text(checker, full_name_of);
	return site_text(checker, label_of);
}

struct node *builtin_probetype(struct checker *checker, const struct builtin_call *call)
{
	const struct clause_probe *timed = checker->job->handler.timed;

	(void)call;
	if (timed)
		return node_string(checker, timed->kind == PROBE_INTERVAL ? "interval" : "special");
	return node_string(checker, site_kinds[checker->site ? checker->site->kind : SITE_RETURN]);
}

static struct node *read_register(struct checker *checker, int offset)
{
	struct node model = { .kind = NODE_REGISTER, .type = TYPE_UINT64, .number = offset };

	return as_address(checker, node_new(checker, model, NULL, 0));
}

/* bpftrace calls AArch64's x0 r0. */
static bool register_is(const struct arch_register *reg, const char *name)
{
	return !strcmp(reg->name, name) || (reg->fetch_name && !strcmp(reg->fetch_name, name)) ||
	       (reg->name[0] == 'x' && name[0] == 'r' && !strcmp(reg->name + 1, name + 1));
}

struct node *builtin_reg(struct checker *checker, const struct builtin_call *call)
{
	const char *name = check_constant_text(checker, call->arguments[0]);
	const struct arch *arch = checker->scope->arch;

	if (!name)
		return NULL;
	if (!strcmp(name, "ip") || !strcmp(name, "pc"))
		return read_register(checker, arch->pc_context_offset);
	for (size_t i = 0; i < arch->register_count; i++) {
		const struct arch_register *reg = &arch->registers[i];

		if (reg->name && reg->context_offset >= 0 && register_is(reg, name))
			return read_register(checker, reg->context_offset);
	}
	return check_fail(checker, call->arguments[0]->span, "%s has no register %s", arch->name,
			  name);
}

struct node *read_stack_argument(struct checker *checker, uint64_t index)
{
	const struct arch *arch = checker->scope->arch;
	bool call_pushes = arch->machine == EM_X86_64 || arch->machine == EM_386;
	struct node *offset, *top;

	if (checker_is_timed(checker) || (checker->site && checker->site->kind != SITE_ENTRY) ||
	    !arch->register_count)
		return check_fail(checker, checker->span, "sargN is known only in a uprobe");
	top = read_register(checker, arch->registers[arch->stack_pointer].context_offset);
	offset = node_constant(checker, TYPE_UINT64, (index + call_pushes) * arch->word_size);
	return as_wide_integer(checker,
			       read_memory(checker, node_binary(checker, OP_ADD, top, offset),
					   type_integer(arch->word_size, true)));
}

static struct node *address_of_symbol(struct checker *checker, const struct symbol *symbol)
{
	struct node *address = node_constant(checker, TYPE_UINT64, symbol->address);
	GElf_Ehdr header;

	if (symbol->type == STT_TLS)
		return check_fail(checker, checker->span,
				  "%s is thread-local, so it has no one address", symbol->name);
	if (gelf_getehdr(checker->site->image->elf, &header) && header.e_type == ET_EXEC)
		return address;
	if (checker->site->uses_trampoline)
		return check_fail(
			checker, checker->span,
			"a uretprobe cannot tell where its file is loaded; keep uaddr() in a "
			"map from a uprobe");
	return node_binary(checker, OP_ADD,
			   node_call(checker, BUILTIN_LOAD_BIAS, TYPE_UINT64, NULL, 0), address);
}

struct node *builtin_uaddr(struct checker *checker, const struct builtin_call *call)
{
	const char *name = check_constant_text(checker, call->arguments[0]);
	const struct symbol *symbol;
	struct image *image;
	uint32_t size = 8;
	int result;

	if (!name)
		return NULL;
	if (!checker->site)
		return node_call(checker, BUILTIN_LOAD_BIAS, pointer_to(checker, TYPE_UINT64), NULL,
				 0);
	image = checker->site->image;
	result = image ? image_find_symbol(image, name, &symbol) : -ENOENT;
	if (result)
		return check_fail(checker, call->arguments[0]->span, "%s has %s called %s",
				  image ? image->path : "a recording",
				  result == -ENOENT ? "no symbol" : "several symbols", name);
	if (symbol->size == 1 || symbol->size == 2 || symbol->size == 4)
		size = symbol->size;
	return node_convert(checker, address_of_symbol(checker, symbol),
			    pointer_to(checker, type_integer(size, false)));
}

struct node *symbol_at(struct checker *checker, struct node *address)
{
	struct node *pid = node_call(checker, BUILTIN_PID, TYPE_UINT32, NULL, 0);

	checker->script->uses_symbols |= !checker->is_dead;
	return node_of(
		checker, NODE_TUPLE, &type_symbol,
		CHILDREN(node_convert(checker, pid, TYPE_UINT64), as_address(checker, address)));
}

struct node *builtin_usym(struct checker *checker, const struct builtin_call *call)
{
	struct node *address = check_value(checker, call->arguments[0]);

	if (address && address->type == &type_symbol)
		return address;
	if (checker_is_timed(checker))
		front_warn(
			checker->front, checker->span,
			"there is no traced process here to look the address up in; call usym() in "
			"a probe and keep the result");
	return symbol_at(checker, address);
}

static struct node *capture_stack(struct checker *checker, uint32_t frames, uint32_t mode,
				  enum stack_style style)
{
	struct script *script = checker->script;

	if (!checker->is_dead) {
		script->uses_stacks = script->uses_symbols = true;
		script->stack_frames = MAX(script->stack_frames, frames);
		script->stack_modes |= 1U << (mode & STACK_MODE_MASK);
	}
	return node_call(checker, BUILTIN_STACK, type_stack(checker->front, frames, mode, style),
			 NULL, 0);
}

struct node *builtin_ustack(struct checker *checker, const struct builtin_call *call)
{
	enum stack_style style = checker->front->config.stack_style;
	int64_t frames = DEFAULT_STACK_FRAMES;
	size_t next = 0;

	if (call->count && call->arguments[0]->kind == SYNTAX_NAME &&
	    config_stack_style(call->arguments[0]->name, &style))
		next++;
	if (call->count > next + 1)
		return check_fail(checker, call->arguments[0]->span, "expected " STACK_STYLE_NAMES);
	if (call->count > next &&
	    !check_constant_between(checker, call->arguments[next], 1, MAX_STACK_FRAMES, &frames))
		return NULL;
	return capture_stack(checker, frames,
			     STACK_MODE_AUTO |
				     (style == STACK_STYLE_PERF || style == STACK_STYLE_RAW
					      ? STACK_WITH_ADDRESSES
					      : 0),
			     style);
}

struct node *builtin_internal_stack(struct checker *checker, const struct builtin_call *call)
{
	int64_t frames, mode;

	if (!check_constant_between(checker, call->arguments[0], 1, MAX_STACK_FRAMES, &frames) ||
	    !check_constant_between(checker, call->arguments[1], 0, UINT16_MAX, &mode))
		return NULL;
	if ((mode & STACK_MODE_MASK) > STACK_MODE_RAW)
		return check_fail(checker, call->arguments[1]->span, "this is no stack mode");
	return capture_stack(checker, frames, mode, STACK_STYLE_BPFTRACE);
}

struct node *builtin_read_failed(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return node_call(checker, BUILTIN_READ_FAILED, &type_bool, NULL, 0);
}
