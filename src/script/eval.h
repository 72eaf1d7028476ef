/* Evaluates checked expressions in user space: to fold constants, and on recorded events. */
#pragma once

#include "base/error.h"
#include "script/ast.h"

struct eval_value {
	uint64_t bits;	   /* a scalar, extended by its sign; a float's IEEE bits */
	const void *bytes; /* a blob or array; borrowed */
	size_t length;
};

/* Where an event's values come from. Each callback returns false for a value that it lacks. */
struct eval_inputs {
	/* The number in argument `index`; EVAL_RETVAL stands for the return value. */
	bool (*number)(void *context, size_t index, uint64_t *bits);
	/* The string or bytes that the argument pointed to. */
	bool (*text)(void *context, size_t index, struct eval_value *value);
	/* BUILTIN_PID, BUILTIN_TID, BUILTIN_COMM, BUILTIN_CPU and the clocks. */
	bool (*builtin)(void *context, enum builtin builtin, struct eval_value *value);
	void *context;
	const struct site *site; /* that was hit */
	struct arena *arena;	 /* for strings made on the way */
	bool read_failed;	 /* set when a callback returns false; __read_failed() clears it */
};

#define EVAL_RETVAL MAX_ARGUMENTS

/* Whether the node's value follows from its children's alone. */
bool eval_is_pure(const struct node *node);

/* Refuses, at its place, what eval() cannot do: maps, variables, target memory and the like. */
int eval_check(const struct node *node, struct error *err);

/* The node must have passed eval_check(). As in the kernel, a missing value is 0 or empty. */
struct eval_value eval(const struct node *node, struct eval_inputs *inputs);
