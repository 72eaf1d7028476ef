#pragma once

#include <stdbool.h>

/*
 * The source spelling of a C++ or Rust symbol, for the caller to free; NULL if it is not mangled.
 * Without `with_parameters`, "ns::f(int) const" is "ns::f".
 */
char *demangle(const char *symbol, bool with_parameters);
