#include "base/pid_set.h"

#include "base/memory.h"

#define PID_LIMIT (1U << 22) /* the kernel's PID_MAX_LIMIT */

bool pid_set_has(const struct pid_set *set, pid_t pid)
{
	return set->words && (uint32_t)pid < PID_LIMIT && set->words[pid / 64] >> pid % 64 & 1;
}

void pid_set_put(struct pid_set *set, pid_t pid, bool is_member)
{
	if ((uint32_t)pid >= PID_LIMIT || pid_set_has(set, pid) == is_member)
		return;
	if (!set->words)
		set->words = xcalloc(PID_LIMIT / 64, sizeof(*set->words));
	set->words[pid / 64] ^= 1ULL << pid % 64;
}

pid_t pid_set_next(const struct pid_set *set, pid_t after)
{
	for (uint32_t pid = after + 1; set->words && pid < PID_LIMIT; pid = (pid | 63) + 1) {
		uint64_t rest = set->words[pid / 64] >> pid % 64;

		if (rest)
			return (pid_t)pid + __builtin_ctzll(rest);
	}
	return 0;
}

void pid_set_free(struct pid_set *set)
{
	free(set->words);
	set->words = NULL;
}
