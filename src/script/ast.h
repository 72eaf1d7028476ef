/*
 * The checked program: what the checker makes of the syntax, and all that the code generator sees.
 *
 * It is a small core. The checker has expanded macros and `unroll`, folded constants, resolved
 * names, turned pointer arithmetic into integer arithmetic, spelled `a op= b`, `++` and `--` out
 * with temporaries (except on an integer map entry), and put a NODE_CONVERT wherever the
 * representation of a value changes. Statements are nodes of type void. A node may be shared.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "script/type.h"
#include "target/site.h"

#define MAX_ACTION_FIELDS 64
#define DEFAULT_MAP_ENTRIES 16384

struct source {
	const char *name; /* the file, "stdin", "--filter" */
	const char *text;
	size_t length;
};

struct span {
	const struct source *source;
	uint32_t start, end;
};

/* What &$x and &@m give starts here: in the kernel's half, where every read of a target fails. */
#define OWN_ADDRESSES 0xfff1000000000000ULL
#define OWN_ADDRESS_STEP (2 << 20)

/* A scratch variable, a macro's or a temporary. */
struct variable {
	const struct type *type;
	uint32_t index;	  /* in the handler's variables */
	uint64_t address; /* 0 unless & takes it */
};

enum map_kind {
	MAP_PLAIN,
	MAP_COUNT,
	MAP_SUM,
	MAP_AVG,
	MAP_MIN,
	MAP_MAX,
	MAP_STATS,
	MAP_HIST,
	MAP_LHIST,
	MAP_TSERIES,
};

/* tseries() */
struct series_shape {
	int64_t interval_ns, length;
	enum map_kind kind; /* of each interval; MAP_PLAIN keeps the last sample */
};

struct map {
	const char *name; /* with its @ */
	uint32_t index;
	enum map_kind kind;
	const struct type *key;	  /* NULL if it has none; @m[a, b] has a tuple */
	const struct type *value; /* of a plain map; else the samples' 64-bit integer type */
	uint32_t max_entries;	  /* 0: the default */
	bool evicts;		  /* declared as an LRU map */
	bool is_reset;		  /* clear() or zero() names it outside END */
	bool is_pending;   /* empty, and without types until the sites that fill it are found */
	uint8_t hist_bits; /* hist()'s k, up to 7 */
	int64_t low, high, step; /* lhist() */
	struct series_shape series;
};

/* Each has its operands in `children`, in the order given. */
enum node_kind {
	NODE_CONSTANT, /* a scalar: `number` */
	NODE_BYTES,    /* a blob or array constant: `bytes`, `length` */
	NODE_VARIABLE,
	NODE_ARGUMENT, /* the site's operand `number`, as a scalar of the operand's type */
	NODE_RETVAL,
	NODE_REGISTER, /* the 64 bits at offset `number` in the context */
	NODE_TUPLE,    /* members */

	/*
	 * value. Between scalars, as C converts (float to integer truncates and saturates); any
	 * scalar or string to bool; to a blob of another capacity; a char array to a string, up to
	 * its NUL; an array to a buffer or inet; between an integer, or macaddr, and an array of
	 * its size; a string to an array; an integer of 4 bytes to inet; a tuple to another, member
	 * by member.
	 */
	NODE_CONVERT,

	NODE_UNARY, /* value, by `operation` */
	/*
	 * left, right, of one type; a shift's count is any integer. The result is cut to the node's
	 * type. Floats only compare. Blobs, tuples, arrays and structs take == and !=, and blobs
	 * may differ in capacity. && and || take bools and stop early. Division by zero is a
	 * counted failure that gives 1 for / and 0 for %.
	 */
	NODE_BINARY,

	/* address: reads a scalar or C type from the target, or any type from a variable */
	NODE_LOAD,
	NODE_MEMBER,  /* tuple or struct value, by `member`; not a bit-field */
	NODE_ELEMENT, /* array or blob value, index; out of range is a counted failure, and 0 */
	NODE_CALL,    /* arguments, by `builtin` */

	/* In an if, a loop, && and ||, the first `number` variables are those from outside it. */
	NODE_BLOCK,  /* statements; unless the type is void, the last gives the value */
	NODE_IF,     /* bool, then[, else]; also ?: when the type is not void */
	NODE_ASSIGN, /* [value] to `variable`; with no value it is zeroed, as it must be before use
		      */
	NODE_WHILE,  /* bool, body */
	NODE_FOR_RANGE, /* start, end, body; `variable` counts */
	NODE_FOR_MAP,	/* body; `variable` is a tuple of the key and the NODE_MAP_GET value */
	NODE_BREAK,
	NODE_CONTINUE,
	NODE_RETURN, /* leaves the handler */

	/* On `map`. The key, of exactly the map's key type, comes last, if the map has one. */
	/*
	 * [key]: zeroes if missing. count, sum, avg, min and max give an integer; the other
	 * aggregations give an array of their words, for ACTION_PRINT_ENTRY.
	 */
	NODE_MAP_GET,
	NODE_MAP_SET,	 /* value[, key] */
	NODE_MAP_UPDATE, /* integer[, key]: atomic `operation`; the old value if `number`, else new
			  */
	NODE_MAP_SAMPLE, /* sample[, key]: feeds an aggregation; count() has the sample 1 */
	NODE_MAP_DELETE, /* [key]: bool, whether it was there */
	NODE_MAP_HAS,	 /* [key] */
	NODE_MAP_LENGTH,

	NODE_ACTION, /* fields of `action`, sent to user space */
};

