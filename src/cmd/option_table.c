#include "cmd/option_table.h"

#include <stdio.h>

#include "base/memory.h"

#define FOR_LIVE (FOR_ATTACH | FOR_RECORD)
#define FOR_TARGET (FOR_LIVE | FOR_EXPLAIN)
#define FOR_EVENTS (FOR_LIVE | FOR_REPORT)
#define FOR_VIEWS (FOR_ATTACH | FOR_REPORT)
#define FOR_ALL (FOR_EVENTS | FOR_EXPLAIN)

static const struct option_row option_rows[] = {
	/* clang-format off */
	{ 'e', FOR_RUN, "execute", "TEXT", "run TEXT instead of a SCRIPT file" },
	{ 'c', FOR_RUN, "command", "'COMMAND'", "the same as -- COMMAND, in one word" },
	{ 'p', FOR_TARGET | FOR_RUN, "pid", "PID", "trace this process and its descendants" },
	{ 'p', FOR_LIST, "pid", "PID", "the files that this process and its descendants map" },
	{ OPTION_NO_FOLLOW, FOR_LIVE | FOR_RUN | FOR_LIST, "no-follow", NULL,
	  "leave out the descendants" },
	{ OPTION_FUNCTIONS, FOR_LIST, "functions", NULL,
	  "list functions, for uprobe:, instead of USDT probes" },
	{ 'm', FOR_LIST, "match", "GLOB",
	  "only probes whose PROVIDER:NAME or NAME matches; repeatable" },
	{ OPTION_REGEX, FOR_LIST, "regex", "RE",
	  "only probes whose PROVIDER:NAME contains a match (PCRE2)" },
	{ 'u', FOR_LIVE | FOR_RUN, "user", "USER", "run COMMAND as this user" },
	{ OPTION_CGROUP, FOR_LIVE | FOR_RUN, "cgroup", "PATH",
	  "trace the processes of this cgroup" },
	{ OPTION_WAIT, FOR_LIVE | FOR_RUN, "wait", NULL, "also probe files that are loaded later" },
	{ OPTION_EXACT_SITE, FOR_TARGET | FOR_RUN, "exact-site", NULL,
	  "never move a probe to a cheaper instruction" },
	{ OPTION_PROVIDER_FILE, FOR_TARGET | FOR_RUN | FOR_LIST, "provider-file", "FILE",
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
	{ 'f', FOR_LIST, "format", "FORMAT", "text, or json with one line for each site" },
	{ 'B', FOR_RUN, "buffering", "MODE", "none, line or full" },
	{ 'o', FOR_EVENTS | FOR_RUN | FOR_LIST, "output", "FILE", "write to FILE" },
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
	{ 'v', FOR_LIST, "verbose", NULL,
	  "also show each site, semaphore, operand and fetch argument" },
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
	{ OPTION_DWARF_PID, FOR_RUN, "dwarf-pid", "PID",
	  "as always: stacks are unwound in any process" },
	{ OPTION_NO_FEATURE, FOR_RUN, "no-feature", "NAMES", "do without uprobe_multi" },
	{ OPTION_TEST, FOR_RUN, "test", NULL, "run the script's test:NAME clauses" },
	{ OPTION_BENCH, FOR_RUN, "bench", NULL, "time the script's bench:NAME clauses" },
	{ OPTION_INFO, FOR_RUN, "info", NULL, "the same as 'sdtrace doctor'" },
	{ 'V', FOR_RUN, "version", NULL, "show the version" },
	{ 'h', FOR_ALL | FOR_RUN | FOR_LIST, "help", NULL, "show this text" },
	/* clang-format on */
};

#define PROBE_HELP                                                                               \
	"PROBE is [FILE:]PROVIDER:NAME, uprobe:FILE:FUNCTION or uretprobe:FILE:FUNCTION, with\n" \
	"shell globs. A list after it names and types the arguments: 'app:put(key:str, len)'.\n"

static const struct command_help command_helps[] = {
	{ FOR_LIST, "list", "FILE... | -p PID [FILE...]",
	  "Lists USDT probes, with their sites and arguments. Needs no privileges.\n"
	  "FILE is a path, a directory, a library's short name or a program on PATH.\n",
	  "  sdtrace list libstdc++\n"
	  "  sdtrace list -v -m 'gc__*' /usr/bin/python3\n"
	  "  sdtrace list --regex 'query.*start' -p PID\n"
	  "  sdtrace list --functions -m 'str*' libc\n"
	  "  sdtrace list -f json /usr/lib\n" },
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

static bool has_optional_value(const struct option_row *row)
{
	return row->value && row->value[0] == '[';
}

const struct option_row *option_find(int id, enum option_set command)
{
	const struct option_row *found = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(option_rows); i++)
		if (option_rows[i].id == id && (!found || (option_rows[i].commands & command)))
			found = &option_rows[i];
	return found;
}

/* list's options are apart: beside the others', --fu or --ma would be short for two. */
static bool is_offered(const struct option_row *row, enum option_set command)
{
	return command == FOR_LIST ? row->commands & FOR_LIST : row->commands & ~FOR_LIST;
}

struct option *option_getopt_tables(enum option_set command, struct buffer *letters)
{
	struct option *names = xcalloc(ARRAY_SIZE(option_rows) + 1, sizeof(*names));
	struct option *next = names;

	buffer_add_text(letters, "-:");
	for (size_t i = 0; i < ARRAY_SIZE(option_rows); i++) {
		const struct option_row *row = &option_rows[i];

		if (!is_offered(row, command))
			continue;
		*next = (struct option){ .name = row->name, .val = row->id };
		if (row->value)
			next->has_arg =
				has_optional_value(row) ? optional_argument : required_argument;
		next++;
		if (option_has_letter(row))
			buffer_printf(letters, "%c%s", row->id, row->value ? ":" : "");
	}
	return names;
}

const struct command_help *command_help_find(enum option_set command)
{
	const struct command_help *help = command_helps;

	while (help->command != command)
		help++;
	return help;
}

void command_help_print(const struct command_help *help)
{
	printf("Usage: sdtrace %s [OPTIONS] %s\n\n%s\nOptions:\n", help->name, help->operands,
	       help->purpose);
	for (size_t i = 0; i < ARRAY_SIZE(option_rows); i++) {
		const struct option_row *row = &option_rows[i];
		int width;

		if (!(row->commands & help->command))
			continue;
		width = option_has_letter(row) ? printf("  -%c, ", row->id) : printf("      ");
		width += printf("--%s%s%s", row->name, has_optional_value(row) ? "" : " ",
				row->value ? row->value : "");
		printf("%*s%s\n", 30 - width, "", row->help);
	}
	printf("\nExamples:\n%s\nSee sdtrace-%s(1).\n", help->examples, help->name);
}
