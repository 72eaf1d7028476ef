/* Finding libraries and programs by name, inside one root. */
#pragma once

#include "base/buffer.h"
#include "target/image_set.h"

struct libraries {
	struct image_set *set;
	struct arena *arena;
	int root_fd;		 /* borrowed; -1 for ours */
	const struct arch *arch; /* libraries of any other are passed over, as a loader does */

	bool has_cache;
	struct buffer cache; /* /etc/ld.so.cache */
};

void libraries_free(struct libraries *libraries);

/* Whether `name`, such as libc or libpython*, is short for the file at `path`. */
bool short_name_matches(const char *name, const char *path);

/*
 * Each appends what it finds and returns whether it found any. With `is_short`, the name is a short
 * name; without, the file's own. `folders` is a colon-separated list or NULL, and the first folder
 * with a match ends the search.
 */
bool libraries_at(struct libraries *libraries, const char *path, struct images *found);
bool libraries_in_folders(struct libraries *libraries, const char *folders, const char *name,
			  bool is_short, struct images *found);
bool libraries_of_system(struct libraries *libraries, const char *name, bool is_short,
			 struct images *found);

/* A file's RPATH or RUNPATH with $ORIGIN, $LIB and $PLATFORM filled in. NULL gives NULL. */
const char *libraries_expand(struct libraries *libraries, const char *folders, const char *origin);

/* The path of an executable file in `folders` (NULL: the default PATH), or NULL. */
const char *libraries_find_program(struct libraries *libraries, const char *folders,
				   const char *name);
