#pragma once

#include "base/error.h"
#include "target/image.h"

/* Given each image, or NULL and why a file or folder could not be read. False ends the walk. */
typedef bool (*folder_visitor)(void *context, struct image *image, const struct error *failure);

/*
 * Visits each ELF file in and below a folder once, by name, and keeps none open. Links to folders
 * are not followed; links to files are, if the file is not there under its own name.
 */
void folder_walk(const char *path, folder_visitor visit, void *context);
