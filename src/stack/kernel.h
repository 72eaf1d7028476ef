/* The maps of the stack routines in bpf/. */
#pragma once

#include "bpf/stack_maps.h"
#include "stack/catalog.h"
#include "stack/stacks.h"

struct stack_kernel {
	struct stack_shared *shared;
	int files_fd, tables_fd, ring_fd;
	size_t rule_count;   /* that the kernel has */
	uint32_t word_count; /* likewise */
};

/* The maps are the host's to close. */
int stack_kernel_open(struct stack_kernel *kernel, const struct plan *plan, struct catalog *catalog,
		      const struct stacks_host *host, struct error *err);

/* An id that the kernel will not give out, or 0 if there is none left. */
uint32_t stack_kernel_new_id(struct stack_kernel *kernel);

/* Has walks use code's table for that id of it. Builds the table if need be. */
void stack_kernel_publish(struct stack_kernel *kernel, struct catalog *catalog, uint32_t id);
