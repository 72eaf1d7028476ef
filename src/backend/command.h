/* The COMMAND: forked early, held before exec, and watched with all that it leaves behind. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "target/target.h"

/* Zeroed is no command. */
struct command {
	pid_t pid;
	const char *name;
	char *path; /* of the program that exec will find, or NULL; the owner frees it */
	int socket; /* to the held child, which exits if it is closed */
	char children_path[48]; /* where /proc lists our children, adopted ones included */
	bool is_released, has_exited;
	int status; /* once it has exited, as a shell gives it */
};

/* The child keeps the signal state that sdtrace has now, and the limits that it was given. */
int command_fork(struct command *command, const struct target_options *target, struct error *err);

/* Lets it run exec. If that fails command_reap() says why, and the status will be 126 or 127. */
void command_release(struct command *command);

/* Collects whatever has exited, without waiting. Returns whether any process is left. */
bool command_reap(struct command *command);

/* Ends it and its descendants: SIGTERM, then SIGKILL for those that stay. */
void command_end(struct command *command);

/* SIGKILL at once, and safe in a signal handler. Returns whether all have gone. */
bool command_kill_all(const struct command *command);
