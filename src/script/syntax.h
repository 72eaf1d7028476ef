/* The script as it was written. */
#pragma once

#include "script/ast.h"

/* Each has its parts in `children`, in the order given. */
enum syntax_kind {
	SYNTAX_INTEGER,	  /* `number` */
	SYNTAX_FLOAT,	  /* `number`, the bits of a double */
	SYNTAX_STRING,	  /* `name`, of length `number` */
	SYNTAX_NAME,	  /* `name` */
	SYNTAX_VARIABLE,  /* `name`, with its $ */
	SYNTAX_PARAMETER, /* $`number` */
	SYNTAX_PARAMETER_COUNT,
	SYNTAX_MAP,	/* [key]; `name`, with its @ */
	SYNTAX_CALL,	/* arguments; `name` */
	SYNTAX_TUPLE,	/* members, each with a `label` in a record */
	SYNTAX_UNARY,	/* value; `operation` */
	SYNTAX_BINARY,	/* left, right; `operation` */
	SYNTAX_POINTEE, /* *pointer */
	SYNTAX_ADDRESS, /* &value */
	SYNTAX_MEMBER,	/* value; `name`, or `number` if that is NULL */
	SYNTAX_INDEX,	/* value, index */
	SYNTAX_STEP,	/* variable or map; ++ or -- by `operation`; `number` is 1 if it follows */

	/* `type`, or [expression] for typeof; then `number` stars, then the brackets. */
	SYNTAX_TYPE,
	SYNTAX_CAST,	 /* type, value */
	SYNTAX_SIZEOF,	 /* type */
	SYNTAX_TYPEINFO, /* type */
	SYNTAX_OFFSETOF, /* type, names */
	SYNTAX_COMPTIME, /* value */

	SYNTAX_BLOCK,	  /* statements; `number` is 1 if no semicolon follows the last */
	SYNTAX_IF,	  /* condition, then[, else]; also ?: */
	SYNTAX_LET,	  /* variable[, type][, value] */
	SYNTAX_ASSIGN,	  /* variable or map, value */
	SYNTAX_UPDATE,	  /* variable or map, value; `operation`= */
	SYNTAX_WHILE,	  /* condition, block */
	SYNTAX_UNROLL,	  /* count, block */
	SYNTAX_FOR_RANGE, /* variable, start, end, block */
	SYNTAX_FOR_MAP,	  /* variable, map, block */
	SYNTAX_BREAK,
	SYNTAX_CONTINUE,
	SYNTAX_RETURN, /* [value] */
	SYNTAX_CLAUSE, /* block[, predicate] */
};

struct syntax_node {
	enum syntax_kind kind;
	enum operation operation;
	struct span span;
	uint32_t depth;
	bool is_array;	       /* SYNTAX_TYPE */
	uint32_t array_length; /* 0 if the brackets are empty */
	const char *name, *label;
	uint64_t number;
	const struct type *type;
	struct syntax_node **children;
	size_t child_count;
};

struct macro {
	const struct syntax_node
		*signature; /* a call whose arguments are names, variables and maps */
	const struct syntax_node *body;
	const struct macro *overload; /* another of the same name */
};
