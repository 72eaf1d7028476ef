#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "cmd/command.h"
#include "cmd/function_listing.h"
#include "cmd/listing.h"
#include "cmd/options.h"
#include "query/grep.h"
#include "target/files.h"
#include "target/folder.h"
#include "target/probe_spec.h"
#include "target/signatures.h"
#include "target/usdt.h"

struct list {
	struct options options;
	const struct list_flags *flags;
	bool as_json;

	struct grep *regex;
	struct files *files;
	struct signatures signatures;
	struct writer writer;

	bool has_headings, has_printed, has_failed;
	size_t sites_seen, sites_listed; /* for the FILE at hand */
	int fatal;			 /* what ended the run early */
	struct error err;
};

static bool matches_regex(struct list *list, const char *text)
{
	struct value value;
	int result;

	if (!list->regex || list->fatal)
		return true;
	value = value_of_text(VALUE_STRING, text);
	result = grep_values(list->regex, &value, 1, &list->err);
	if (result < 0)
		list->fatal = result;
	return result > 0;
}

static bool is_wanted(struct list *list, const struct note *note, struct arena *arena)
{
	bool matches = !list->flags->globs.count;
	const char *label;

	if (matches && !list->regex)
		return true;
	label = arena_printf(arena, "%s:%s", note->provider, note->name);
	vec_for_each(glob, &list->flags->globs)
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
	return listing_write_text(listing, list->options.verbose, &list->writer, &list->err);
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

static int list_functions(struct list *list, struct image *image, struct error *err)
{
	struct functions all = { 0 }, wanted = { 0 };
	struct arena arena = { 0 };
	int result;

	vec_for_each(glob, &list->flags->globs)
		functions_match(image, *glob, true, &arena, &all);
	if (!list->flags->globs.count)
		functions_match(image, "*", true, &arena, &all);
	vec_for_each(function, &all)
		if (matches_regex(list, function->name))
			vec_push(&wanted, *function);
	list->sites_seen += all.count + list->flags->globs.count;
	list->sites_listed += wanted.count;
	result = image_check_whole(image, err);
	if (!result && wanted.count && list->has_headings && !list->as_json)
		add_heading(list, image);
	if (!result && !list->fatal)
		list->fatal = function_listing_write(image, &wanted,
						     list->as_json	     ? LISTING_JSON
						     : list->options.verbose ? LISTING_VERBOSE
									     : LISTING_NAMES,
						     &list->writer, &list->err);
	vec_free(&all);
	vec_free(&wanted);
	arena_free(&arena);
	return result;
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
	else if (list->flags->of_functions ? list_functions(list, image, &err)
					   : image_notes(image, &notes, &err))
		tell_failure(list, &err);
	else if (!list->flags->of_functions)
		list_notes(list, image, notes);
	return !list->fatal;
}

static void tell_if_empty(struct list *list, const char *what, const char *why_none)
{
	if (!list->sites_seen)
		notice("%s has no %s%s%s", what,
		       list->flags->of_functions ? "function symbols" : "USDT probes",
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

	if (!list->options.target.pid && !stat(name, &status) && S_ISDIR(status.st_mode)) {
		if (list->flags->of_functions) {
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

		if (list->flags->of_functions) {
			if (list_functions(list, images.items[i], &err))
				tell_failure(list, &err);
			else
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

	list->fatal = files_mapped(list->files, !list->flags->of_functions, &images, &list->err);
	for (size_t i = 0; !list->fatal && i < images.count; i++)
		list_image(list, images.items[i], NULL);
	snprintf(what, sizeof(what), "process %d", list->options.target.pid);
	if (!list->fatal)
		tell_if_empty(list, what, NULL);
	vec_free(&images);
}

static int run(struct list *list)
{
	const struct options *options = &list->options;

	list->flags = &options->list;
	list->as_json = options->sink.format && !strcmp(options->sink.format, "json");
	if (list->flags->regex)
		list->fatal = grep_new("--regex", list->flags->regex, &list->regex, &list->err);
	list->has_headings = options->words.count != 1 || list->options.verbose;
	for (size_t i = 0; !list->fatal && i < options->provider_files.count; i++)
		list->fatal = signatures_add_file(&list->signatures,
						  options->provider_files.items[i], &list->err);
	list->fatal = list->fatal ?: files_new(&list->options.target, &list->files, &list->err);
	list->fatal = list->fatal ?: writer_open(&list->writer, options->sink.path, &list->err);
	if (!list->fatal && !options->words.count)
		list_process(list);
	for (size_t i = 0; !list->fatal && i < options->words.count; i++) {
		list_name(list, options->words.items[i]);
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
	int status = options_parse(FOR_LIST, argc, argv, &list.options);

	if (status == OPTIONS_PARSED)
		status = run(&list);
	writer_close(&list.writer, &list.err);
	signatures_free(&list.signatures);
	files_free(list.files);
	grep_free(list.regex);
	options_free(&list.options);
	return status;
}
