/* Where each version of CPython keeps things, in a release build for a 64-bit machine. */
#pragma once

#include "bpf/python.h"

#define OLDEST_PYTHON 10
#define NEWEST_PYTHON 14

/* From 3.13, where _PyRuntime publishes the offsets that a patch release may change. */
enum python_published {
	PUBLISHED_RUNTIME_INTERPRETERS = 40,
	PUBLISHED_INTERPRETER_SIZE = 48,
	PUBLISHED_INTERPRETER_NEXT = 64,
	PUBLISHED_INTERPRETER_THREADS = 72,
};

#define FIRST_CODE_NUMBER(minor) ((minor) < 14 ? 1U : 2U)

struct python_version {
	struct python_layout layout;
	uint16_t published_thread_id; /* or 0 if it publishes nothing */
	bool is_free_threaded;
};

/* Python 3.minor, or NULL. */
const struct python_version *python_version(unsigned int minor, bool is_free_threaded);
