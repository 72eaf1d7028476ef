/*
 * CPUs that add to one entry of an aggregation would take its cache line from each other at every
 * hit. So each CPU has a lane in the state: a small table of the keys that it hits most, with
 * values of its own, which user space adds to the map's.
 *
 * A lane belongs to the CPU's first scratch slot, so one hit at a time uses it. A cell is a word
 * that says "taken", the kernel's key, and the value; without a key it is the value alone. A key
 * takes a free cell only once the map has its entry, so the map alone decides what keys there are.
 * Nothing moves from a cell to the map, and so a reader never misses a sample or sees it twice.
 * A key whose cell is taken goes on using the map.
 */
#pragma once

#include "bpf/hit.h"
#include "codegen/layout.h"

/* For an aggregation that kernel code only feeds. */
void lanes_lay_out(struct plan *plan, const struct map *map, struct map_layout *laid);

/* Adds the key's cells to a copy of its entry. */
void lanes_add_to(const struct results *results, const struct map *map, const void *key,
		  struct aggregation *entry);

/* Frees the cells of an epoch that is over; with EPOCH_NOW all, and no hit may be running. */
void lanes_clear(struct results *results, const struct map *map, uint64_t epoch);
