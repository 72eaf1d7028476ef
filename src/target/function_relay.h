/* Follows tail calls to the instructions that return for them. See bpf/relay.h. */
#pragma once

#include "target/function_exits.h"
#include "target/function_hazards.h"

/*
 * Replaces the trampolines among the exits of exits_find() that would do harm, and adds probes in
 * their callees, which may be in other files. False, with the exits spoilt, if that is not
 * possible.
 */
bool relay_tail_calls(struct hazards *hazards, const struct body *body, struct exits *exits);

/* Replaces the exits with probes at the jumps back to its start. False if one cannot have one. */
bool relay_loops(const struct body *body, struct exits *exits);
