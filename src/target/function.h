/* What a file's functions are, apart from where their probes would go. */
#pragma once

#include "target/code.h"
#include "target/function_arguments.h"
#include "target/function_match.h"

/* The site's label: "uprobe:libc.so.6:malloc". */
const char *function_label(enum site_kind kind, const struct image *image, const char *name,
			   struct arena *arena);

/* The convention that the function follows: C's or Go's. NULL on a machine that has no probes. */
const struct convention *function_convention(struct file_code *code,
					     const struct function *function);

/*
 * Completes `source`, which comes with its convention, list, least_count and types, and gives the
 * signature. Returns whether DWARF says that the function was also inlined.
 */
bool function_describe(struct file_code *code, const struct function *function,
		       struct signature_source source, struct function_signature *signature);
