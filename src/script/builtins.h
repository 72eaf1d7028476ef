/* The functions behind the table in builtins.c. */
#pragma once

#include "script/checker.h"

const struct builtin_entry *builtin_find(const struct checker *checker, const char *name);
void builtin_offer_names(struct suggestion *suggestion);
/* Checks the number of arguments and the entry's flags. */
bool builtin_is_allowed(struct checker *checker, const struct builtin_call *call);
/* Which of the bare words an argument is; -1 after a failure. The words end with NULL. */
int builtin_choose(struct checker *checker, const struct syntax_node *syntax,
		   const char *const *words);

typedef struct node *builtin_checker(struct checker *checker, const struct builtin_call *call);

/* builtin_context.c: the process, the clock and the place that was hit. */
builtin_checker builtin_number32, builtin_number64, builtin_process_id, builtin_nsecs, builtin_comm,
	builtin_username, builtin_cpid, builtin_has_cpid, builtin_usermode, builtin_probe,
	builtin_func, builtin_label, builtin_probetype, builtin_reg, builtin_uaddr, builtin_usym,
	builtin_ustack, builtin_internal_stack, builtin_read_failed, builtin_signal,
	builtin_cgroupid;
struct node *read_stack_argument(struct checker *checker, uint64_t index);
/* usym() of an address in the process that was hit. */
struct node *symbol_at(struct checker *checker, struct node *address);

/* number_names.c */
builtin_checker builtin_signal_name;

/* config.c */
builtin_checker builtin_config;

/* check_argument.c */
builtin_checker builtin_args, builtin_retval;

/* builtin_data.c: strings, buffers and other values. */
struct node *as_inet(struct checker *checker, struct node *address);
builtin_checker builtin_write_user, builtin_is_err, builtin_str, builtin_buf, builtin_strlen,
	builtin_strcap, builtin_strncmp, builtin_strstr, builtin_strcontains, builtin_strcat,
	builtin_globmatch, builtin_memcmp, builtin_strerror, builtin_syscall_name,
	builtin_cgroup_path, builtin_strftime, builtin_ntop, builtin_pton, builtin_macaddr,
	builtin_bswap, builtin_uptr, builtin_integer;

/* builtin_static.c: what is known when compiling. */
builtin_checker builtin_arch, builtin_boolean, builtin_null, builtin_getopt, builtin_is_kind,
	builtin_is_unsigned, builtin_is_literal, builtin_assert_str, builtin_static_assert,
	builtin_fail, builtin_default_str_length;

/* builtin_output.c: actions. */
struct node *node_action(struct checker *checker, struct action model, struct node *const *fields,
			 size_t count);
builtin_checker builtin_formatted, builtin_print, builtin_reset, builtin_time, builtin_join,
	builtin_exit, builtin_assert, builtin_emit;
/* Parses the first argument as a format, and checks the others against it into `fields`. */
const struct format *check_format(struct checker *checker, const struct builtin_call *call,
				  struct node **fields);

/* builtin_map.c */
builtin_checker builtin_aggregate, builtin_delete, builtin_has_key, builtin_find_key, builtin_len;
/* The sample of an aggregation's call. Fills in the kind and the buckets of `shape`. */
struct node *check_sample(struct checker *checker, const struct builtin_call *call,
			  struct map *shape);
