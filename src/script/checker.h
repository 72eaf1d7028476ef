/*
 * The checker turns syntax into the core tree. A function that returns a node returns NULL after
 * a failure, and takes NULL for an operand, so failures flow up without tests at each step.
 * check.c tells how types settle.
 */
#pragma once

#include "script/types.h"

/* The type of a variable, or of a map's keys or values, as it widens from pass to pass. */
struct slot {
	const struct type *type; /* NULL until something is stored */
	bool is_fixed;
	bool was_guessed; /* it was fixed before the sites that fill it were found */
	uint32_t used_in_pass;
};

struct local {
	struct slot slot;
	struct variable *variable;
	uint32_t made_in_pass;
};

struct map_state {
	struct map map;
	struct slot key, value;
	bool has_kind, has_shape, is_keyed;
	bool is_assigned;	 /* or declared */
	bool is_needed;		 /* a handler's code depends on its types */
	bool is_named;		 /* a handler prints or resets it */
	bool is_listed;		 /* in the script */
	bool is_published;	 /* listed, and its types are fixed */
	uint32_t missed_in_pass; /* it was used before any assignment was seen */
	uint32_t declared_in_pass;
	uint64_t address; /* 0 unless & takes it */
};

/* A macro call being expanded. Names in its body mean nothing outside it, nor the other way. */
struct macro_frame {
	const struct macro *macro;
	const struct syntax_node *call;
	const struct macro_frame *caller;
	uint64_t identity; /* of the chain of calls; the same in every pass */
	uint32_t depth;
};

/* A handler in the making. One that has neither a timed probe nor sites only types the maps. */
struct job {
	struct handler handler;
	struct unit *unit;
	struct table locals;	 /* by declaration */
	struct table hoisted;	 /* by name: variables that are used after their block */
	struct table site_texts; /* the type of each kind of site text */
	const struct variable *bench_start, *bench_round;
	bool takes_addresses; /* of variables or maps */
};

struct checker {
	struct script *script; /* NULL for a constant in C text */
	struct script_front *front;
	struct c_scope *scope;
	struct error *err;
	struct arena *lasting; /* for the whole check */

	/* The pass. */
	struct arena *arena;
	uint32_t pass;
	size_t pass_work, total_work;
	VEC(struct action *) actions;
	bool failed;	 /* err has the first error of the pass */
	bool is_aborted; /* past a limit: no other pass would do better */
	bool has_changed, has_postponed, guesses;

	/* The handler. */
	struct job *job;
	const struct site *site; /* any of its sites, or NULL */
	struct table bindings;
	VEC(struct binding *) live_bindings;
	VEC(struct local *) locals;
	struct table formatted; /* a string argument's node to its pointer's */
	struct buffer key;
	bool is_blind; /* it uses the names of arguments that it has no site for */

	/* The place. */
	struct span span;
	const struct macro_frame *frame;
	uint32_t depth, loop_depth;
	bool is_dead; /* the code is checked, but will not run */
};

struct builtin_call {
	const struct builtin_entry *entry;
	const struct syntax_node *syntax;
	struct syntax_node *const *arguments;
	size_t count;
};

enum builtin_flag {
	IS_BARE = 1, /* may be written without parentheses */
	IS_UNSAFE = 2,
	IS_INTERNAL = 4,
	NEEDS_PROCESS = 8, /* not in BEGIN, END or interval */
	IS_UNSTABLE = 16,  /* the setting unstable_NAME can forbid it */
};

struct builtin_entry {
	const char *name;
	struct node *(*check)(struct checker *checker, const struct builtin_call *call);
	uint8_t least, most; /* arguments */
	uint8_t flags;
	int code; /* for a function that serves several entries */
};

static inline bool node_is_constant(const struct node *node)
{
	return node->kind == NODE_CONSTANT || node->kind == NODE_BYTES;
}

static inline bool checker_is_timed(const struct checker *checker)
{
	return checker->job->handler.timed;
}

static inline bool checker_is_trial(const struct checker *checker)
{
	return checker_is_timed(checker) && checker->job->handler.timed->kind == PROBE_TRIAL;
}