enum operation {
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_MODULO,
	OP_BIT_AND,
	OP_BIT_OR,
	OP_BIT_XOR,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	OP_EQUAL,
	OP_NOT_EQUAL,
	OP_LESS,
	OP_LESS_EQUAL,
	OP_GREATER,
	OP_GREATER_EQUAL,
	OP_AND,
	OP_OR,
	OP_NOT,	   /* of a bool */
	OP_NEGATE, /* also of a float */
	OP_COMPLEMENT,
};

enum builtin {
	BUILTIN_PID, /* as sdtrace's pid namespace numbers it */
	BUILTIN_TID,
	BUILTIN_INIT_PID, /* in the first pid namespace */
	BUILTIN_INIT_TID,
	BUILTIN_PARENT_PID,
	BUILTIN_UID,
	BUILTIN_GID,
	BUILTIN_CPU,
	BUILTIN_NUMA,
	BUILTIN_NCPUS,
	BUILTIN_CGROUP,
	BUILTIN_RAND,
	BUILTIN_JIFFIES,
	BUILTIN_MONOTONIC_NS,
	BUILTIN_BOOT_NS,
	BUILTIN_TAI_NS,
	BUILTIN_ELAPSED,
	BUILTIN_COMM,	     /* a string of capacity 16 */
	BUILTIN_LEADER_COMM, /* the same, of the main thread */
	BUILTIN_PARENT_COMM,
	BUILTIN_COMM_OF,   /* pid; it is a failed read if there is no such thread */
	BUILTIN_NAME_OF,   /* index into the `length` texts at `bytes`; past them, the last */
	BUILTIN_LOAD_BIAS, /* of the site's file; not at a trampoline */
	BUILTIN_SITE_TEXT, /* the string `site_text` gives for the site that was hit */
	BUILTIN_STRING,	   /* address[, limit]: up to the NUL, the limit or the capacity */
	BUILTIN_BYTES,	   /* address, length: exactly so many, up to the capacity; any blob type */
	BUILTIN_LENGTH,	   /* blob */
	BUILTIN_PREFIX,	   /* blob, length: its start, which does not count as cut */
	BUILTIN_STRNCMP,   /* string, string, count: 0 if the same */
	BUILTIN_STRSTR,	   /* string, needle: its position or -1 */
	BUILTIN_STRCAT,	   /* string, string */
	BUILTIN_BSWAP,	   /* integer */
	BUILTIN_STACK,
	BUILTIN_STACK_DEPTH,   /* stack */
	BUILTIN_SIGNAL,	       /* number */
	BUILTIN_SIGNAL_THREAD, /* number */
	BUILTIN_WRITE,	       /* address, buffer: bool, whether it was written to the target */
	BUILTIN_EXIT,	       /* status; the handler runs on, and END follows */
	BUILTIN_READ_FAILED,   /* bool: whether a read failed since this was last asked */
};

struct node {
	enum node_kind kind;
	const struct type *type;
	struct span span;
	struct node **children;
	size_t child_count;
	enum operation operation;
	enum builtin builtin;
	uint64_t number;
	const void *bytes;
	size_t length;
	const struct variable *variable;
	const struct member *member;
	const struct map *map;
	const struct action *action;
	const char *(*site_text)(const struct site *site, struct arena *arena);
};

enum action_kind {
	ACTION_EMIT, /* __emit(tag, fields...), for attach */
	ACTION_PRINTF,
	ACTION_ERRORF,
	ACTION_WARNF,
	ACTION_SYSTEM,
	ACTION_CAT,
	ACTION_TIME,
	ACTION_JOIN, /* the strings; the first with BLOB_NULL or BLOB_UNREADABLE ends them */
	ACTION_PRINT_VALUE,
	ACTION_PRINT_ENTRY, /* a copy of one aggregation of `map`, then its key */
	ACTION_PRINT_MAP,
	ACTION_CLEAR,
	ACTION_ZERO,
	/* Of test:NAME and bench:NAME, with the name in `text` and one field. */
	ACTION_TRIAL_BEGIN, /* whether it is a benchmark */
	ACTION_TEST_END,    /* the status */
	ACTION_BENCH_END,   /* the nanoseconds of a round */
};

struct action {
	enum action_kind kind;
	uint32_t index;
	struct span span;
	const char *text;	     /* time()'s format, join()'s separator */
	const struct format *format; /* script/format.h: printf's kind, parsed */
	const struct map *map;
	uint64_t top, divisor; /* print(@map, top, divisor), or 0 */
	uint64_t tag;
	const struct type **fields;
	size_t field_count;
};

/* BEGIN, END, interval, self:signal, test or bench. */
struct clause_probe {
	enum clause_probe_kind {
		PROBE_BEGIN,
		PROBE_TRIAL, /* a test or a benchmark, run after BEGIN */
		PROBE_END,
		PROBE_INTERVAL,
		PROBE_SIGNAL
	} kind;
	uint64_t period_ns;
	const char *text; /* what `probe` gives */
	int signal;
};

/* A clause, checked for one timed probe, or for those of its sites whose arguments are alike. */
struct handler {
	uint32_t clause;		  /* its place in the script */
	const struct clause_probe *timed; /* or NULL */
	struct sites sites;
	struct node *predicate; /* a bool, or NULL */
	struct node *body;
	VEC(struct variable *) variables;
};

struct script {
	/* These only grow: sites bound later get handlers of their own. */
	VEC(struct handler *) handlers;
	VEC(struct map *) maps;
	VEC(struct action *) actions;
	VEC(const char *) strings;
	bool is_internal;	    /* made from attach's flags, whose histograms keep totals too */
	bool uses_stacks;	    /* the backend must provide the stack routines' maps */
	bool uses_symbols;	    /* addresses will need names */
	uint32_t stack_frames;	    /* the most that any stack asks for */
	uint32_t stack_modes;	    /* bit N: a stack has mode N */
	struct script_front *front; /* syntax, options and configuration */
};
