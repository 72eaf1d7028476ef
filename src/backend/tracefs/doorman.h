/* Sees to the semaphores that the kernel miscounts while a file loads: see backend/semaphores.c. */
#pragma once

#include "backend/scope.h"
#include "target/site.h"

/* Set the first two; zero the rest. It does nothing unless a site has such a semaphore. */
struct doorman {
	const struct scope *scope;
	const struct sites *sites;
	struct sites samples; /* one of each such file */
	bool is_open, serves_all;
	int notices, orders, parent;
	pid_t pid;
};

/* Refuses sites whose hits would be missed. Release the doorman either way. */
int doorman_prepare(struct doorman *doorman, struct error *err);
/* Once the probes are armed, and before there are other threads. */
int doorman_start(struct doorman *doorman, struct error *err);
/* Says whether outsiders get the probes too. Fails if the doorman's process has been killed. */
int doorman_update(struct doorman *doorman, bool probes_are_everywhere, struct error *err);

/* From here until the release, while the probes are taken out, nobody can open the files. */
void doorman_stop(struct doorman *doorman);
void doorman_release(struct doorman *doorman);
