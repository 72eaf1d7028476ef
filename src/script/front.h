/*
 * The front end's own state; nothing outside src/script/ includes this.
 *
 *	text -> lexer.c -> preprocess.c -> parse_*.c -> syntax.h -> check_*.c, builtin_*.c -> ast.h
 *
 * C definitions are laid out as they are parsed, so the syntax holds finished types.
 */
#pragma once

#include "base/table.h"
#include "script/script.h"
#include "script/syntax.h"

#define MAX_SOURCE_BYTES (16 << 20)
#define MAX_NESTING 1024
#define MAX_OPERATIONS 1000000

/* The names that C text defines, for one data model. */
struct c_scope {
	struct table tags, typedefs, constants, defines;
	const struct arch *arch; /* that it is laid out for */
	bool has_predefined;
};

/* The parsed text. It is parsed again for each other machine, whose structs differ in layout. */
struct unit {
	struct c_scope scope;
	VEC(struct syntax_node *) clauses;
	struct table macros;	  /* name to the newest struct macro of that name */
	struct table definitions; /* script_define(): name to syntax */
};

struct clause {
	VEC(struct clause_probe *) timed;
	struct sites unchecked;
	bool wants_sites;
	bool has_prefixed_probe; /* usdt: or uprobe:, rather than attach's spelling */
	bool was_checked;
};

struct text {
	const struct source *source;
	const char *defined_name; /* or NULL for a whole script */
};

struct script_front {
	struct script_options options;
	struct script_config config;
	struct table setting_texts; /* by name, of those that were set and have no field */
	struct arena arena;
	struct table types; /* derived types by structure, so that alike ones are one object */

	VEC(struct text) texts;
	VEC(struct unit *) units; /* the first is for this machine */
	struct unit *library;	  /* assets/library.bt, once it is needed */
	VEC(struct clause) clauses;
	VEC(struct script_probe) probes;
	VEC(struct syntax_node *) getopts;
	VEC(struct syntax_node *) map_declarations;
	struct table mentioned; /* every identifier in an expression */
	VEC(const struct type *) mentioned_structs;

	struct table maps;	     /* name to struct map_state */
	struct table site_scopes;    /* c_definitions pointer to struct c_scope */
	struct table name_tables;    /* see number_names.c */
	uint64_t addresses_given;    /* by & */
	struct table string_indexes; /* into the script's strings */
	VEC(struct arena) checked_arenas;
	uint32_t passes, timed_probe_count;

	struct table warnings; /* by place */
	size_t warnings_taken;
};

static inline void *table_get_name(const struct table *table, const char *name)
{
	return table_get(table, name, strlen(name));
}

static inline void table_set_name(struct table *table, const char *name, const void *value)
{
	table_intern(table, name, strlen(name))->value = (void *)value;
}

static inline uint32_t c_word_size(const struct c_scope *scope)
{
	return scope->arch->word_size == 4 ? 4 : 8;
}

/* script.c */
int front_unit(struct script_front *front, const struct arch *arch, struct unit **unit,
	       struct error *err);

struct unit *front_library(struct script_front *front);

/* source.c */
const struct source *source_new(struct arena *arena, const char *name, const char *text,
				size_t length);
int span_verror(struct span span, struct error *err, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));
void front_warn(struct script_front *front, struct span span, const char *message);

/* Finds the known name that is nearest to a misspelled one. */
struct suggestion {
	const char *wanted, *best;
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
void suggestion_offer_keys(struct suggestion *suggestion, const struct table *table);
/* "; did you mean X?" or "". */
const char *suggestion_text(const struct suggestion *suggestion, struct arena *arena);

/* config.c */
void config_set_defaults(struct script_config *config);
int config_set(struct script_front *front, const char *name, const char *value, struct span span,
	       struct error *err);
int config_read_environment(struct script_front *front, struct error *err);
/* Whether unstable_FEATURE is `error`. */
bool config_forbids(struct script_front *front, const char *feature);
#define STACK_STYLE_NAMES "bpftrace, perf, raw or build_id"
bool config_stack_style(const char *name, enum stack_style *style);

/* parameters.c */
/* $number, from 1; NULL if it was not given. */
const char *parameter_positional(const struct script_options *options, uint64_t number);
size_t parameter_positional_count(const struct script_options *options);
/* False if --name was not given. The value is NULL if it has no `=`. */
bool parameter_named(const struct script_options *options, const char *name, const char **value);
/* An integer literal, with an optional minus sign. */
bool parameter_integer(const char *text, uint64_t *number);
bool parameter_boolean(const char *text, bool *value);
int parameters_check_names(struct script_front *front, struct error *err);

/* check.c: the value of an integer constant expression in C text. */
int check_c_constant(struct script_front *front, struct c_scope *scope,
		     const struct syntax_node *syntax, int64_t *value, struct error *err);
