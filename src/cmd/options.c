#include "cmd/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/cstring.h"
#include "base/open.h"
#include "cmd/command.h"
#include "cmd/quantity.h"
#include "query/grep.h"

#define MAX_KEY_LIMIT (1 << 26)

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
		{ OPTION_NO_FEATURE, &options->run.unused_features },
		{ 'f', &options->sink.format },
		{ 'o', &options->sink.path },
		{ OPTION_CGROUP, &options->target.cgroup },
		{ OPTION_FILTER, &options->query.filter },
		{ OPTION_GREP, &options->query.grep },
		{ OPTION_REGEX, &options->list.regex },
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
		{ OPTION_DWARF_PID, &options->run.is_ignored },
		{ OPTION_TEST, &options->run.tests },
		{ OPTION_BENCH, &options->run.benchmarks },
		{ OPTION_INFO, &options->run.shows_info },
		{ 'V', &options->run.shows_version },
		{ OPTION_UNSAFE, &options->run.allows_unsafe },
		{ OPTION_NO_WARNINGS, &options->run.hides_warnings },
		{ OPTION_NO_FOLLOW, &options->target.no_follow },
		{ OPTION_WAIT, &options->target.wait },
		{ OPTION_EXACT_SITE, &options->target.exact_site },
		{ OPTION_LINES, &options->tracer.with_lines },
		{ OPTION_LATENCY, &options->query.is_latency },
		{ OPTION_FUNCTIONS, &options->list.of_functions },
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

	if (option_has_letter(row))
		snprintf(option, sizeof(option), "-%c", row->id);
	else
		snprintf(option, sizeof(option), "--%s", row->name);

	if (switched)
		*switched = true;
	else if (text && !*text && row->id != OPTION_GREP && row->id != OPTION_REGEX)
		return error_set(err, EINVAL, "%s needs a value that is not empty", option);
	else if (row->id == OPTION_PROVIDER_FILE)
		vec_push(&options->provider_files, text);
	else if (row->id == 'm')
		vec_push(&options->list.globs, text);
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

static bool takes_command(const struct command_help *help)
{
	return help->command != FOR_REPORT && help->command != FOR_LIST;
}

static int refuse_word(int id, const char *word, const struct command_help *help, struct error *err)
{
	const struct option_row *row = option_find(optopt, FOR_ATTACH);

	if (row && (id == ':' || has_prefix(word, "--")))
		return error_set(err, EINVAL, "--%s %s", row->name,
				 id == ':' ? "needs a value" : "takes no value");
	if (optopt)
		return error_set(err, EINVAL, "-%c is not an option of %s%s", optopt, help->name,
				 takes_command(help) ? "; a COMMAND goes after '--'" : "");
	return error_set(err, EINVAL, "%s is not an option of %s", word, help->name);
}

static int refuse_foreign(const struct option_row *row, const struct command_help *help,
			  struct error *err)
{
	if (option_has_letter(row) && takes_command(help))
		return error_set(err, EINVAL,
				 "-%c is not an option of %s; a COMMAND goes after '--'", row->id,
				 help->name);
	return error_set(err, EINVAL, "--%s is not an option of %s", row->name, help->name);
}

/* 1 after --help. */
static int read_words(const struct command_help *help, int argc, char **argv,
		      struct options *options, struct error *err)
{
	struct buffer letters = { 0 };
	struct option *names = option_getopt_tables(help->command, &letters);
	bool is_given[OPTION_ID_LIMIT] = { 0 };
	int id, result = 0, consumed = 1;

	optind = 0;
	while (!result && (id = getopt_long(argc, argv, buffer_text(&letters), names, NULL)) >= 0) {
		const struct option_row *row = option_find(id, help->command);

		consumed = optind;
		if (id == 1) {
			vec_push(&options->words, optarg);
		} else if (!row) {
			result = refuse_word(id, argv[optind - 1], help, err);
		} else if (id == 'h') {
			result = 1;
		} else if (!(row->commands & help->command)) {
			result = refuse_foreign(row, help, err);
		} else {
			result = take_option(options, row, is_given[id], optarg, err);
			is_given[id] = true;
		}
	}
	free(names);
	buffer_free(&letters);
	if (!result && consumed < argc && takes_command(help))
		options->target.command = argv + consumed + 1;
	while (!result && !takes_command(help) && ++consumed < argc)
		vec_push(&options->words, argv[consumed]);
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

static int check_pattern(const char *option, const char *pattern, struct error *err)
{
	struct grep *grep = NULL;
	int result = pattern ? grep_new(option, pattern, &grep, err) : 0;

	grep_free(grep);
	return result;
}

static int check_list(const struct options *options, struct error *err)
{
	const char *format = options->sink.format ?: "text";

	if (strcmp(format, "text") != 0 && strcmp(format, "json") != 0)
		return error_set(err, EINVAL, "list has no format '%s'; use text or json", format);
	if (!options->words.count && !options->target.pid)
		return error_set(err, EINVAL, "list needs a FILE or -p PID");
	return check_pattern("--regex", options->list.regex, err);
}

static int check_query(enum option_set command, const struct options *options, struct error *err)
{
	const struct query *query = &options->query;
	uint64_t interval_ns = options->tracer.loop.interval_ns;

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
	return check_pattern("--grep", query->grep, err);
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
	options->target.inspect_only = command == FOR_EXPLAIN || command == FOR_LIST;
	if (command == FOR_LIST)
		return check_list(options, err);
	/* What run's words mean depends on its script; see cmd/invocation.h. */
	if (command == FOR_RUN)
		return 0;
	if (check_operands(command, options, err) ||
	    query_complete(&options->query, options->sink.format, err) ||
	    check_query(command, options, err))
		return -EINVAL;
	options->query.is_recorded = command == FOR_RECORD;
	tell_target_of_query(options);
	options->sink.aggregates = options->query.aggregates;
	options->sink.has_stacks = options->query.has_stack;
	options->sink.spans_overlap = options->query.pair_by;
	options->sink.has_interval = options->tracer.loop.interval_ns != 0;
	options->sink.wall_offset_ns = (int64_t)(clock_read(CLOCK_REALTIME) - clock_now());
	return 0;
}

int options_parse(enum option_set command, int argc, char **argv, struct options *options)
{
	const struct command_help *help = command_help_find(command);
	struct error err;
	int result;

	*options = (struct options){ .target.file_limit = descriptors_raise_limit() };
	result = read_words(help, argc, argv, options, &err);
	if (result > 0) {
		command_help_print(help);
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
	vec_free(&options->list.globs);
	vec_free(&options->run.include_folders);
	vec_free(&options->run.includes);
	vec_free(&options->provider_files);
	arena_free(&options->arena);
}
