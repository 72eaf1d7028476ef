/* PCRE2 patterns, for --grep and --regex. */
#pragma once

#include "base/error.h"
#include "output/event.h"

struct grep;

/* -EINVAL for a pattern that does not compile. Messages begin with `option`, which is borrowed. */
int grep_new(const char *option, const char *pattern, struct grep **grep, struct error *err);
void grep_free(struct grep *grep);

/* 1 if a string or buffer among the values matches, 0 if none does, or a negative errno. */
int grep_values(struct grep *grep, const struct value *values, size_t count, struct error *err);
