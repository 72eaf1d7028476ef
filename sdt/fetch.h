/* Operands as the fetch arguments of uprobe_events. */
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"

/* Where the probe is: the kernel finds a file's variables by their distance from it. */
struct fetch_site {
	const struct arch *arch;
	uint64_t address, offset;
};

/*
 * Appends FETCH:TYPE, such as "+24(%di):s32"; a float is fetched as its bits. Returns false, and
 * appends nothing, where uprobe_events cannot express the operand.
 */
bool fetch_add_argument(struct buffer *out, const struct fetch_site *site,
			const struct operand *operand);

/* The same without ":TYPE". The caller applies value_shift, size and sign. */
bool fetch_add_location(struct buffer *out, const struct fetch_site *site,
			const struct operand *operand);
