/* The text of one PROBE, taken apart. */
#pragma once

#include "target/arguments.h"
#include "target/statement.h"

struct probe_spec {
	const char *text;
	enum site_kind kind;
	const char *file;     /* a path, a short name or a glob; NULL for any of the target's */
	const char *provider; /* USDT: a glob */
	const char *name;     /* a glob; NULL for an address or a statement */

	/* usdt:A:B, where A is a provider if no file has that name. */
	bool file_may_be_provider;

	/* Function probes. */
	bool name_is_quoted;
	uint64_t address, offset;
	struct statement statement; /* in place of a name, if it has a source */

	struct argument_list arguments;
};

/* Returns -EINVAL for text that is no probe. The strings are put in the arena. */
int probe_spec_parse(const char *text, struct probe_spec *spec, struct arena *arena,
		     struct error *err);

bool is_glob(const char *text);

/* Whether a glob matches a USDT provider or name, where "-" and "__" are the same. */
bool probe_name_matches(const char *pattern, const char *name);
