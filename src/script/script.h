/* Script text to the checked program: new, parse, bind each clause's sites, check. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "script/ast.h"

struct script_options {
	const char *const *parameters; /* $1, $2, and --name=value for getopt() */
	size_t parameter_count;
	bool allows_unsafe;
	/* Tests and benchmarks run with BEGIN and END, and no other probe. */
	enum script_mode {
		SCRIPT_TRACES,
		SCRIPT_TESTS,
		SCRIPT_BENCHMARKS
	} mode;
	/*
	 * The text is sdtrace's own, made from attach's flags. bpftrace's environment is ignored, a
	 * clause may have no probes, hist() takes k up to 7, and these are known:
	 * __emit(TAG, fields...), __read_failed(), __stack(FRAMES, MODE), __label.
	 */
	bool is_internal;
	uint32_t string_capacity; /* of str() and `str` arguments; 0: the language's default */
	pid_t command_pid;	  /* cpid */
	const char *const *include_folders; /* -I */
	size_t include_folder_count;
};

/* Copies the options, and borrows what they point to. */
struct script *script_new(const struct script_options *options);
void script_free(struct script *script);

/* Adds the clauses and definitions of a text, which it copies. */
int script_parse(struct script *script, const char *origin, const char *text, size_t length,
		 struct error *err);

/* Makes `name` stand for an expression that has its own origin in error messages. */
int script_define(struct script *script, const char *name, const char *origin, const char *text,
		  struct error *err);

/* The defaults, then the config block, then BPFTRACE_* variables. Set by script_parse(). */
struct script_config {
	enum missing_probes {
		MISSING_PROBES_ERROR,
		MISSING_PROBES_WARN,
		MISSING_PROBES_IGNORE,
	} missing_probes;
	enum stack_style stack_style;
	bool print_maps_on_exit;
	bool cpp_demangle;
	bool show_debug_info;
	uint64_t max_strlen;
	uint64_t max_map_keys; /* 0 unless set; already in each map's max_entries */
	uint64_t max_cat_bytes;
	uint64_t max_probes;	/* 0 unless set */
	uint64_t perf_rb_pages; /* 0 unless set */
	const char *str_trunc_trailer;
};

const struct script_config *script_config(const struct script *script);

/* Whether the text uses `args`, so that sites need their C types. */
bool script_uses_args(const struct script *script);

/* For target_options.mentions. */
bool script_mentions(const void *script, const char *name);

/* Whether it uses reg() or sargN, which need target_options.exact_site. */
bool script_uses_registers(const struct script *script);

/* cpid, when the command starts after parsing. Call it before script_check(). */
void script_set_command_pid(struct script *script, pid_t pid);

/*
 * A probe as written, other than BEGIN, END and interval: text for target_resolve(). Positional
 * parameters are substituted, and u:, ur: and U: are spelled out.
 */
struct script_probe {
	uint32_t clause;
	const char *text;
	struct span span;
};

size_t script_clause_count(const struct script *script);
const struct script_probe *script_probes(const struct script *script, size_t *count);

/*
 * Borrows the site. In the clause, argN is its raw operand, and an argument's own name (also
 * as args.NAME) is the value in its format: a string, buffer, symbol or number. In internal
 * text argN is formatted too, and __argN is raw.
 */
void script_bind(struct script *script, uint32_t clause, struct site *site);
/* Takes back what was bound since the last script_check(). */
void script_unbind(struct script *script);

/* Makes handlers for all that was bound since the last call. The first call fixes map types. */
int script_check(struct script *script, struct error *err);

/* The next warning not yet taken, with its place and underlined source; or NULL. */
const char *script_next_warning(struct script *script);

/* For --help: a line for each getopt() that the text has. Needs only script_parse(). */
void script_describe_options(const struct script *script, struct buffer *out);

/* The line and column, from 1, where a span starts. */
void span_position(struct span span, uint32_t *line, uint32_t *column);

/* "file:line:column", and with `underlined` the source line and a mark under the span. */
void span_describe(struct span span, bool underlined, struct buffer *out);
int span_error(struct span span, struct error *err, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
