/* Every builtin, and the rules that all of them share. */
#include "script/builtins.h"

#define ANY 255

/* An entry without a function is refused by name. */
static const struct builtin_entry builtins[] = {
	{ "printf", builtin_formatted, 1, ANY, 0, ACTION_PRINTF },
	{ "errorf", builtin_formatted, 1, ANY, 0, ACTION_ERRORF },
	{ "warnf", builtin_formatted, 1, ANY, 0, ACTION_WARNF },
	{ "cat", builtin_formatted, 1, ANY, 0, ACTION_CAT },
	{ "system", builtin_formatted, 1, ANY, IS_UNSAFE, ACTION_SYSTEM },
	{ "print", builtin_print, 1, 3, 0, 0 },
	{ "clear", builtin_reset, 1, 1, 0, ACTION_CLEAR },
	{ "zero", builtin_reset, 1, 1, 0, ACTION_ZERO },
	{ "time", builtin_time, 0, 1, 0, 0 },
	{ "join", builtin_join, 1, 2, 0, 0 },
	{ "exit", builtin_exit, 0, 1, 0, 0 },
	{ "assert", builtin_assert, 1, 2, 0, 0 },

	{ "count", builtin_aggregate, 0, 0, 0, MAP_COUNT },
	{ "sum", builtin_aggregate, 1, 1, 0, MAP_SUM },
	{ "avg", builtin_aggregate, 1, 1, 0, MAP_AVG },
	{ "min", builtin_aggregate, 1, 1, 0, MAP_MIN },
	{ "max", builtin_aggregate, 1, 1, 0, MAP_MAX },
	{ "stats", builtin_aggregate, 1, 1, 0, MAP_STATS },
	{ "hist", builtin_aggregate, 1, 2, 0, MAP_HIST },
	{ "lhist", builtin_aggregate, 4, 4, 0, MAP_LHIST },
	{ "tseries", builtin_aggregate, 3, 4, IS_UNSTABLE, MAP_TSERIES },
	{ "delete", builtin_delete, 1, ANY, 0, 0 },
	{ "has_key", builtin_has_key, 2, 2, 0, 0 },
	{ "find", builtin_find_key, 3, 3, 0, 0 },
	{ "len", builtin_len, 1, 1, 0, 0 },

	{ "pid", builtin_process_id, 0, 1, IS_BARE, BUILTIN_PID },
	{ "tid", builtin_process_id, 0, 1, IS_BARE, BUILTIN_TID },
	{ "ppid", builtin_number32, 0, 0, IS_BARE, BUILTIN_PARENT_PID },
	{ "uid", builtin_number64, 0, 0, IS_BARE, BUILTIN_UID },
	{ "gid", builtin_number64, 0, 0, IS_BARE, BUILTIN_GID },
	{ "cgroup", builtin_number64, 0, 0, IS_BARE, BUILTIN_CGROUP },
	{ "elapsed", builtin_number64, 0, 0, IS_BARE, BUILTIN_ELAPSED },
	{ "jiffies", builtin_number64, 0, 0, IS_BARE, BUILTIN_JIFFIES },
	{ "ncpus", builtin_number64, 0, 0, IS_BARE, BUILTIN_NCPUS },
	{ "cpu", builtin_number32, 0, 0, IS_BARE, BUILTIN_CPU },
	{ "numaid", builtin_number32, 0, 0, IS_BARE, BUILTIN_NUMA },
	{ "rand", builtin_number32, 0, 0, IS_BARE, BUILTIN_RAND },
	{ "nsecs", builtin_nsecs, 0, 1, IS_BARE, 0 },
	{ "comm", builtin_comm, 0, 1, IS_BARE, BUILTIN_COMM },
	{ "pcomm", builtin_comm, 0, 0, IS_BARE, BUILTIN_PARENT_COMM },
	{ "leader_comm", builtin_comm, 0, 0, IS_BARE, BUILTIN_LEADER_COMM },
	{ "leader_tid", builtin_number32, 0, 0, IS_BARE, BUILTIN_PID },
	{ "username", builtin_username, 0, 0, IS_BARE, 0 },
	{ "cpid", builtin_cpid, 0, 0, IS_BARE, 0 },
	{ "has_cpid", builtin_has_cpid, 0, 0, IS_BARE, 0 },
	{ "usermode", builtin_usermode, 0, 0, IS_BARE, 0 },
	{ "cgroupid", builtin_cgroupid, 1, 1, 0, 0 },
	{ "signal", builtin_signal, 1, 1, IS_UNSAFE | NEEDS_PROCESS, BUILTIN_SIGNAL },
	{ "signal_thread", builtin_signal, 1, 1, IS_UNSAFE | NEEDS_PROCESS, BUILTIN_SIGNAL_THREAD },
	{ "write_user", builtin_write_user, 3, 3, IS_UNSAFE | NEEDS_PROCESS, 0 },

	{ "args", builtin_args, 0, 0, IS_BARE, 0 },
	{ "retval", builtin_retval, 0, 0, IS_BARE, false },
	{ "probe", builtin_probe, 0, 0, IS_BARE, 0 },
	{ "probetype", builtin_probetype, 0, 0, IS_BARE, 0 },
	{ "func", builtin_func, 0, 0, IS_BARE | NEEDS_PROCESS, 0 },
	{ "reg", builtin_reg, 1, 1, NEEDS_PROCESS, 0 },
	{ "uaddr", builtin_uaddr, 1, 1, NEEDS_PROCESS, 0 },
	{ "usym", builtin_usym, 1, 1, 0, 0 },
	{ "ustack", builtin_ustack, 0, 2, IS_BARE | NEEDS_PROCESS, 0 },
	{ "dw_ustack", builtin_ustack, 0, 2, IS_BARE | NEEDS_PROCESS | IS_UNSTABLE, 0 },

	{ "str", builtin_str, 1, 2, 0, 0 },
	{ "buf", builtin_buf, 1, 2, 0, 0 },
	{ "strlen", builtin_strlen, 1, 1, 0, 0 },
	{ "strcap", builtin_strcap, 1, 1, 0, 0 },
	{ "strncmp", builtin_strncmp, 3, 3, 0, 0 },
	{ "strstr", builtin_strstr, 2, 2, 0, 0 },
	{ "strcontains", builtin_strcontains, 2, 2, 0, 0 },
	{ "strcat", builtin_strcat, 2, 2, 0, 0 },
	{ "str_concat", builtin_strcat, 2, 2, 0, 0 },
	{ "globmatch", builtin_globmatch, 2, 2, 0, 0 },
	{ "memcmp", builtin_memcmp, 3, 3, 0, 0 },
	{ "strerror", builtin_strerror, 1, 1, 0, 0 },
	{ "syscall_name", builtin_syscall_name, 1, 1, 0, 0 },
	{ "signal_name", builtin_signal_name, 1, 1, 0, 0 },
	{ "cgroup_path", builtin_cgroup_path, 1, 2, 0, 0 },
	{ "strftime", builtin_strftime, 2, 2, 0, 0 },
	{ "ntop", builtin_ntop, 1, 2, 0, 0 },
	{ "pton", builtin_pton, 1, 1, 0, 0 },
	{ "macaddr", builtin_macaddr, 1, 1, 0, 0 },
	{ "bswap", builtin_bswap, 1, 1, 0, 0 },
	{ "uptr", builtin_uptr, 1, 1, 0, 0 },
	{ "is_err", builtin_is_err, 1, 1, 0, 0 },
	{ "container_of", check_container, 3, 3, 0, 0 },

	{ "true", builtin_boolean, 0, 0, IS_BARE, true },
	{ "false", builtin_boolean, 0, 0, IS_BARE, false },
	{ "NULL", builtin_null, 0, 0, IS_BARE, 0 },
	/* These may be written bare too, where no argument has the name. */
	{ "arch", builtin_arch, 0, 0, 0, 0 },
	{ "config", builtin_config, 0, 0, 0, 0 },
	{ "getopt", builtin_getopt, 1, 3, 0, 0 },
	{ "is_array", builtin_is_kind, 1, 1, 0, TYPE_ARRAY },
	{ "is_integer", builtin_is_kind, 1, 1, 0, TYPE_INTEGER },
	{ "is_ptr", builtin_is_kind, 1, 1, 0, TYPE_POINTER },
	{ "is_str", builtin_is_kind, 1, 1, 0, TYPE_STRING },
	{ "is_unsigned_integer", builtin_is_unsigned, 1, 1, 0, 0 },
	{ "is_literal", builtin_is_literal, 1, 1, 0, 0 },
	{ "assert_str", builtin_assert_str, 1, 1, 0, 0 },
	{ "static_assert", builtin_static_assert, 2, 2, 0, 0 },
	{ "fail", builtin_fail, 1, ANY, 0, 0 },
	{ "default_str_length", builtin_default_str_length, 0, 0, IS_BARE, 0 },

	{ "__emit", builtin_emit, 1, ANY, IS_INTERNAL, 0 },
	{ "__integer", builtin_integer, 1, 1, IS_INTERNAL, 0 },
	{ "__label", builtin_label, 0, 0, IS_INTERNAL | IS_BARE | NEEDS_PROCESS, 0 },
	{ "__read_failed", builtin_read_failed, 0, 0, IS_INTERNAL, 0 },
	{ "__retval", builtin_retval, 0, 0, IS_INTERNAL | IS_BARE, true },
	{ "__stack", builtin_internal_stack, 2, 2, IS_INTERNAL | NEEDS_PROCESS, 0 },

	{ .name = "abs_path" },
	{ .name = "ctx" },
	{ .name = "curtask" },
	{ .name = "cwd" },
	{ .name = "kaddr" },
	{ .name = "kfunc_allowed" },
	{ .name = "kfunc_exist" },
	{ .name = "kptr" },
	{ .name = "kstack" },
	{ .name = "ksym" },
	{ .name = "override" },
	{ .name = "path" },
	{ .name = "percpu_kaddr" },
	{ .name = "skboutput" },
	{ .name = "socket_cookie" },
	{ .name = "unwatch" },
};

