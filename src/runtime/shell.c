/*
 * A traced string is never put into the command's text. It goes into the environment, and the text
 * gets a reference to it, which the shell expands after it has parsed the command. We follow the
 * quoting only to spell that reference so that it stays one word: a mistake there would garble an
 * argument, not run one.
 *
 * Some places do read an expansion as code again: arithmetic, eval, an inner `sh -c`. There only
 * strings that hold no syntax at all are accepted.
 */
#include "runtime/shell.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cstring.h"

#define MAX_NESTING 32
#define VARIABLE_PREFIX "SDTRACE_VALUE_"

/* Each is named by the character that closes it. */
enum context {
	IN_COMMAND = 0,
	IN_SINGLE_QUOTES = '\'',
	IN_DOUBLE_QUOTES = '"',
	IN_BACKQUOTES = '`',
	IN_PARENTHESES = ')',
	IN_BRACES = '}',
};

struct position {
	struct level {
		enum context context;
		bool is_evaluated; /* what is expanded here is parsed again */
	} levels[MAX_NESTING];
	size_t depth;
	bool is_lost; /* in a here-document, or nested too deeply to follow */
};

static void enter(struct position *position, enum context context, bool is_evaluated)
{
	is_evaluated |= position->levels[position->depth].is_evaluated;
	if (position->depth + 1 == MAX_NESTING)
		position->is_lost = true;
	else
		position->levels[++position->depth] = (struct level){ context, is_evaluated };
}

/* Whether the word at `at` names a command whose arguments are shell code. */
static bool runs_its_arguments(const char *at)
{
	static const char *const names[] = { "eval", "trap", "let",  "ssh", "su",  "watch",
					     "sh",   "bash", "dash", "ksh", "zsh", "ash" };
	size_t length = strcspn(at, " \t");
	const char *option = at + length + strspn(at + length, " \t");

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		bool is_shell = i >= 6;

		if (strlen(names[i]) == length && has_prefix(at, names[i]))
			return !is_shell || *option == '-';
	}
	return false;
}

static void scan_unquoted(struct position *position, const char *text, const char *at)
{
	struct level *level = &position->levels[position->depth];

	if (*at == '\'' || *at == '"')
		enter(position, *at, false);
	else if (*at == '(')
		enter(position, IN_PARENTHESES, at[1] == '(');
	else if (has_prefix(at, "<<"))
		position->is_lost = true;
	else if (strchr(";\n|", *at) || has_prefix(at, "&&"))
		level->is_evaluated = position->depth && level[-1].is_evaluated;
	else if (at == text || strchr(" \t\n;|&(`/", at[-1]))
		level->is_evaluated |= runs_its_arguments(at);
}

static struct position find_position(const char *text)
{
	struct position position = { 0 };

	for (const char *at = text; *at; at++) {
		enum context context = position.levels[position.depth].context;

		if (*at == (char)context) {
			position.depth--;
		} else if (context == IN_SINGLE_QUOTES) {
			continue;
		} else if (*at == '\\' && at[1]) {
			at++;
		} else if (*at == '`') {
			enter(&position, IN_BACKQUOTES, false);
		} else if (has_prefix(at, "$(")) {
			at++;
			enter(&position, IN_PARENTHESES, at[1] == '(');
		} else if (has_prefix(at, "${")) {
			enter(&position, IN_BRACES, true);
		} else if (context != IN_DOUBLE_QUOTES) {
			scan_unquoted(&position, text, at);
		}
	}
	return position;
}

static bool has_no_syntax(const char *data, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)data[i]) && !(data[i] && strchr("_-+.,/:@", data[i])))
			return false;
	return true;
}

void shell_add_code(struct shell_command *command, const char *code, size_t length)
{
	buffer_add(&command->text, code, length);
}

int shell_add_data(struct shell_command *command, const char *data, size_t length,
		   struct error *err)
{
	struct position position = find_position(buffer_text(&command->text));
	const struct level *level = &position.levels[position.depth];
	const char *quote = level->context == IN_DOUBLE_QUOTES ? "" : "\"";
	const char *outer = level->context == IN_SINGLE_QUOTES ? "'" : "";
	size_t number = command->variables.count + 1;

	if (level->is_evaluated || position.is_lost) {
		if (!has_no_syntax(data, length))
			return error_set(
				err, EINVAL,
				"a traced string would be read as shell code here; pass it "
				"to the command as an ordinary argument");
		shell_add_code(command, data, length);
		return 0;
	}
	vec_push(&command->variables, arena_printf(&command->arena, VARIABLE_PREFIX "%zu=%.*s",
						   number, (int)length, length ? data : ""));
	buffer_printf(&command->text, "%s%s${" VARIABLE_PREFIX "%zu}%s%s", outer, quote, number,
		      quote, outer);
	return 0;
}

static int spawn_shell(struct shell_command *command, int output_fd, int error_fd, pid_t *pid)
{
	char *argv[] = { "sh", "-c", (char *)buffer_text(&command->text), NULL };
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none, broken_pipe;
	int code;

	for (char **variable = environ; *variable; variable++)
		if (!has_prefix(*variable, VARIABLE_PREFIX))
			vec_push(&command->variables, *variable);
	vec_push(&command->variables, NULL);
	sigemptyset(&none);
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &broken_pipe);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, error_fd, STDERR_FILENO);
	code = posix_spawn(pid, "/bin/sh", &files, &attributes, argv, command->variables.items);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return code;
}

int shell_run(struct shell_command *command, struct buffer *output, struct buffer *errors,
	      struct error *err)
{
	int ends[2], error_fd, code;
	pid_t pid = 0;

	if (pipe2(ends, O_CLOEXEC))
		return error_from_errno(err, "cannot run /bin/sh");
	error_fd = errors ? memfd_create("errors", MFD_CLOEXEC) : STDERR_FILENO;
	code = error_fd < 0 ? errno : spawn_shell(command, ends[1], error_fd, &pid);
	close(ends[1]);
	if (!code)
		buffer_read(output, ends[0], SIZE_MAX);
	close(ends[0]);
	while (!code && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		;
	if (errors && error_fd >= 0) {
		lseek(error_fd, 0, SEEK_SET);
		buffer_read(errors, error_fd, SIZE_MAX);
		close(error_fd);
	}
	return code ? error_set(err, code, "cannot run /bin/sh: %s", strerror(code)) : 0;
}

void shell_command_free(struct shell_command *command)
{
	buffer_free(&command->text);
	vec_free(&command->variables);
	arena_free(&command->arena);
}
