/* A set of process ids that stays under 512 KiB, however many come and go. Zeroed is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct pid_set {
	uint64_t *words;
};

bool pid_set_has(const struct pid_set *set, pid_t pid);
void pid_set_put(struct pid_set *set, pid_t pid, bool is_member);

/* The least member above `after`, or 0. */
pid_t pid_set_next(const struct pid_set *set, pid_t after);

void pid_set_free(struct pid_set *set);
