/* DTrace provider files, which declare the arguments of probes in C. */
#pragma once

#include "base/table.h"
#include "target/arguments.h"

enum parameter_class {
	PARAMETER_UNKNOWN, /* a type that the file does not define */
	PARAMETER_INTEGER,
	PARAMETER_POINTER,
	PARAMETER_FLOAT,
};

struct parameter {
	enum parameter_class class;
	uint8_t size; /* 0: a machine word */
};

struct signature {
	struct argument_list list;
	struct parameter parameters[MAX_ARGUMENTS];
	struct signature *next; /* another declaration of the same probe */
};

/*
 * Adds each probe to `signatures` under "provider:name". `path` is for messages, and `text` ends
 * with a NUL. Returns -EBADMSG, with the line, for text that is no provider file.
 */
int provider_file_parse(const char *path, const char *text, struct table *signatures,
			struct arena *arena, struct error *err);
