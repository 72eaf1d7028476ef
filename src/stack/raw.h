/*
 * Stacks that are unwound later, and perhaps elsewhere. A sample is the bytes of a STACK_MODE_RAW
 * blob: machine, registers, mappings and stack bytes, portable as they are. Its mappings name files
 * by id. sdtrace-stacks(7) has the layout.
 */
#pragma once

#include "base/error.h"
#include "stack/frame.h"

struct raw_file {
	uint32_t id;
	const char *path; /* on the traced machine; "" for generated code */
	/* Or a checksum of the code, where the file has none. Empty if it could not be opened. */
	const uint8_t *build_id;
	size_t build_id_size;
	const void *contents; /* only of the vDSO, which no sysroot has */
	size_t contents_size;
};

/* A line of a perf map. It holds for the samples that come after it. */
struct raw_function {
	uint32_t id; /* of the generated code */
	uint64_t start, size;
	const char *name;
	size_t name_size;
};

struct stacks;

/* Each file once, then NULL. Record all that it gives before each sample. */
const struct raw_file *stacks_next_raw_file(struct stacks *stacks);

/* Likewise for the functions of a sample's generated code, after the files. */
bool stacks_next_raw_function(struct stacks *stacks, const void *sample, size_t size,
			      struct raw_function *function);

struct offline;

/* sysroot is a folder, or NULL for our own root. Needs no privilege. */
int offline_new(const char *sysroot, bool with_lines, struct offline **offline, struct error *err);
void offline_free(struct offline *offline);

/* Copies it. The file is opened when a sample first needs it. */
int offline_add_file(struct offline *offline, const struct raw_file *file, struct error *err);
/* Copies it. False unless its id is that of generated code. */
bool offline_add_function(struct offline *offline, const struct raw_function *function);

/*
 * Any bytes are safe, at any alignment. Fails for a malformed sample, and for one that needs a
 * file whose build id is not the recorded one. A missing file only ends the stack, with a notice.
 */
int offline_unwind(struct offline *offline, const void *sample, size_t size,
		   const struct stack **stack, struct error *err);
