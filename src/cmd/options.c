#include "cmd/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "cmd/command.h"
#include "cmd/quantity.h"
#include "query/grep.h"

#define FOR_LIVE (FOR_ATTACH | FOR_RECORD)
#define FOR_TARGET (FOR_LIVE | FOR_EXPLAIN)
#define FOR_EVENTS (FOR_LIVE | FOR_REPORT)
#define FOR_VIEWS (FOR_ATTACH | FOR_REPORT)
#define FOR_ALL (FOR_EVENTS | FOR_EXPLAIN)

#define MAX_KEY_LIMIT (1 << 26)

/* An option that has a letter is known by it. */
enum option_id {
	OPTION_NO_FOLLOW = 256,
	OPTION_CGROUP,
	OPTION_WAIT,
	OPTION_EXACT_SITE,
	OPTION_PROVIDER_FILE,
	OPTION_FILTER,
	OPTION_GREP,
	OPTION_STACK,
	OPTION_LINES,
	OPTION_COUNT_BY,
	OPTION_SUM,
	OPTION_HIST,
	OPTION_LATENCY,
	OPTION_PAIR_BY,
	OPTION_SLOWER_THAN,
	OPTION_FORCE,
	OPTION_SYSROOT,
	OPTION_MAX_FRAMES,
	OPTION_MAX_STRING,
	OPTION_MAX_KEYS,
	OPTION_BUFFER_SIZE,
	OPTION_BACKEND,
	OPTION_DRY_RUN,
	OPTION_UNSAFE,
	OPTION_INCLUDE,
	OPTION_NO_WARNINGS,
	OPTION_FILE_ACTIVATION,
};

