/* The kernel's description of its own types and functions, read only as far as it is needed. */
#pragma once

#include <linux/btf.h>

#include "base/buffer.h"
#include "base/table.h"

#define KERNEL_TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Zeroed is ready for use. */
struct kernel_types {
	void *mapped;
	size_t mapped_size;
	struct buffer copy;
	const char *unread, *end, *names;
	size_t names_size;
	VEC(const struct btf_type *) by_id; /* from 1 */
	struct table structs;		    /* a name to the id of its first type */
};

/* These return -ENODATA if the kernel has no BTF, and -ENOENT if it lacks the name. */
long kernel_types_offset(struct kernel_types *types, const char *type, const char *field);
int kernel_types_function_id(struct kernel_types *types, const char *name);

void kernel_types_release(struct kernel_types *types);
