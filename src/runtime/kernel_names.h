/* Names for the kernel's numbers. A number that has none is spelled as it is. */
#pragma once

#include "base/buffer.h"

/* By number, as the build's kernel headers have them; empty where there is none. */
extern const char syscall_names[][32];
extern const unsigned int syscall_name_count;

void syscall_name(int64_t number, struct buffer *out);

/* "unified:" and the path in the cgroup2 hierarchy; nothing unless `filter` matches "unified". */
void cgroup_name(uint64_t id, const char *filter, struct buffer *out);