static const struct option_row {
	int id;
	unsigned int commands;
	const char *name;
	const char *value; /* in brackets if it is optional; NULL if there is none */
	const char *help;
} option_rows[] = {
	/* clang-format off */
	{ 'e', FOR_RUN, "execute", "TEXT", "run TEXT instead of a SCRIPT file" },
	{ 'c', FOR_RUN, "command", "'COMMAND'", "the same as -- COMMAND, in one word" },
	{ 'p', FOR_TARGET | FOR_RUN, "pid", "PID", "trace this process and its descendants" },
	{ OPTION_NO_FOLLOW, FOR_LIVE | FOR_RUN, "no-follow", NULL, "leave out the descendants" },
	{ 'u', FOR_LIVE | FOR_RUN, "user", "USER", "run COMMAND as this user" },
	{ OPTION_CGROUP, FOR_LIVE | FOR_RUN, "cgroup", "PATH",
	  "trace the processes of this cgroup" },
	{ OPTION_WAIT, FOR_LIVE | FOR_RUN, "wait", NULL, "also probe files that are loaded later" },
	{ OPTION_EXACT_SITE, FOR_TARGET | FOR_RUN, "exact-site", NULL,
	  "never move a probe to a cheaper instruction" },
	{ OPTION_PROVIDER_FILE, FOR_TARGET | FOR_RUN, "provider-file", "FILE",
	  "take argument names and types from a DTrace file" },
	{ 'n', FOR_EVENTS | FOR_RUN, "count", "COUNT", "stop after so many events" },
	{ 'd', FOR_LIVE | FOR_RUN, "duration", "DURATION", "stop after 500ms, 10s, 2m" },
	{ OPTION_FILTER, FOR_EVENTS | FOR_EXPLAIN, "filter", "EXPR",
	  "keep the hits for which EXPR is true" },
	{ OPTION_GREP, FOR_EVENTS, "grep", "RE", "keep events with a string that matches (PCRE2)" },
	{ OPTION_STACK, FOR_ALL, "stack", "[=auto|fp|raw]",
	  "add the user stack; raw is for record" },
	{ OPTION_LINES, FOR_EVENTS | FOR_RUN, "lines", NULL,
	  "add source lines and inlined calls to stacks" },
	{ OPTION_COUNT_BY, FOR_VIEWS | FOR_EXPLAIN, "count-by", "KEYS",
	  "count by arguments, probe, pid, tid, comm, stack" },
	{ OPTION_SUM, FOR_VIEWS | FOR_EXPLAIN, "sum", "EXPR", "add up an integer" },
	{ OPTION_HIST, FOR_VIEWS | FOR_EXPLAIN, "hist", "EXPR", "make a histogram of an integer" },
	{ OPTION_LATENCY, FOR_VIEWS, "latency", NULL,
	  "time from probe START to END, or one function" },
	{ OPTION_PAIR_BY, FOR_VIEWS, "pair-by", "ARG", "pair START and END by ARG, not by thread" },
	{ OPTION_SLOWER_THAN, FOR_VIEWS, "slower-than", "DURATION",
	  "print each slow span, with arguments and stack" },
	{ 'i', FOR_VIEWS | FOR_RUN, "interval", "DURATION",
	  "also print aggregates this often" },
	{ 'f', FOR_VIEWS, "format", "FORMAT",
	  "text, json, folded, flamegraph, pprof, perfetto or openmetrics" },
	{ 'f', FOR_RUN, "format", "FORMAT", "text or json" },
	{ 'B', FOR_RUN, "buffering", "MODE", "none, line or full" },
	{ 'o', FOR_EVENTS | FOR_RUN, "output", "FILE", "write to FILE" },
	{ OPTION_FORCE, FOR_RECORD, "force", NULL, "replace FILE if it exists" },
	{ OPTION_SYSROOT, FOR_REPORT, "sysroot", "DIR", "where the traced machine's files are" },
	{ OPTION_MAX_FRAMES, FOR_LIVE, "max-frames", "COUNT", "of a stack (default 128)" },
	{ OPTION_MAX_STRING, FOR_LIVE, "max-string", "SIZE",
	  "of a string (default 4K, at most 64K)" },
	{ OPTION_MAX_KEYS, FOR_VIEWS, "max-keys", "COUNT", "of an aggregate (default 262144; 32768 with --latency)" },
	{ OPTION_BUFFER_SIZE, FOR_LIVE | FOR_RUN, "buffer-size", "SIZE",
	  "room for events that are not yet printed" },
	{ OPTION_BACKEND, FOR_LIVE | FOR_RUN, "backend", "NAME", "auto, bpf or tracefs" },
	{ OPTION_DRY_RUN, FOR_LIVE | FOR_RUN, "dry-run", NULL,
	  "resolve, compile and load; attach nothing" },
	{ 'v', FOR_EXPLAIN, "verbose", NULL, "also show the generated BPF" },
	{ OPTION_UNSAFE, FOR_TARGET, "unsafe", NULL, "allow return probes that may harm the target" },
	{ OPTION_UNSAFE, FOR_RUN, "unsafe", NULL,
	  "allow system(), signal() and return probes that may harm" },
	{ 'I', FOR_RUN, "include-dir", "DIR", "look for #include files in DIR" },
	{ OPTION_INCLUDE, FOR_RUN, "include", "FILE", "include FILE before the script" },
	{ 'l', FOR_RUN, "list", NULL, "list the probes of a pattern or a script" },
	{ 'v', FOR_RUN, "verbose", NULL, "name each probe; with -l, also its arguments" },
	{ 'q', FOR_RUN, "quiet", NULL, "do not announce that the probes are attached" },
	{ OPTION_NO_WARNINGS, FOR_RUN, "no-warnings", NULL, "hide warnings" },
	{ 'k', FOR_RUN, "report-failures", NULL, "as always: failed reads are reported" },
	{ OPTION_FILE_ACTIVATION, FOR_RUN, "usdt-file-activation", NULL,
	  "as always: semaphores are raised by file" },
	{ 'h', FOR_ALL | FOR_RUN, "help", NULL, "show this text" },
	/* clang-format on */
};

#define PROBE_HELP                                                                               \
	"PROBE is [FILE:]PROVIDER:NAME, uprobe:FILE:FUNCTION or uretprobe:FILE:FUNCTION, with\n" \
	"shell globs. A list after it names and types the arguments: 'app:put(key:str, len)'.\n"

