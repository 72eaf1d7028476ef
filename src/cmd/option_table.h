/* Which options each command has, and its --help. What they mean is in options.c. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "base/buffer.h"

enum option_set {
	FOR_ATTACH = 1,
	FOR_RECORD = 2,
	FOR_REPORT = 4,
	FOR_EXPLAIN = 8,
	FOR_RUN = 16,
	FOR_LIST = 32,
};

/* An option that has a letter is known by it. */
enum option_id {
	OPTION_NO_FOLLOW = 256,
	OPTION_CGROUP,
	OPTION_WAIT,
	OPTION_EXACT_SITE,
	OPTION_PROVIDER_FILE,
	OPTION_FUNCTIONS,
	OPTION_REGEX,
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
	OPTION_DWARF_PID,
	OPTION_NO_FEATURE,
	OPTION_TEST,
	OPTION_BENCH,
	OPTION_INFO,
	OPTION_ID_LIMIT,
};

struct option_row {
	int id;
	unsigned int commands;
	const char *name;
	const char *value; /* in brackets if it is optional; NULL if there is none */
	const char *help;
};

struct command_help {
	enum option_set command;
	const char *name, *operands, *purpose, *examples;
};

static inline bool option_has_letter(const struct option_row *row)
{
	return row->id < OPTION_NO_FOLLOW;
}

/* The command's own row for an option, or else another's, or NULL. */
const struct option_row *option_find(int id, enum option_set command);

/*
 * For getopt_long(); the caller frees the result. Other commands' options are there, so that a
 * misplaced one gets a better message.
 */
struct option *option_getopt_tables(enum option_set command, struct buffer *letters);

const struct command_help *command_help_find(enum option_set command);
void command_help_print(const struct command_help *help);
