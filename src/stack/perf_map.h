/* /tmp/perf-PID.map, in which a JIT compiler names its code: lines of "START SIZE NAME", in hex. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "stack/raw.h"

struct perf_map;

/* The process may be gone, and its file need not exist yet. start_ns is on CLOCK_MONOTONIC. */
struct perf_map *perf_map_new(pid_t pid, uint64_t start_ns);
/* One that has no file, and only what is added to it. */
struct perf_map *perf_map_new_empty(void);
void perf_map_free(struct perf_map *map);

/* Reads what has been added to the file. */
void perf_map_refresh(struct perf_map *map);

/* Takes the whole lines of `text`, and returns their size. */
size_t perf_map_parse(struct perf_map *map, const char *text, size_t size);

void perf_map_add(struct perf_map *map, const struct raw_function *function);

/* Gives each function once, but for its id. False when the file has no more for now. */
bool perf_map_next(struct perf_map *map, struct raw_function *function);

/* The latest name for an address, or NULL. It lives as long as the map. */
const char *perf_map_name(struct perf_map *map, uint64_t address, uint64_t *start);
