/* What the files that turn probe text into sites share. */
#pragma once

#include "target/files.h"
#include "target/function_hazards.h"
#include "target/probe_spec.h"
#include "target/signatures.h"

struct target {
	const struct target_options *options;
	struct arena arena; /* holds the sites */
	struct files *files;
	struct signatures signatures;
	struct table codes;   /* an image's address to its struct file_code */
	struct table relayed; /* the set of functions that have a relay number, in its order */
	struct hazards hazards;
};

/* The search for the sites of one probe. */
struct search {
	struct target *target;
	struct probe_spec spec;
	struct argument_spec retval; /* taken from the end of a function's list */
	struct images images;	     /* the files to look in */
	struct sites sites;	     /* found so far, with their default arguments */

	/* Matches that cannot be traced. The first one's reason is told. */
	size_t refused_count;
	struct error refusal;
};

void search_refuse(struct search *search, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* One for each kind of probe. */
struct resolver {
	/* Appends the sites that one file has. No match is no error. */
	int (*find_sites)(struct search *search, struct image *image, struct error *err);
	/* Words why no file had any, and returns -ENOENT. */
	int (*explain_no_match)(struct search *search, struct error *err);
};

int usdt_find_sites(struct search *search, struct image *image, struct error *err);
int usdt_explain_no_match(struct search *search, struct error *err);
int function_find_sites(struct search *search, struct image *image, struct error *err);
int function_explain_no_match(struct search *search, struct error *err);