static const struct command_help {
	enum option_set command;
	const char *name, *operands, *purpose, *examples;
} command_helps[] = {
	{ FOR_ATTACH, "attach", "PROBE... [-- COMMAND...]",
	  "Prints or aggregates the hits of probes: in COMMAND, in -p PID, or in every "
	  "process.\n\n" PROBE_HELP,
	  "  sdtrace attach postgresql:query__start -p PID\n"
	  "  sdtrace attach python:gc__start --count-by stack -- python3 app.py\n"
	  "  sdtrace attach 'uprobe:libc:malloc(size)' --filter 'size > 4096' --hist size -- ls\n"
	  "  sdtrace attach --latency postgresql:query__start postgresql:query__done \\\n"
	  "      --slower-than 10ms -p PID\n" },
	{ FOR_RUN, "run", "SCRIPT | -e TEXT [PARAM...] [-- COMMAND...]",
	  "Runs a bpftrace script: on COMMAND, on -p PID, or on every process.\n\n"
	  "A SCRIPT of - is standard input. PARAMs are $1, $2 and so on; parameters for getopt()\n"
	  "go after --, as --NAME=VALUE. The language is in sdtrace-script(7).\n",
	  "  sdtrace run -e 'uprobe:libc:malloc { @[comm] = hist(arg0); }' -- ls\n"
	  "  sdtrace run postgres-queries.bt -p PID -- --slow_ms=50\n"
	  "  sdtrace run -l 'usdt:libstdc++:*'\n" },
	{ FOR_RECORD, "record", "-o FILE PROBE... [-- COMMAND...]",
	  "Writes the hits of probes to a file, for 'sdtrace report'.\n\n" PROBE_HELP,
	  "  sdtrace record -o queries.sdt postgresql:query__start -p PID -d 1m\n"
	  "  sdtrace record -o throws.sdt --stack libstdcxx:throw -- ./app\n" },
	{ FOR_REPORT, "report", "FILE [PROBE...]",
	  "Prints or aggregates a recording, as 'sdtrace attach' would have. Needs no "
	  "privileges.\n",
	  "  sdtrace report queries.sdt --count-by query\n"
	  "  sdtrace report throws.sdt -f flamegraph -o throws.svg\n" },
	{ FOR_EXPLAIN, "explain", "PROBE... [-- COMMAND...]",
	  "Shows each site's instructions, operands and uprobe_events line. Needs no "
	  "privileges.\n\n" PROBE_HELP,
	  "  sdtrace explain libstdc++:libstdcxx:throw\n"
	  "  sdtrace explain -v ./app:app:put\n" },
};

static bool has_letter(const struct option_row *row)
{
	return row->id < OPTION_NO_FOLLOW;
}

static bool has_optional_value(const struct option_row *row)
{
	return row->value && row->value[0] == '[';
}

static void print_help(const struct command_help *help)
{
	printf("Usage: sdtrace %s [OPTIONS] %s\n\n%s\nOptions:\n", help->name, help->operands,
	       help->purpose);
	for (size_t i = 0; i < ARRAY_SIZE(option_rows); i++) {
		const struct option_row *row = &option_rows[i];
		int width;

		if (!(row->commands & help->command))
			continue;
		width = has_letter(row) ? printf("  -%c, ", row->id) : printf("      ");
		width += printf("--%s%s%s", row->name, has_optional_value(row) ? "" : " ",
				row->value ? row->value : "");
		printf("%*s%s\n", 30 - width, "", row->help);
	}
	printf("\nExamples:\n%s\nSee sdtrace-%s(1).\n", help->examples, help->name);
}

/* `names` is in the order of an enum. */
static int parse_choice(const char *option, const char *text, const char *const names[3],
			struct error *err)
{
	for (int i = 0; i < 3; i++)
		if (!strcmp(names[i], text))
			return i;
	return error_set(err, EINVAL, "%s is %s, %s or %s, not '%s'", option, names[0], names[1],
			 names[2], text);
}

/* Takes an option that has a number or a choice for its value. */
static int take_quantity(struct options *options, int id, const char *option, const char *text,
			 struct error *err)
{
	static const char *const backends[] = { "auto", "bpf", "tracefs" };
	static const char *const stack_modes[] = { "auto", "fp", "raw" };
	struct query *query = &options->query;
	uint64_t number = 0;
	int result;

