#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/cstring.h"
#include "base/escape.h"
#include "base/open.h"
#include "cmd/command.h"
#include "cmd/function_listing.h"
#include "cmd/listing.h"
#include "cmd/quantity.h"
#include "target/files.h"
#include "target/folder.h"
#include "target/probe_spec.h"
#include "target/signatures.h"
#include "target/usdt.h"

static const char help[] =
	"Usage: sdtrace list [OPTIONS] FILE...\n"
	"       sdtrace list [OPTIONS] -p PID [FILE...]\n\n"
	"Lists USDT probes, with their sites and arguments. Needs no privileges.\n"
	"FILE is a path, a directory, a library's short name or a program on PATH.\n\n"
	"Options:\n"
	"  -p, --pid PID             the files that this process and its descendants map\n"
	"      --no-follow           leave out the descendants\n"
	"      --functions           list functions, for uprobe:, instead of USDT probes\n"
	"  -m, --match GLOB          only probes whose PROVIDER:NAME or NAME matches; repeatable\n"
	"      --regex RE            only probes whose PROVIDER:NAME contains a match (PCRE2)\n"
	"      --provider-file FILE  take argument names and types from a DTrace file\n"
	"  -v, --verbose             also show each site, semaphore, operand and fetch argument\n"
	"  -f, --format FORMAT       text, or json with one line for each site\n"
	"  -o, --output FILE         write to FILE\n"
	"  -h, --help                show this text\n\n"
	"Examples:\n"
	"  sdtrace list libstdc++\n"
	"  sdtrace list -v -m 'gc__*' /usr/bin/python3\n"
	"  sdtrace list --regex 'query.*start' -p PID\n"
	"  sdtrace list --functions -m 'str*' libc\n"
	"  sdtrace list -f json /usr/lib\n\n"
	"See sdtrace-list(1).\n";

enum {
	OPTION_REGEX = 256,
	OPTION_PROVIDER_FILE,
	OPTION_FUNCTIONS,
	OPTION_NO_FOLLOW
};

