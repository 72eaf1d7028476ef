/* Names for bare addresses, which only the mappings of their process can explain. */
#pragma once

#include "codegen/results.h"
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

/*
 * A process is forgotten by the second sweep after its exit, unless its addresses were named or
 * are held in a map. So sweep only when waiting hits have been drained, and the maps looked at.
 */
bool addresses_need_sweep(const struct addresses *addresses);
int addresses_keep_for_maps(struct addresses *addresses, const struct script *script,
			    struct results *results, struct error *err);
void addresses_sweep(struct addresses *addresses);

struct frame addresses_name(struct addresses *addresses, pid_t pid, uint64_t address);
