/* The code that frames name by id: files, the vDSO, and what a process has generated. */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "stack/frame.h"
#include "stack/table.h"

struct code {
	uint32_t id; /* the first of perhaps several */
	const char *path;
	bool is_generated;
	struct perf_map *perf_map; /* of generated code, or NULL */

	struct image *image; /* use code_image() */
	bool owns_image, is_open, has_table;
	struct stat status; /* of the file, when it was opened */
	struct unwind_table table;
	struct lines *lines;
};

struct catalog {
	struct code *by_id[FRAME_ID_COUNT];
	VEC(struct code *) codes;
	VEC(struct frame) python_frames; /* what FRAME_ID_PYTHON_LINE words stand for */
	struct rule_set rules;
	uint64_t rule_cache[1 << RULE_CACHE_BITS];
	/* If set, is asked for the image of a code that has none when it is first needed. */
	void (*open)(void *context, struct code *code);
	void *context;
	VEC(struct code *) expected; /* on the first stacks */
	pthread_t preparer;
	bool is_preparing;
	struct arena arena;
};

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);

/* id is a file's, and not yet in use. Copies the path, which may be NULL. */
struct code *catalog_add(struct catalog *catalog, uint32_t id, const char *path);
void code_set_image(struct code *code, struct image *image, bool owns_image);

/* False once the file has been written to: what has not been read by then is lost. */
bool code_is_intact(const struct code *code);

/* NULL if the file was not found, or was overwritten before its first use. */
struct image *code_image(struct catalog *catalog, struct code *code);

/* Builds the table on first use. A table with pages is at position 0 of code->table.words. */
union table_place code_table(struct catalog *catalog, struct code *code);

/*
 * Builds the tables of the expected codes, and the indexes of their names, in a thread. Until
 * catalog_wait(), nothing else may use the catalog.
 */
void catalog_prepare(struct catalog *catalog);
void catalog_wait(struct catalog *catalog);
