/* Stands in for the kernel's part of the tracefs backend: its format files and its records. */
#pragma once

#include "backend/tracefs/decoder.h"

#define FAKE_PAGE 4096
#define FAKE_PAGES 4
#define FAKE_BASE 0x10000 /* of the target's memory */

enum fake_site {
	FAKE_NUMBERS, /* (-8@0(%rdi), 4@%esi) */
	FAKE_STRING,  /* (str at %rdi) */
	FAKE_BUFFER,  /* (buf[%rsi] at %rdi, %rsi) */
	FAKE_HELD,    /* (str at 0(%rdi)), at a return */
	FAKE_SITE_COUNT,
};

enum fake_page {
	FAKE_PRESENT,
	FAKE_UNTOUCHED,
	FAKE_BAD,
};

struct fake_tracefs {
	struct image image;
	struct site sites[FAKE_SITE_COUNT];
	struct argument arguments[FAKE_SITE_COUNT][2];
	struct formats formats;
	struct decoder decoder;

	uint8_t memory[FAKE_PAGES * FAKE_PAGE];
	enum fake_page pages[FAKE_PAGES];
	uint64_t di, si;
	uint32_t tid;
};

struct fake_tracefs *fake_tracefs_new(uint32_t string_limit);
void fake_tracefs_free(struct fake_tracefs *fake);

/* Appends an event's `format` file. */
void fake_tracefs_describe(const struct fake_tracefs *fake, size_t format, struct buffer *out);

/* Appends the perf records of a hit, by carrying out the fetch args. */
void fake_tracefs_hit(struct fake_tracefs *fake, enum fake_site site, struct buffer *out);
