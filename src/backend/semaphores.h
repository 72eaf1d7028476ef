/* Raises the semaphores that the kernel raises in the wrong place: see semaphore_is_shadowed. */
#pragma once

#include "backend/gates.h"

bool semaphore_is_miscounted(const struct site *site);

/* Adds gates at the start of each file that has such a tap. */
void semaphores_add_gates(struct gates *gates, const struct tap_group *groups, size_t count);

/* For a thread that waits at one of them. */
void semaphores_repair(const struct plan *plan, const struct arrival *arrival);
/* The same for one that is held in another way. */
void semaphores_repair_sites(const struct sites *sites, const struct arrival *arrival);