const struct builtin_entry *builtin_find(const struct checker *checker, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++) {
		const struct builtin_entry *entry = &builtins[i];

		if (entry->name[0] == name[0] && !strcmp(entry->name, name))
			return entry->flags & IS_INTERNAL && !checker_is_internal(checker) ? NULL
											   : entry;
	}
	return NULL;
}

void builtin_offer_names(struct suggestion *suggestion)
{
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++) {
		if (builtins[i].check && !(builtins[i].flags & IS_INTERNAL))
			suggestion_offer(suggestion, builtins[i].name);
	}
}

static void *fail_count(struct checker *checker, const struct builtin_call *call)
{
	const struct builtin_entry *entry = call->entry;
	bool has_too_few = call->count < entry->least;
	int bound = has_too_few ? entry->least : entry->most;
	const char *limit = has_too_few ? "at least " : "at most ";

	return check_fail(checker, call->syntax->span, "%s() takes %s%d argument%s, not %zu",
			  entry->name, entry->least == entry->most ? "" : limit, bound,
			  bound == 1 ? "" : "s", call->count);
}

bool builtin_is_allowed(struct checker *checker, const struct builtin_call *call)
{
	const struct builtin_entry *entry = call->entry;
	struct span span = call->syntax->span;

	if (!entry->check)
		return check_fail(
			checker, span,
			"%s is not supported: it needs kernel data, and sdtrace traces user space",
			entry->name);
	if (call->count < entry->least || call->count > entry->most)
		return fail_count(checker, call);
	if (entry->flags & IS_UNSAFE && !checker->front->options.allows_unsafe)
		return check_fail(checker, span, "%s() can do harm, so it needs --unsafe",
				  entry->name);
	if (entry->flags & IS_UNSTABLE && config_forbids(checker->front, entry->name))
		return check_fail(checker, span, "%s() is forbidden by unstable_%s = error",
				  entry->name, entry->name);
	if (entry->flags & NEEDS_PROCESS && checker_is_timed(checker))
		return check_fail(
			checker, span,
			"%s needs a traced process, which BEGIN, END and interval do not have",
			entry->name);
	return true;
}

int builtin_choose(struct checker *checker, const struct syntax_node *syntax,
		   const char *const *words)
{
	struct buffer list = { 0 };

	for (int i = 0; words[i]; i++) {
		if (syntax->kind == SYNTAX_NAME && !strcmp(syntax->name, words[i]))
			return i;
	}
	for (int i = 0; words[i]; i++)
		buffer_printf(&list, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
	check_fail(checker, syntax->span, "expected %s", buffer_text(&list));
	buffer_free(&list);
	return -1;
}
