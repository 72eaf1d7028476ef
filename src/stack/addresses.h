/* Names for bare addresses, which only the mappings of their process can explain. */
#pragma once

#include "stack/frame.h"
#include "stack/names.h"
#include "target/target.h"

struct addresses;

/* Starts to follow pid and its descendants, or with 0 every process. */
int addresses_new(struct target *target, struct names *names, pid_t pid,
		  struct addresses **addresses, struct error *err);
void addresses_free(struct addresses *addresses);

/* Call addresses_update() when this is readable. */
int addresses_fd(const struct addresses *addresses);
void addresses_update(struct addresses *addresses);

struct frame addresses_name(struct addresses *addresses, pid_t pid, uint64_t address);
