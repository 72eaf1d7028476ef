/* Raises the semaphores that the kernel raises in the wrong place: see semaphore_is_shadowed. */
#pragma once

#include "backend/gates.h"

/* Adds gates at the start of each file that has such a tap. */
void semaphores_add_gates(struct gates *gates, const struct tap_group *groups, size_t count);

/* For a thread that waits at one of them. */
void semaphores_repair(const struct plan *plan, const struct arrival *arrival);
