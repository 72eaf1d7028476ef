#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND_NS 1000000ULL
#define SECOND_NS 1000000000ULL

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec clock_span(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / SECOND_NS),
				  .tv_nsec = (long)(ns % SECOND_NS) };
}

/* A signal ends it early. */
static inline void clock_sleep(uint64_t ns)
{
	struct timespec span = clock_span(ns);

	nanosleep(&span, NULL);
}
