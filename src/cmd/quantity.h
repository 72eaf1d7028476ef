/* Numbers on a command line. Each gives -EINVAL, naming `option`, for text that is not one. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* 500ms, 1.5s, 2m: more than 0, with one of ns, us, ms, s, m, h, d. A bare number is seconds. */
int parse_duration(const char *option, const char *text, uint64_t *ns, struct error *err);

/* A whole number from `least` to `most`. */
int parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
		uint64_t *count, struct error *err);

/* The same, in bytes or with K, M or G (also KiB, KB and so on) for powers of 1024. */
int parse_size(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *bytes,
	       struct error *err);

int parse_pid(const char *option, const char *text, pid_t *pid, struct error *err);
