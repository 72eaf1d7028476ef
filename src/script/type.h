/*
 * Types, and their one layout in frames, maps and records.
 *
 * A scalar takes 8 bytes, extended by its sign, except inside a C struct or array, where it takes
 * `size`. A blob takes a struct blob and its capacity. Tuple and record members are 8-aligned.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_BLOB_CAPACITY 65536

enum type_kind {
	TYPE_VOID,

	/* Scalars. */
	TYPE_INTEGER, /* also a C enum, which has `enumerators` */
	TYPE_BOOL,
	TYPE_FLOAT, /* size 4 or 8: the IEEE bits */
	TYPE_POINTER,
	TYPE_ERRNO,    /* strerror(): the number */
	TYPE_MACADDR,  /* macaddr(): the six bytes, first in the lowest */
	TYPE_SYSCALL,  /* syscall_name(): the number */
	TYPE_USERNAME, /* the uid */

	/* Blobs. */
	TYPE_STRING,
	TYPE_BUFFER,
	TYPE_STACK, /* bytes for stack/stacks.h */
	TYPE_INET,  /* 4 or 16 bytes */

	/* Members at `offset`. */
	TYPE_TUPLE,	/* a record, if the members have names */
	TYPE_TIMESTAMP, /* strftime(): a tuple of the format's index in `strings`, and the time */
	TYPE_CGROUP,	/* cgroup_path(): a tuple of the filter's index in `strings`, and the id */
	TYPE_SYMBOL,	/* usym(): a tuple of the pid and the address */

	/* C layout. */
	TYPE_STRUCT, /* or a union */
	TYPE_ARRAY,
};

struct member {
	const char *name;
	const struct type *type;
	uint32_t offset;
	uint8_t bit_offset, bit_width; /* of a bit-field within its type; else 0 */
};

struct enumerator {
	const char *name;
	int64_t value;
};

enum stack_style {
	STACK_STYLE_BPFTRACE,
	STACK_STYLE_PERF,
	STACK_STYLE_RAW,
	STACK_STYLE_BUILD_ID,
};

struct type {
	enum type_kind kind;
	uint32_t size; /* sizeof for scalars and C types; a blob's capacity; a tuple's storage */
	bool is_signed;
	const char *name;	    /* of a struct, union or enum */
	const struct type *element; /* of a pointer or an array */
	uint32_t element_count;
	const struct member *members;
	size_t member_count;
	const struct enumerator *enumerators;
	size_t enumerator_count;
	/* TYPE_STACK: its size comes from stack_blob_capacity() in bpf/stack.h. */
	uint32_t stack_frames, stack_mode;
	enum stack_style stack_style;
};

static inline bool type_is_scalar(const struct type *type)
{
	return type->kind >= TYPE_INTEGER && type->kind <= TYPE_USERNAME;
}

static inline bool type_is_blob(const struct type *type)
{
	return type->kind >= TYPE_STRING && type->kind <= TYPE_INET;
}

static inline bool type_is_tuple(const struct type *type)
{
	return type->kind >= TYPE_TUPLE && type->kind <= TYPE_SYMBOL;
}

/* The bytes that a value takes on its own; a multiple of 8. */
static inline uint32_t type_storage(const struct type *type)
{
	if (type_is_scalar(type))
		return 8;
	return (type->size + 7) / 8 * 8 + (type_is_blob(type) ? 8 : 0);
}