static inline bool checker_is_internal(const struct checker *checker)
{
	return checker->front->options.is_internal;
}

/* The model of an if, a loop, && or ||; taken before what it guards is checked. */
static inline struct node choice_of(const struct checker *checker, enum node_kind kind)
{
	return (struct node){ .kind = kind,
			      .type = &type_void,
			      .number = checker->job->handler.variables.count };
}

/* Whether the code at hand will be generated. */
static inline bool checker_is_real(const struct checker *checker)
{
	return !checker->is_dead && (checker->site || checker_is_timed(checker));
}

/* nodes.c. These return NULL. */
void *check_fail(struct checker *checker, struct span span, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void *check_abort(struct checker *checker, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* "expected WHAT, but this is TYPE". */
void *check_fail_type(struct checker *checker, const struct node *node, const char *what);
/* Gives up on the statement until a later pass. */
void *check_postpone(struct checker *checker);

/* False, after aborting, once the script has expanded too far. */
bool check_spend(struct checker *checker, size_t work);
const char *check_describe(struct checker *checker, const struct type *type);

/* A copy of the model with the children, folded if they are constant. */
struct node *node_new(struct checker *checker, struct node model, struct node *const *children,
		      size_t count);

#define CHILDREN(...)                     \
	(struct node *[]){ __VA_ARGS__ }, \
		sizeof((struct node *[]){ __VA_ARGS__ }) / sizeof(struct node *)

struct node *node_of(struct checker *checker, enum node_kind kind, const struct type *type,
		     struct node *const *children, size_t count);
struct node *node_call(struct checker *checker, enum builtin builtin, const struct type *type,
		       struct node *const *children, size_t count);
struct node *node_constant(struct checker *checker, const struct type *type, uint64_t bits);
/* With the type that a literal of that value has. */
struct node *node_literal(struct checker *checker, uint64_t bits, bool is_signed);
struct node *node_string(struct checker *checker, const char *text);
struct node *node_nothing(struct checker *checker);
/* Takes operands of one type. */
struct node *node_binary(struct checker *checker, enum operation operation, struct node *left,
			 struct node *right);
struct node *node_not(struct checker *checker, struct node *value);
/* Has the value of the last. */
struct node *node_sequence(struct checker *checker, struct node *const *nodes, size_t count);
struct node *node_member(struct checker *checker, struct node *value, const struct member *member);
/* The caller has made sure that the conversion exists. */
struct node *node_convert(struct checker *checker, struct node *value, const struct type *type);
struct variable *variable_new(struct checker *checker, const struct type *type);
struct node *node_variable(struct checker *checker, const struct variable *variable);
struct node *node_assign(struct checker *checker, const struct variable *variable,
			 struct node *value);
struct node *node_clear(struct checker *checker, const struct variable *variable);
/* Returns the statement that evaluates *value once, and makes *value read the result. */
struct node *node_hold(struct checker *checker, struct node **value);

/* check_expression.c */
/* May be void, or memory that is not read yet. `is_used` is false for a statement. */
struct node *check_syntax(struct checker *checker, const struct syntax_node *syntax, bool is_used);
/* A struct or array in memory stays unread, and a char array stays an array. */
struct node *check_place(struct checker *checker, const struct syntax_node *syntax);
struct node *check_value(struct checker *checker, const struct syntax_node *syntax);
struct node *check_condition(struct checker *checker, const struct syntax_node *syntax);
struct node *check_integer(struct checker *checker, const struct syntax_node *syntax);
/* A positional parameter is taken as text here. */
struct node *check_string(struct checker *checker, const struct syntax_node *syntax);
bool check_constant_between(struct checker *checker, const struct syntax_node *syntax,
			    int64_t least, int64_t most, int64_t *value);
const char *check_constant_text(struct checker *checker, const struct syntax_node *syntax);
/* For its type only. */
struct node *check_unevaluated(struct checker *checker, const struct syntax_node *syntax);
struct node *as_value(struct checker *checker, struct node *place);
/* Takes a bool, an enum or a pointer too. */
struct node *as_integer(struct checker *checker, struct node *node);
/* An int64 or a uint64, with the same value. */
struct node *as_wide_integer(struct checker *checker, struct node *node);
/* Labels the members where `names` has a name. */
struct node *make_tuple(struct checker *checker, struct node **members, const char *const *names,
			size_t count);

/* check_operator.c */
struct node *check_unary(struct checker *checker, const struct syntax_node *syntax);
struct node *check_binary(struct checker *checker, const struct syntax_node *syntax);
struct node *apply_operator(struct checker *checker, enum operation operation, struct node *left,
			    struct node *right);

/* check_type.c */
const struct type *check_type(struct checker *checker, const struct syntax_node *syntax);
struct node *check_cast(struct checker *checker, const struct syntax_node *syntax);
struct node *check_sizeof(struct checker *checker, const struct syntax_node *syntax);
struct node *check_offsetof(struct checker *checker, const struct syntax_node *syntax);
struct node *check_container(struct checker *checker, const struct builtin_call *call);
/* The site's definition if it has one; NULL, after a failure, if there is none. */
const struct type *require_complete(struct checker *checker, const struct type *type);
const struct member *find_member(struct checker *checker, const struct type *type,
				 const char *name);

/* check_address.c */
struct node *check_address(struct checker *checker, const struct syntax_node *syntax);
/* Of a NODE_VARIABLE. */
struct node *address_of_held(struct checker *checker, struct node *held);
/* Whether it points to a map, or to a variable that has no C layout; and what is there. */
bool points_to_own(const struct type *pointer);
struct node *read_own(struct checker *checker, struct node *pointer);

/* number_names.c: strerror() and syscall_name() as strings; any other node as it is. */
struct node *name_as_string(struct checker *checker, struct node *value);

/* check_memory.c */
struct node *check_pointee(struct checker *checker, const struct syntax_node *syntax);
struct node *check_member(struct checker *checker, const struct syntax_node *syntax);
struct node *check_index(struct checker *checker, const struct syntax_node *syntax);
/* A uint64, from an integer, a pointer or an array in memory. */
struct node *as_address(struct checker *checker, struct node *place);
const struct type *pointer_to(struct checker *checker, const struct type *type);
struct node *read_memory(struct checker *checker, struct node *address, const struct type *type);
/* A wide integer that is not known to be negative. */
struct node *check_length(struct checker *checker, struct node *length);
/* BUILTIN_STRING or BUILTIN_BYTES. `length` is read only if `has_length`. */
struct node *read_blob(struct checker *checker, enum builtin builtin, enum type_kind kind,
		       struct node *address, bool has_length, struct node *length);
/* A pointer moved by a number of its elements. */
struct node *advance_pointer(struct checker *checker, struct node *pointer,
			     enum operation operation, struct node *count);
uint32_t pointee_size(struct checker *checker, const struct type *pointer);

/* builtin_static.c */
struct node *check_typeinfo(struct checker *checker, const struct syntax_node *syntax);

/* check_argument.c */
/* False if the name is no argument's; else *node is its value, or NULL after a failure. */
bool check_argument_name(struct checker *checker, const char *name, struct node **node);
/* Stands in for a named argument of a site that is yet to be found. */
struct node *guess_argument(struct checker *checker, const char *name);
struct node *check_args_member(struct checker *checker, const char *name);
void offer_argument_names(struct checker *checker, struct suggestion *suggestion);
/* The pointer that a string argument was read from; any other node as it is. */
struct node *without_format(struct checker *checker, struct node *node);
/* The site's definition of a struct that the script only names; else the type itself. */
const struct type *complete_from_site(struct checker *checker, const struct type *type);
/* Sites with the same key can share a handler. */
void site_key(const struct script_front *front, const struct site *site, struct buffer *key);

/* check_variable.c */
/* The slot's type; NULL if that has to wait for a later pass. */
const struct type *slot_read(struct checker *checker, struct slot *slot);
void slot_widen(struct checker *checker, struct slot *slot, const struct type *type);
/* Widens the slot to hold the value, and converts the value. `what` names the slot in errors. */
struct node *slot_store(struct checker *checker, struct slot *slot, struct node *value,
			const char *what);
void variables_begin(struct checker *checker);
/* Returns the statement that must run first. */
struct node *variables_end(struct checker *checker);
size_t scope_enter(struct checker *checker);
void scope_leave(struct checker *checker, size_t mark);
struct local *local_find(struct checker *checker, const struct syntax_node *name);
struct local *local_declare(struct checker *checker, const struct syntax_node *name);
void local_bind(struct checker *checker, const char *name, struct local *local);
struct node *local_assign(struct checker *checker, struct local *local, const char *name,
			  struct node *value);
struct node *check_variable(struct checker *checker, const struct syntax_node *syntax);
struct node *check_let(struct checker *checker, const struct syntax_node *syntax);
struct node *check_variable_assignment(struct checker *checker, const struct syntax_node *syntax);
/* op=, ++ and --. */
struct node *check_variable_update(struct checker *checker, const struct syntax_node *syntax,
				   bool is_used);
/* The right side of one of those. */
struct node *check_update_operand(struct checker *checker, const struct syntax_node *syntax);

/* check_statement.c */
struct node *check_block(struct checker *checker, const struct syntax_node *syntax, bool is_used);
struct node *check_if(struct checker *checker, const struct syntax_node *syntax, bool is_used);
struct node *check_while(struct checker *checker, const struct syntax_node *syntax);
struct node *check_unroll(struct checker *checker, const struct syntax_node *syntax);
struct node *check_for_range(struct checker *checker, const struct syntax_node *syntax);
struct node *check_for_map(struct checker *checker, const struct syntax_node *syntax);
struct node *check_jump(struct checker *checker, const struct syntax_node *syntax);

/* check_trial.c */
struct node *check_trial(struct checker *checker, const struct syntax_node *body);
/* What return and exit() do there. */
struct node *end_trial(struct checker *checker, struct node *status);

/* check_name.c */
struct node *check_name(struct checker *checker, const struct syntax_node *syntax, bool is_used);
/* Expands the macro of assets/library.bt that the call names, on one value for each argument. */
struct node *call_library(struct checker *checker, const struct syntax_node *call,
			  struct node *const *values);
/* What the caller wrote for a macro's parameter, or NULL. */
const struct syntax_node *macro_argument(const struct macro_frame *frame, const char *name);

/* The same, through each macro that only passed it on. *frame becomes the one it was written in. */
const struct syntax_node *macro_resolve(const struct macro_frame **frame,
					const struct syntax_node *syntax);

/* check_map.c */
/* A map that something assigns to. */
struct map_state *map_use(struct checker *checker, const struct syntax_node *syntax);
/* The same, once a pass has shown whether it has keys. */
struct map_state *map_use_shaped(struct checker *checker, const struct syntax_node *syntax);
/* The same, for a map that must be named without a key. */
struct map_state *map_use_whole(struct checker *checker, const struct syntax_node *syntax);
/* The same, for an action that user space carries out. */
struct map_state *map_name_whole(struct checker *checker, const struct syntax_node *syntax);
struct node *map_key(struct checker *checker, struct map_state *state,
		     const struct syntax_node *key);
bool map_agree_on_keys(struct checker *checker, struct map_state *state, bool is_keyed);
/* A node on the map. `first` and `key` are left out if the node kind, or the map, has none. */
struct node *map_node(struct checker *checker, struct node model, struct map_state *state,
		      struct node *first, struct node *key);
struct node *map_read(struct checker *checker, struct map_state *state, struct node *key);
/* A copy of an entry whose aggregation is no single value. */
struct node *map_copy_entry(struct checker *checker, struct map_state *state, struct node *key);
/* The (key, value) tuple of a for loop. */
const struct type *map_entry_type(struct checker *checker, struct map_state *state);
struct node *check_map_read(struct checker *checker, const struct syntax_node *syntax);
struct node *check_map_assignment(struct checker *checker, const struct syntax_node *syntax);
struct node *check_map_update(struct checker *checker, const struct syntax_node *syntax);
void check_map_declaration(struct checker *checker, const struct syntax_node *syntax);
/* Freezes the maps that have settled, and adds them to the script. */
void maps_publish(struct checker *checker);
