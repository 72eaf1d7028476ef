/* The files that a command will map at its start, worked out without running anything. */
#pragma once

#include "target/libraries.h"

/*
 * Appends the program (for a script, its interpreter), its loader and all its libraries, and sets
 * libraries->arch to the program's. A missing library is left for the real loader to report.
 */
int loader_find_files(struct libraries *libraries, char *const *command, struct images *files,
		      struct error *err);

/* The folders that a file asks to have searched, or NULL. */
const char *loader_run_path(struct libraries *libraries, struct image *image);
