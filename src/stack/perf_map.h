/* /tmp/perf-PID.map, in which a JIT compiler names its code: lines of "START SIZE NAME", in hex. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct perf_map;

/* The process may be gone, and its file need not exist yet. start_ns is on CLOCK_MONOTONIC. */
struct perf_map *perf_map_new(pid_t pid, uint64_t start_ns);
void perf_map_free(struct perf_map *map);

/* Reads what has been added to the file. */
void perf_map_refresh(struct perf_map *map);

/* Takes the whole lines of `text`, and returns their size. */
size_t perf_map_parse(struct perf_map *map, const char *text, size_t size);

/* The latest name for an address, or NULL. It lives as long as the map. */
const char *perf_map_name(struct perf_map *map, uint64_t address, uint64_t *start);
