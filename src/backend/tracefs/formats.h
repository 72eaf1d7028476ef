/* The run's events in tracefs: many sites to one, and where each field is in its records. */
#pragma once

#include "backend/definitions.h"
#include "backend/tracefs/fetches.h"

#define MAX_FIELDS_OF_A_CLASS (2 * (MAX_ARGUMENTS + 1) + 1)

struct record_format {
	const struct site_fetch *first; /* stands for all its sites */
	int id;				/* in tracefs */
	size_t site_count;		/* records name their site only if there are several */
	uint8_t counts[FIELD_CLASS_COUNT];

	/* Offsets in a record. `end` is 0 if comm is the only string. */
	uint16_t fields[FIELD_CLASS_COUNT][MAX_FIELDS_OF_A_CLASS];
	uint16_t pc, site, comm, end;
	uint32_t fixed_size;
};

/* Zeroed is empty. */
struct formats {
	struct definitions definitions;
	VEC(struct site_fetch) sites; /* by the number in their records */
	VEC(struct record_format) all;
	struct arena arena;
};

/* Defines the events, disabled. Borrows the sites. Release the formats either way. */
int formats_define(struct formats *formats, const struct sites *sites, struct error *err);
/* No perf event may be open on them any more. */
void formats_release(struct formats *formats);

/* A record as the kernel wrote it. */
struct raw_record {
	const uint8_t *bytes;
	uint32_t size;
	const struct record_format *format;
	const struct site_fetch *fetch;
};

/* Fills in the format and the site from the bytes. False if they are none of ours. */
bool formats_identify(const struct formats *formats, struct raw_record *record);
