#pragma once

#include <stddef.h>

/* How many bytes must be added, removed or changed, case apart. SIZE_MAX for very long names. */
size_t edit_distance(const char *left, const char *right);
