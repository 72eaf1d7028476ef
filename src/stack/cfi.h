/* DWARF call frame information, as the unwinder's rules. */
#pragma once

#include <stddef.h>

#include "bpf/unwind.h"

struct cfi_section {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
	bool is_eh_frame; /* else .debug_frame */
};

/* Receives the rule for the link-time addresses from start up to end. */
struct rule_sink {
	void (*add)(void *context, uint64_t start, uint64_t end, const struct unwind_rule *rule);
	void *context;
};

/*
 * Gives rules in rising order, without overlaps; an earlier section wins. What is malformed gets
 * none, and neither do signal trampolines, which are recognised by their code.
 */
void cfi_read(const struct cfi_section *sections, size_t count, uint8_t machine,
	      const struct rule_sink *sink);

/* Where .eh_frame is, by its header at `address`; 0 if that is malformed. */
uint64_t cfi_locate(const uint8_t *header, size_t size, uint64_t address, uint8_t machine);
