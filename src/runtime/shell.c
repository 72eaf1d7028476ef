/*
 * A traced string is never put into the command's text. It goes into the environment, and the text
 * gets a reference to it, which the shell expands after it has parsed the command. We follow the
 * quoting only to spell that reference so that it stays one word: a mistake there would garble an
 * argument, not run one.
 *
 * Some places do read an expansion as code again: arithmetic, eval, an inner `sh -c`, awk's
 * program. There only strings that hold no syntax at all are accepted. The same goes for all of a
 * command that has a shell or an eval anywhere, since a pipe, a variable or a file may lead there.
 */
#include "runtime/shell.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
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
	bool has_met_shell;
};

static void enter(struct position *position, enum context context, bool is_evaluated)
{
	is_evaluated |= position->levels[position->depth].is_evaluated;
	if (position->depth + 1 == MAX_NESTING)
		position->is_lost = true;
	else
		position->levels[++position->depth] = (struct level){ context, is_evaluated };
}

#define BLANKS " \t"
#define WORD_ENDS BLANKS "\n;|&()<>`"

/* `words` has a space around each. A version may follow the name, as in python3.11. */
static bool is_one_of(const char *at, const char *words)
{
	size_t length = strcspn(at, WORD_ENDS);
	char word[16];

	while (length > 1 && strchr("0123456789.", at[length - 1]))
		length--;
	return length + 3 <= sizeof(word) &&
	       snprintf(word, sizeof(word), " %.*s ", (int)length, at) > 2 && strstr(words, word);
}

static char next_word_start(const char *at)
{
	at += strcspn(at, WORD_ENDS);
	return at[strspn(at, BLANKS)];
}

/* Whether the word at `at` names a command whose arguments are a program. */
static bool runs_its_arguments(const char *at)
{
	return is_one_of(at, " awk gawk mawk sed ") ||
	       (is_one_of(at, " perl python ruby node php ") && next_word_start(at) == '-');
}

static bool is_command_name(const char *text, const char *at)
{
	const char *word;

	while (at > text && strchr(BLANKS, at[-1]))
		at--;
	if (at == text || strchr(";\n|&(`", at[-1]))
		return true;
	for (word = at; word > text && !strchr(WORD_ENDS, word[-1]); word--)
		;
	return at[0] == ' ' &&
	       is_one_of(word, " then do else if while until { ! exec command env sudo ");
}

/* Whether the word at `at` may read shell code. `sh FILE`, as the first word, reads only that. */
static bool may_be_shell(const char *text, const char *at)
{
	if (is_one_of(at, " sh bash dash ksh zsh ash csh tcsh fish "))
		return at > text + strcspn(text, WORD_ENDS) ||
		       !(isalpha((unsigned char)next_word_start(at)) ||
			 next_word_start(at) == '/' || next_word_start(at) == '.');
	if (is_one_of(at, " eval let trap ssh su runuser watch parallel flock tmux screen "))
		return true;
	return is_command_name(text, at) &&
	       (strchr("$`'\"\\", *at) || is_one_of(at, " . source alias at batch script "));
}

/* bash runs what a variable holds when arithmetic uses it. */
static bool computes_with_variables(const char *at)
{
	return has_prefix(at, "((") && !has_prefix(at + strspn(at, "(0123456789 +-*/%"), "))");
}

static bool starts_name(const char *text, const char *at)
{
	return at == text || strchr(" \t\n;|&(`/", at[-1]);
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
	else if (starts_name(text, at))
		level->is_evaluated |= runs_its_arguments(at);
}

static struct position find_position(const char *text)
{
	struct position position = { 0 };

	for (const char *at = text; *at; at++) {
		enum context context = position.levels[position.depth].context;

		if (*at != (char)context && context != IN_SINGLE_QUOTES &&
		    context != IN_DOUBLE_QUOTES && starts_name(text, at))
			position.has_met_shell |= may_be_shell(text, at);
		if (context != IN_SINGLE_QUOTES)
			position.has_met_shell |= computes_with_variables(at + (*at == '$'));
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

static int refuse_syntax(struct error *err)
{
	return error_set(err, EINVAL,
			 "a traced string might be read as code here; pass it as an ordinary "
			 "argument, in a command with no inner shell or eval");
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
			return refuse_syntax(err);
		shell_add_code(command, data, length);
		return 0;
	}
	command->holds_syntax |= !has_no_syntax(data, length);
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
	struct position end = find_position(buffer_text(&command->text));
	int ends[2], error_fd, code;
	pid_t pid = 0;

	if (command->holds_syntax && (end.has_met_shell || end.is_lost))
		return refuse_syntax(err);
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
