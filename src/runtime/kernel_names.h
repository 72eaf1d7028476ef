/* Names for the kernel's numbers. A number that has none is spelled as it is. */
#pragma once

#include "base/buffer.h"

void syscall_name(int64_t number, struct buffer *out);

/* "unified:" and the path in the cgroup2 hierarchy; nothing unless `filter` matches "unified". */
void cgroup_name(uint64_t id, const char *filter, struct buffer *out);