static const struct option option_names[] = {
	{ "pid", required_argument, NULL, 'p' },
	{ "no-follow", no_argument, NULL, OPTION_NO_FOLLOW },
	{ "functions", no_argument, NULL, OPTION_FUNCTIONS },
	{ "match", required_argument, NULL, 'm' },
	{ "regex", required_argument, NULL, OPTION_REGEX },
	{ "provider-file", required_argument, NULL, OPTION_PROVIDER_FILE },
	{ "verbose", no_argument, NULL, 'v' },
	{ "format", required_argument, NULL, 'f' },
	{ "output", required_argument, NULL, 'o' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

struct list {
	struct target_options target;
	VEC(const char *) names, globs, provider_files;
	const char *regex, *output;
	bool of_functions, verbose, as_json, wants_help;

	pcre2_code *code;
	pcre2_match_data *match;
	struct files *files;
	struct signatures signatures;
	struct writer writer;

	bool has_headings, has_printed, has_failed;
	size_t sites_seen, sites_listed; /* for the FILE at hand */
	int fatal;			 /* what ended the run early */
	struct error err;
};

static int take_option(struct list *list, int id, const char *word)
{
	switch (id) {
	case 1:
		vec_push(&list->names, optarg);
		return 0;
	case 'p':
		if (list->target.pid)
			return error_set(&list->err, EINVAL, "-p is given twice; give one process");
		return parse_pid("-p", optarg, &list->target.pid, &list->err);
	case OPTION_NO_FOLLOW:
		list->target.no_follow = true;
		return 0;
	case OPTION_FUNCTIONS:
		list->of_functions = true;
		return 0;
	case 'm':
		vec_push(&list->globs, optarg);
		return 0;
	case OPTION_REGEX:
		if (list->regex)
			return error_set(&list->err, EINVAL,
					 "--regex is given twice; join them with |");
		list->regex = optarg;
		return 0;
	case OPTION_PROVIDER_FILE:
		vec_push(&list->provider_files, optarg);
		return 0;
	case 'v':
		list->verbose = true;
		return 0;
	case 'f':
		list->as_json = !strcmp(optarg, "json");
		if (list->as_json || !strcmp(optarg, "text"))
			return 0;
		return error_set(&list->err, EINVAL, "list has no format '%s'; use text or json",
				 optarg);
	case 'o':
		list->output = optarg;
		return 0;
	case 'h':
		list->wants_help = true;
		return 0;
	case ':':
		return error_set(&list->err, EINVAL, "%s needs a value", word);
	default:
		if (optopt && !has_prefix(word, "--"))
			return error_set(&list->err, EINVAL, "-%c is not an option of list",
					 optopt);
		return error_set(&list->err, EINVAL, "%s is not an option of list", word);
	}
}

static int regex_failure(struct list *list, int code)
{
	PCRE2_UCHAR reason[256];

	pcre2_get_error_message(code, reason, sizeof(reason));
	return error_set(&list->err, EINVAL, "--regex %s: %s", list->regex, reason);
}

static int compile_regex(struct list *list)
{
	PCRE2_SIZE position;
	int reason;

	list->code = pcre2_compile((PCRE2_SPTR)list->regex, PCRE2_ZERO_TERMINATED, 0, &reason,
				   &position, NULL);
	list->match = pcre2_match_data_create(1, NULL);
	return list->code ? 0 : regex_failure(list, reason);
}

static int parse_options(struct list *list, int argc, char **argv)
{
	int id, result = 0;

	while (!result && (id = getopt_long(argc, argv, "-:p:m:vf:o:h", option_names, NULL)) >= 0)
		result = take_option(list, id, argv[optind - 1]);
	if (result || list->wants_help)
		return result;
	for (int i = optind; i < argc; i++)
		vec_push(&list->names, argv[i]);
	if (!list->names.count && !list->target.pid)
		return error_set(&list->err, EINVAL, "list needs a FILE or -p PID");
	return list->regex ? compile_regex(list) : 0;
}

static bool matches_regex(struct list *list, const char *text)
{
	int result;

	if (!list->code || list->fatal)
		return true;
	result = pcre2_match(list->code, (PCRE2_SPTR)text, strlen(text), 0, 0, list->match, NULL);
	if (result < 0 && result != PCRE2_ERROR_NOMATCH)
		list->fatal = regex_failure(list, result);
	return result >= 0;
}

static bool is_wanted(struct list *list, const struct note *note, struct arena *arena)
{
	bool matches = !list->globs.count;
	const char *label;

	if (matches && !list->code)
		return true;
	label = arena_printf(arena, "%s:%s", note->provider, note->name);
	vec_for_each(glob, &list->globs)
		matches = matches || probe_name_matches(*glob, label) ||
			  probe_name_matches(*glob, note->name);
	return matches && matches_regex(list, label);
}

static void add_heading(struct list *list, const struct image *image)
{
	struct buffer *out = &list->writer.pending;

	if (list->has_printed)
		buffer_add_byte(out, '\n');
	escape_line(out, image->path);
	buffer_printf(out, " (%s):\n", image->arch->name);
	list->has_printed = true;
}

static int write_listing(struct list *list, const struct image *image, struct listing *listing)
{
	if (list->as_json)
		return listing_write_json(listing, &list->writer, &list->err);
	if (list->has_headings)
		add_heading(list, image);
	return listing_write_text(listing, list->verbose, &list->writer, &list->err);
}

static void list_notes(struct list *list, struct image *image, const struct notes *notes)
{
	struct listing listing = { 0 };
	struct arena arena = { 0 };

	vec_for_each(note, notes) {
		struct listed_site listed = { .position = listing.count };

		if (!is_wanted(list, note, &arena))
			continue;
		listed.site = usdt_site_new(image, note, &arena);
		listed.as_noted = arena_copy(&arena, listed.site->arguments,
					     listed.site->argument_count * sizeof(struct argument));
		signatures_apply(&list->signatures, listed.site);
		vec_push(&listing, listed);
	}
	list->sites_seen += notes->count;
	list->sites_listed += listing.count;
	if (listing.count && !list->fatal)
		list->fatal = write_listing(list, image, &listing);
	vec_free(&listing);
	arena_free(&arena);
}

static void list_functions(struct list *list, struct image *image)
{
	struct functions all = { 0 }, wanted = { 0 };
	struct arena arena = { 0 };

	vec_for_each(glob, &list->globs)
		functions_match(image, *glob, true, &arena, &all);
	if (!list->globs.count)
		functions_match(image, "*", true, &arena, &all);
	vec_for_each(function, &all)
		if (matches_regex(list, function->name))
			vec_push(&wanted, *function);
	list->sites_seen += all.count + list->globs.count;
	list->sites_listed += wanted.count;
	if (!list->fatal)
		list->fatal = image_check_unchanged(image, &list->err);
	if (wanted.count && list->has_headings && !list->as_json)
		add_heading(list, image);
	if (!list->fatal)
		list->fatal = function_listing_write(image, &wanted,
						     list->as_json   ? LISTING_JSON
						     : list->verbose ? LISTING_VERBOSE
								     : LISTING_NAMES,
						     &list->writer, &list->err);
	vec_free(&all);
	vec_free(&wanted);
	arena_free(&arena);
}

/* One bad file fails the run, but the others are still listed. */
static void tell_failure(struct list *list, const struct error *failure)
{
	notice("%s", failure->message);
	list->has_failed = true;
}

static bool list_image(void *context, struct image *image, const struct error *failure)
{
	struct list *list = context;
	const struct notes *notes;
	struct error err;

	if (!image)
		tell_failure(list, failure);
	else if (list->of_functions)
		list_functions(list, image);
	else if (image_notes(image, &notes, &err))
		tell_failure(list, &err);
	else
		list_notes(list, image, notes);
	return !list->fatal;
}

static void tell_if_empty(struct list *list, const char *what, const char *why_none)
{
	if (!list->sites_seen)
		notice("%s has no %s%s%s", what,
		       list->of_functions ? "function symbols" : "USDT probes",
		       why_none ? ": " : "", why_none ?: "");
	else if (!list->sites_listed)
		notice("%s has no probe that matches; list it without -m and --regex to see them "
		       "all",
		       what);
	list->sites_seen = list->sites_listed = 0;
}

static void list_name(struct list *list, const char *name)
{
	struct images images = { 0 };
	struct stat status;
	struct error err;
	int result;

	if (!list->target.pid && !stat(name, &status) && S_ISDIR(status.st_mode)) {
		if (list->of_functions) {
			error_set(&err, EISDIR, "%s is a directory; --functions takes files", name);
			return tell_failure(list, &err);
		}
		list->has_headings = true;
		folder_walk(name, list_image, list);
		tell_if_empty(list, name, NULL);
		return;
	}
	result = files_named(list->files, name, &images, &err);
	if (result == -ENOENT)
		files_of_provider(list->files, name, &images);
	if (result && !images.count)
		tell_failure(list, &err);
	list->has_headings |= images.count > 1;
	for (size_t i = 0; !list->fatal && i < images.count; i++) {
		const struct notes *notes;

		if (list->of_functions) {
			list_functions(list, images.items[i]);
			tell_if_empty(list, images.items[i]->path, NULL);
			continue;
		}
		if (image_notes(images.items[i], &notes, &err)) {
			tell_failure(list, &err);
			continue;
		}
		list_notes(list, images.items[i], notes);
		tell_if_empty(list, images.items[i]->path, notes->why_none);
	}
	vec_free(&images);
}

static void list_process(struct list *list)
{
	struct images images = { 0 };
	char what[32];

	list->fatal = files_mapped(list->files, !list->of_functions, &images, &list->err);
	for (size_t i = 0; !list->fatal && i < images.count; i++)
		list_image(list, images.items[i], NULL);
	snprintf(what, sizeof(what), "process %d", list->target.pid);
	if (!list->fatal)
		tell_if_empty(list, what, NULL);
	vec_free(&images);
}

static int run(struct list *list)
{
	list->target.inspect_only = true;
	list->has_headings = list->names.count != 1 || list->verbose;
	for (size_t i = 0; !list->fatal && i < list->provider_files.count; i++)
		list->fatal = signatures_add_file(&list->signatures, list->provider_files.items[i],
						  &list->err);
	list->fatal = list->fatal ?: files_new(&list->target, &list->files, &list->err);
	list->fatal = list->fatal ?: writer_open(&list->writer, list->output, &list->err);
	if (!list->fatal && !list->names.count)
		list_process(list);
	for (size_t i = 0; !list->fatal && i < list->names.count; i++) {
		list_name(list, list->names.items[i]);
		/* A shell's glob can name more files than may be open at once. */
		files_close_all(list->files);
	}
	list->fatal = list->fatal ?: writer_close(&list->writer, &list->err);
	if (list->fatal && list->fatal != -EPIPE)
		tell_failure(list, &list->err);
	return list->has_failed ? STATUS_FAILED : STATUS_DONE;
}

int command_list(int argc, char **argv)
{
	struct list list = { 0 };
	int status = STATUS_DONE;

	descriptors_raise_limit();
	if (parse_options(&list, argc, argv)) {
		notice("%s; see 'sdtrace list --help'", list.err.message);
		status = STATUS_USAGE;
	} else if (list.wants_help) {
		fputs(help, stdout);
	} else {
		status = run(&list);
	}
	writer_close(&list.writer, &list.err);
	signatures_free(&list.signatures);
	files_free(list.files);
	pcre2_match_data_free(list.match);
	pcre2_code_free(list.code);
	vec_free(&list.names);
	vec_free(&list.globs);
	vec_free(&list.provider_files);
	return status;
}
