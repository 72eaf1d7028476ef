/* Runs the instructions of a CIE and its FDEs. */
#pragma once

#include "base/cursor.h"
#include "stack/cfi.h"

struct cfi_common {
	uint64_t code_alignment, return_register;
	int64_t data_alignment;
	uint8_t machine;
	/* What the CIE's own instructions leave. */
	struct cfi_row {
		struct cfi_place {
			int64_t offset;
			uint8_t kind;	  /* an enum saved_kind */
		} places[KEPT_COUNT + 2]; /* then the return address and sp */
		int64_t cfa_offset, cfa_extra;
		uint64_t cfa_register;
		uint8_t cfa_form;
	} initial;
};

/* Fills in `initial`. False if the instructions are malformed. */
bool cfi_run_common(struct cfi_common *common, struct cursor instructions);

void cfi_run_function(const struct cfi_common *common, struct cursor instructions, uint64_t start,
		      uint64_t end, const struct rule_sink *sink);
