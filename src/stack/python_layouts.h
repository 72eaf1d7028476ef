/* Where each version of CPython keeps things, in the usual build for a 64-bit machine. */
#pragma once

#include "bpf/python.h"

#define OLDEST_PYTHON 10
#define NEWEST_PYTHON 14

struct python_version {
	struct python_layout layout;
	/* From 3.13, where _PyRuntime publishes the offsets that a patch release may change. */
	struct python_published {
		uint16_t runtime_interpreters, interpreter_next, interpreter_threads, thread_id;
	} published;
};

/* Python 3.minor, or NULL. */
const struct python_version *python_version(unsigned int minor);
