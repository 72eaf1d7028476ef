/* The functions of one file, as `list --functions` prints them. */
#pragma once

#include "output/writer.h"
#include "target/function_match.h"

enum listing_style {
	LISTING_NAMES,
	LISTING_VERBOSE, /* with addresses, and with arguments where DWARF has them */
	LISTING_JSON,
};

/* Sorts the functions. */
int function_listing_write(struct image *image, struct functions *functions,
			   enum listing_style style, struct writer *writer, struct error *err);
