/* Rules for code without CFI, such as musl's, found by following what it does to the stack. */
#pragma once

#include "arch/arch.h"
#include "stack/cfi.h"

struct flow_code {
	const struct arch *arch;
	const uint8_t *bytes;
	uint64_t address;
	size_t size;
	const uint64_t *functions; /* addresses where one is known to start; any may be missing */
	size_t function_count;
	uint64_t entry; /* of the program, which has no caller */
};

/* Gives no rule where the code contradicts itself or leaves a doubt. */
void flow_infer(const struct flow_code *code, const struct rule_sink *sink);
