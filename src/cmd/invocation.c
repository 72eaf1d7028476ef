#include "cmd/invocation.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "target/libraries.h"

/* More than the parser takes, so that it is the one to refuse. */
#define MOST_BYTES_READ (32 << 20)

static int read_flags(const struct options *options, struct runtime_options *runtime,
		      struct error *err)
{
	const char *format = options->sink.format ? options->sink.format : "text";
	const char *buffering = options->run.buffering ? options->run.buffering : "line";

	*runtime = (struct runtime_options){
		.is_json = !strcmp(format, "json"),
		.is_quiet = options->run.is_quiet,
		.hides_warnings = options->run.hides_warnings,
		.holds_output = !strcmp(buffering, "full"),
		.line_limit = options->query.event_limit,
	};
	if (!runtime->is_json && strcmp(format, "text") != 0)
		return error_set(err, EINVAL, "-f is text or json for a script, not '%s'", format);
	if (!runtime->holds_output && strcmp(buffering, "line") != 0 &&
	    strcmp(buffering, "none") != 0)
		return error_set(err, EINVAL, "-B is none, line or full, not '%s'", buffering);
	if (options->run.tests && options->run.benchmarks)
		return error_set(err, EINVAL, "give --test or --bench, not both");
	if (options->backend == BACKEND_TRACEFS)
		return error_set(err, EINVAL,
				 "scripts need BPF; 'sdtrace attach' works with --backend tracefs");
	return 0;
}

/* The features of kernel probes are unused anyway. */
static int read_features(struct options *options, struct error *err)
{
	char *names = arena_strdup(&options->arena, options->run.unused_features ?: "");

	for (char *name; (name = strsep(&names, ","));) {
		if (!strcmp(name, "uprobe_multi"))
			options->tracer.avoids_multi_links = true;
		else if (*name && strcmp(name, "kprobe_multi") != 0 &&
			 strcmp(name, "kprobe_session") != 0)
			return error_set(err, EINVAL,
					 "--no-feature takes uprobe_multi, kprobe_multi and "
					 "kprobe_session, not '%s'",
					 name);
	}
	return 0;
}

static int read_script(const char *path, struct invocation *invocation, struct error *err)
{
	bool is_input = !strcmp(path, "-");
	int fd = is_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	int result = fd < 0 ? -errno : buffer_read(&invocation->text, fd, MOST_BYTES_READ);

	if (fd >= 0 && !is_input)
		close(fd);
	if (!is_input)
		invocation->origin = path;
	if (!result)
		return 0;
	return error_set(err, EIO, "cannot read the script %s: %s%s", path, strerror(-result),
			 strchr(path, '{') ? "; a script's text goes after -e" : "");
}

/* -l lists a pattern as a script that has that probe. A bare name is a USDT probe's. */
static void read_pattern(const char *pattern, struct invocation *invocation)
{
	invocation->origin = "-l";
	if (!strcmp(pattern, "usdt:*"))
		pattern = "*";
	buffer_printf(&invocation->text, "%s%s {}", strchr(pattern, ':') ? "" : "*:", pattern);
}

/* Takes the first word, unless there is -e. */
static int find_script(const struct options *options, struct invocation *invocation, size_t *taken,
		       struct error *err)
{
	const char *first = options->words.count ? options->words.items[0] : NULL;

	invocation->origin = "stdin";
	*taken = first && !options->run.text;
	if (options->run.text) {
		buffer_add_text(&invocation->text, options->run.text);
		return 0;
	}
	if (options->run.lists && (!first || (strpbrk(first, ":*") && access(first, F_OK)))) {
		read_pattern(first ? first : "*", invocation);
		return 0;
	}
	if (first)
		return read_script(first, invocation, err);
	return error_set(err, EINVAL, "give a SCRIPT, - for standard input, or -e TEXT");
}

static bool mentions_parameters(const char *text)
{
	for (const char *at = text; (at = strchr(at, '$')); at++)
		if (isdigit((unsigned char)at[1]) || at[1] == '#')
			return true;
	return strstr(text, "getopt");
}

static bool is_program(const char *word, struct arena *arena)
{
	struct libraries search = { .arena = arena, .root_fd = -1 };

	/* A path to nothing counts, or a mistyped COMMAND would trace every process. */
	if (strchr(word, '/'))
		return !access(word, X_OK) || access(word, F_OK);
	return libraries_find_program(&search, getenv("PATH"), word);
}

/* bpftrace has parameters after --, and sdtrace a COMMAND. A second -- separates the two. */
static bool starts_parameters(struct options *options, struct invocation *invocation)
{
	const char *first = options->target.command[0];

	if (!first || first[0] == '-')
		return true;
	return mentions_parameters(buffer_text(&invocation->text)) &&
	       (options->target.pid || options->run.command_line ||
		!is_program(first, &options->arena));
}

static void take_trailing_parameters(struct target_options *target, struct invocation *invocation)
{
	char *const *word = target->command;

	for (; *word && strcmp(*word, "--") != 0; word++) {
		invocation->asks_for_help |= !strcmp(*word, "--help");
		vec_push(&invocation->parameters, *word);
	}
	target->command = *word ? word + 1 : NULL;
}

/* Splits at blanks. Quotes and backslashes work as in a shell, and nothing is expanded. */
static int split_command(const char *line, struct arena *arena, char *const **command,
			 struct error *err)
{
	char **words = arena_alloc(arena, strlen(line) / 2 + 2, sizeof(*words));
	char *kept = arena_strdup(arena, line), quote = 0;

	*command = words;
	for (const char *at = line; *(at += strspn(at, " \t\n"));) {
		*words++ = kept;
		for (; *at && (quote || !strchr(" \t\n", *at)); at++) {
			if (quote ? *at == quote : *at == '"' || *at == '\'') {
				quote ^= *at;
				continue;
			}
			if (*at == '\\' && at[1] &&
			    (!quote || (quote == '"' && strchr("\"\\", at[1]))))
				at++;
			*kept++ = *at;
		}
		*kept++ = 0;
	}
	if (quote)
		return error_set(err, EINVAL, "the command after -c lacks a closing %c", quote);
	return **command ? 0 : error_set(err, EINVAL, "-c needs a command");
}

int invocation_read(struct options *options, struct invocation *invocation, struct error *err)
{
	struct target_options *target = &options->target;
	size_t taken = 0;
	int result = read_flags(options, &invocation->runtime, err) ?: read_features(options, err);

	if (!result)
		result = find_script(options, invocation, &taken, err);
	if (result)
		return result;
	for (size_t i = taken; i < options->words.count; i++)
		vec_push(&invocation->parameters, options->words.items[i]);
	if (target->command && starts_parameters(options, invocation))
		take_trailing_parameters(target, invocation);
	if (options->run.command_line) {
		if (target->command)
			return error_set(err, EINVAL, "give -c or -- COMMAND, not both");
		if (split_command(options->run.command_line, &options->arena, &target->command,
				  err))
			return -EINVAL;
	}
	target->inspect_only = options->run.lists;
	return options_check_target(target, err);
}

void invocation_free(struct invocation *invocation)
{
	buffer_free(&invocation->text);
	vec_free(&invocation->parameters);
}