	switch (id) {
	case 'p':
		return parse_pid(option, text, &options->target.pid, err);
	case 'n':
		return parse_count(option, text, 1, INT64_MAX, &query->event_limit, err);
	case 'd':
		return parse_duration(option, text, &options->tracer.loop.duration_ns, err);
	case 'i':
		return parse_duration(option, text, &options->tracer.loop.interval_ns, err);
	case OPTION_SLOWER_THAN:
		return parse_duration(option, text, &query->slower_than_ns, err);
	case OPTION_MAX_FRAMES:
		result = parse_count(option, text, 1, MAX_STACK_FRAMES, &number, err);
		query->stack_frames = number;
		return result;
	case OPTION_MAX_STRING:
		result = parse_size(option, text, 1, MAX_BLOB_CAPACITY, &number, err);
		query->string_limit = number;
		return result;
	case OPTION_MAX_KEYS:
		result = parse_count(option, text, 1, MAX_KEY_LIMIT, &number, err);
		query->key_limit = number;
		return result;
	case OPTION_BUFFER_SIZE:
		result = parse_size(option, text, 4096, 1 << 30, &number, err);
		options->tracer.ring_bytes = number;
		return result;
	case OPTION_STACK:
		result = parse_choice(option, text ? text : "auto", stack_modes, err);
		query->has_stack = true;
		query->stack_mode = result < 0 ? STACK_MODE_AUTO : result;
		return result < 0 ? result : 0;
	default:
		result = parse_choice(option, text, backends, err);
		options->backend = result < 0 ? BACKEND_AUTO : result;
		return result < 0 ? result : 0;
	}
}

