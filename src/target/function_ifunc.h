/* An IFUNC's symbol is a resolver, which runs once, to choose among implementations. */
#pragma once

#include "target/function_body.h"
#include "target/function_match.h"

struct implementations {
	struct functions functions;
	bool may_count_twice; /* one of them can lead to another */
};

/*
 * Finds the implementation that process `pid` uses, or without one all that the resolver may
 * choose. It runs none of the file's code. Returns NULL, or why they cannot be probed.
 */
const char *ifunc_implementations(struct file_code *code, const struct function *ifunc, pid_t pid,
				  struct implementations *found);
