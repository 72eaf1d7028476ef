/* The kernel's description of its own types and functions, read only as far as it is needed. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

#define KERNEL_TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Zeroed is ready for use. */
struct kernel_types {
	void *mapped;
	size_t mapped_size;
	struct buffer copy;
	const char *start, *unread, *end, *names;
	size_t names_size;
	uint32_t *places, count; /* of each type that was read, by its id less 1 */
	VEC(uint32_t) structs;	 /* their ids */
};

/* These return -ENODATA if the kernel has no BTF, and -ENOENT if it lacks the name. */
long kernel_types_offset(struct kernel_types *types, const char *type, const char *field);
int kernel_types_function_id(struct kernel_types *types, const char *name);

void kernel_types_release(struct kernel_types *types);