/* Where an option's text is kept as it is, or NULL. */
static const char **text_setting(struct options *options, int id)
{
	const struct {
		int id;
		const char **setting;
	} settings[] = {
		{ 'u', &options->target.user },
		{ 'e', &options->run.text },
		{ 'c', &options->run.command_line },
		{ 'B', &options->run.buffering },
		{ 'f', &options->sink.format },
		{ 'o', &options->sink.path },
		{ OPTION_CGROUP, &options->target.cgroup },
		{ OPTION_FILTER, &options->query.filter },
		{ OPTION_GREP, &options->query.grep },
		{ OPTION_SUM, &options->query.sum },
		{ OPTION_HIST, &options->query.hist },
		{ OPTION_PAIR_BY, &options->query.pair_by },
		{ OPTION_SYSROOT, &options->sysroot },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (settings[i].id == id)
			return settings[i].setting;
	return NULL;
}

/* What an option without a value switches on, or NULL. */
static bool *switch_setting(struct options *options, int id)
{
	const struct {
		int id;
		bool *setting;
	} settings[] = {
		{ 'v', &options->verbose },
		{ 'l', &options->run.lists },
		{ 'q', &options->run.is_quiet },
		{ 'k', &options->run.is_ignored },
		{ OPTION_FILE_ACTIVATION, &options->run.is_ignored },
		{ OPTION_UNSAFE, &options->run.allows_unsafe },
		{ OPTION_NO_WARNINGS, &options->run.hides_warnings },
		{ OPTION_NO_FOLLOW, &options->target.no_follow },
		{ OPTION_WAIT, &options->target.wait },
		{ OPTION_EXACT_SITE, &options->target.exact_site },
		{ OPTION_LINES, &options->tracer.with_lines },
		{ OPTION_LATENCY, &options->query.is_latency },
		{ OPTION_FORCE, &options->force },
		{ OPTION_DRY_RUN, &options->dry_run },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (settings[i].id == id)
			return settings[i].setting;
	return NULL;
}

static int take_option(struct options *options, const struct option_row *row, bool is_repeated,
		       const char *text, struct error *err)
{
	const char **kept_text = text_setting(options, row->id);
	bool *switched = switch_setting(options, row->id);
	char option[32];

	if (has_letter(row))
		snprintf(option, sizeof(option), "-%c", row->id);
	else
		snprintf(option, sizeof(option), "--%s", row->name);

	if (switched)
		*switched = true;
	else if (text && !*text && row->id != OPTION_GREP)
		return error_set(err, EINVAL, "%s needs a value that is not empty", option);
	else if (row->id == OPTION_PROVIDER_FILE)
		vec_push(&options->provider_files, text);
	else if (row->id == 'I')
		vec_push(&options->run.include_folders, text);
	else if (row->id == OPTION_INCLUDE)
		vec_push(&options->run.includes, text);
	else if (row->id == OPTION_COUNT_BY)
		return query_add_keys(&options->query, arena_strdup(&options->arena, text), err);
	else if (is_repeated)
		return error_set(err, EINVAL, "%s can be given only once", option);
	else if (kept_text)
		*kept_text = text;
	else
		return take_quantity(options, row->id, option, text, err);
	return 0;
}

/* All commands' options are known to getopt, so that a misplaced one gets a better message. */
static void make_getopt_tables(struct option *names, struct buffer *letters)
{
	buffer_add_text(letters, "-:");
	for (size_t i = 0; i < ARRAY_SIZE(option_rows); i++) {
		const struct option_row *row = &option_rows[i];

		names[i] = (struct option){ .name = row->name, .val = row->id };
		if (row->value)
			names[i].has_arg =
				has_optional_value(row) ? optional_argument : required_argument;
		if (has_letter(row))
			buffer_printf(letters, "%c%s", row->id, row->value ? ":" : "");
	}
}

/* The command's own row for an option, or else another's. */
static const struct option_row *find_row(int id, enum option_set command)
{
	const struct option_row *found = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(option_rows); i++)
		if (option_rows[i].id == id && (!found || (option_rows[i].commands & command)))
			found = &option_rows[i];
	return found;
}

static int refuse_word(int id, const char *word, struct error *err)
{
	const struct option_row *row = find_row(optopt, FOR_ATTACH);

	if (row)
		return error_set(err, EINVAL, "--%s %s", row->name,
				 id == ':' ? "needs a value" : "takes no value");
	if (optopt)
		return error_set(err, EINVAL, "-%c is not an option; a COMMAND goes after '--'",
				 optopt);
	return error_set(err, EINVAL, "%s is not an option", word);
}

static int refuse_foreign(const struct option_row *row, const struct command_help *help,
			  struct error *err)
{
	if (has_letter(row) && help->command != FOR_REPORT)
		return error_set(err, EINVAL,
				 "-%c is not an option of %s; a COMMAND goes after '--'", row->id,
				 help->name);
	return error_set(err, EINVAL, "--%s is not an option of %s", row->name, help->name);
}

/* 1 after --help. */
static int read_words(const struct command_help *help, int argc, char **argv,
		      struct options *options, struct error *err)
{
	struct option names[ARRAY_SIZE(option_rows) + 1] = { 0 };
	bool is_given[ARRAY_SIZE(option_rows)] = { 0 };
	struct buffer letters = { 0 };
	int id, result = 0, consumed = 1;

	make_getopt_tables(names, &letters);
	optind = 0;
	while (!result && (id = getopt_long(argc, argv, buffer_text(&letters), names, NULL)) >= 0) {
		const struct option_row *row = find_row(id, help->command);

		consumed = optind;
		if (id == 1) {
			vec_push(&options->words, optarg);
		} else if (!row) {
			result = refuse_word(id, argv[optind - 1], err);
		} else if (id == 'h') {
			result = 1;
		} else if (!(row->commands & help->command)) {
			result = refuse_foreign(row, help, err);
		} else {
			result =
				take_option(options, row, is_given[row - option_rows], optarg, err);
			is_given[row - option_rows] = true;
		}
	}
	buffer_free(&letters);
	if (!result && consumed < argc)
		options->target.command = argv + consumed + 1;
	return result;
}

int options_check_target(const struct target_options *target, struct error *err)
{
	if (target->command && !*target->command)
		return error_set(err, EINVAL, "give a COMMAND after '--'");
	if (target->command && target->pid)
		return error_set(err, EINVAL, "give -p or a COMMAND, not both");
	if (target->user && !target->command)
		return error_set(err, EINVAL, "-u needs a COMMAND to run as that user");
	if (target->no_follow && !target->command && !target->pid)
		return error_set(err, EINVAL, "--no-follow needs -p or a COMMAND");
	return 0;
}

static int check_operands(enum option_set command, struct options *options, struct error *err)
{
	struct target_options *target = &options->target;

	if (command == FOR_REPORT) {
		for (; target->command && *target->command; target->command++)
			vec_push(&options->words, *target->command);
		target->command = NULL;
		if (options->query.is_latency && options->words.count > 3)
			return error_set(err, EINVAL, "--latency takes START and END after FILE");
		return options->words.count ? 0 : error_set(err, EINVAL, "give a recording");
	}
	if (!options->words.count)
		return error_set(err, EINVAL, "give a PROBE; 'sdtrace list' shows what there is");
	if (options_check_target(target, err))
		return -EINVAL;
	if (command == FOR_RECORD && !options->sink.path)
		return error_set(err, EINVAL, "give -o FILE for the recording");
	if (options->query.is_latency && options->words.count > 2)
		return error_set(err, EINVAL, "--latency takes START and END, or one function");
	return 0;
}

static int check_query(enum option_set command, const struct options *options, struct error *err)
{
	const struct query *query = &options->query;
	uint64_t interval_ns = options->tracer.loop.interval_ns;
	struct grep *grep = NULL;

	if (query->stack_mode == STACK_MODE_RAW && command != FOR_RECORD)
		return error_set(err, EINVAL, "--stack=raw is for 'sdtrace record'; use --stack");
	if (options->tracer.with_lines && !query->has_stack && command != FOR_REPORT)
		return error_set(err, EINVAL, "--lines needs --stack or --count-by stack");
	if (interval_ns && !query->aggregates)
		return error_set(
			err, EINVAL,
			"-i prints aggregates; add --count-by, --sum, --hist or --latency");
	if (interval_ns && interval_ns < MILLISECOND_NS)
		return error_set(err, EINVAL, "-i needs at least 1ms");
	if (query->grep && grep_new(query->grep, &grep, err))
		return -EINVAL;
	grep_free(grep);
	return 0;
}

/* A function's probe can move further when only some of its arguments are read. */
static void tell_target_of_query(struct options *options)
{
	const struct query *query = &options->query;

	options->target.types_wanted = query_mentions(query, "->") || query_mentions(query, "*") ||
				       query_mentions(query, "[");
	options->target.reader = query;
	if (query->aggregates && !query->grep)
		options->target.mentions = query_mentions;
}

static int complete(enum option_set command, struct options *options, struct error *err)
{
	options->target.provider_files = options->provider_files.items;
	options->target.provider_file_count = options->provider_files.count;
	options->target.allows_trampolines = options->run.allows_unsafe;
	/* What run's words mean depends on its script; see cmd/invocation.h. */
	if (command == FOR_RUN)
		return 0;
	if (check_operands(command, options, err) ||
	    query_complete(&options->query, options->sink.format, err) ||
	    check_query(command, options, err))
		return -EINVAL;
	options->query.is_recorded = command == FOR_RECORD;
	tell_target_of_query(options);
	options->target.inspect_only = command == FOR_EXPLAIN;
	options->sink.aggregates = options->query.aggregates;
	options->sink.has_stacks = options->query.has_stack;
	options->sink.has_spans = options->query.prints_spans;
	options->sink.spans_overlap = options->query.pair_by;
	options->sink.has_interval = options->tracer.loop.interval_ns != 0;
	options->sink.wall_offset_ns = (int64_t)(clock_read(CLOCK_REALTIME) - clock_now());
	return 0;
}

int options_parse(enum option_set command, int argc, char **argv, struct options *options)
{
	const struct command_help *help = command_helps;
	struct error err;
	int result;

	while (help->command != command)
		help++;
	*options = (struct options){ 0 };
	result = read_words(help, argc, argv, options, &err);
	if (result > 0) {
		print_help(help);
		return STATUS_DONE;
	}
	if (result || complete(command, options, &err)) {
		notice("%s\nSee 'sdtrace %s --help'.", err.message, help->name);
		return STATUS_USAGE;
	}
	return OPTIONS_PARSED;
}

void options_free(struct options *options)
{
	vec_free(&options->words);
	vec_free(&options->run.include_folders);
	vec_free(&options->run.includes);
	vec_free(&options->provider_files);
	arena_free(&options->arena);
}
