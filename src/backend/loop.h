/* What both backends share: the COMMAND, signals, timers, and waiting for the target's end. */
#pragma once

#include <stdint.h>

/* From a callback: end the run, without an error. */
#define LOOP_STOP 1

struct loop_options {
	uint64_t duration_ns; /* -d, or 0 */
	uint64_t interval_ns; /* -i, or 0 */
};
