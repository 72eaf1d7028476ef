/* The common case of scope.bpf.c's decision, for callers that cannot afford a call. */
#pragma once

#include "bpf/routine.h"
#include "bpf/scope.h"

extern struct scope_state scope;

int scope_decide(void);

static __always_inline uint64_t *cache_slot(uint64_t task)
{
	return &scope.cache[task * 0x9e3779b97f4a7c15ULL >> (64 - SCOPE_CACHE_BITS)];
}

static __always_inline bool scope_admits(void)
{
	uint64_t task = bpf_get_current_task();

	return *cache_slot(task) == task || scope_decide();
}
