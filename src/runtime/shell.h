/* system(): a shell command in which traced strings are data, however they are quoted. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/memory.h"

/* Zeroed is empty. */
struct shell_command {
	struct buffer text;
	VEC(char *) variables; /* NAME=VALUE */
	struct arena arena;
	bool holds_syntax; /* in one of the variables */
};

/* Appends shell syntax. */
void shell_add_code(struct shell_command *command, const char *code, size_t length);

/* Appends what stands for these bytes. Fails where the shell would read them as code anyway. */
int shell_add_data(struct shell_command *command, const char *data, size_t length,
		   struct error *err);

/* Waits for the command. Without `errors`, its standard error is ours. */
int shell_run(struct shell_command *command, struct buffer *output, struct buffer *errors,
	      struct error *err);

void shell_command_free(struct shell_command *command);
