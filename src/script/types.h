/* Makes, merges and names types. Alike types are one object, so pointers compare. */
#pragma once

#include "script/front.h"

#define MAX_TYPE_DEPTH 64
/* The most that one value may hold. */
#define MAX_VALUE_BYTES (1 << 20)
#define MAX_VALUE_PARTS 65536
#define NAME_CAPACITY 64

extern const struct type type_void, type_bool, type_char, type_float, type_double;
extern const struct type type_errno, type_syscall, type_macaddr, type_username, type_inet;
extern const struct type type_timestamp, type_cgroup, type_symbol;
extern const struct type type_integers[2][4]; /* by sign, then by log2 of the size */
/* An int64 known not to be negative. It gives way to the sign of what it meets. */
extern const struct type type_literal;
/* An int64 read from what has no type yet. It gives way to anything. */
extern const struct type type_guess;

#define TYPE_UINT32 (&type_integers[0][2])
#define TYPE_UINT64 (&type_integers[0][3])
#define TYPE_INT64 (&type_integers[1][3])

/* Every pointer, array, struct and tuple type is one of these. */
struct compound_type {
	struct type type;
	uint32_t alignment;
	uint32_t depth;
	uint64_t parts; /* scalars and compounds within it, itself included */
	bool is_union, is_incomplete;
	bool is_own;	       /* a pointer from &$x, which widens as the variable does */
	struct map_state *map; /* of a pointer from &@m */
};

static inline const struct type *type_integer(uint32_t size, bool is_signed)
{
	return &type_integers[is_signed][__builtin_ctz(size)];
}

/* An integer, or something that stands in for one in arithmetic. */
static inline bool type_is_integral(const struct type *type)
{
	return type->kind == TYPE_INTEGER || type->kind == TYPE_BOOL;
}

static inline bool type_is_weak(const struct type *type)
{
	return type == &type_literal || type == &type_guess;
}

/* A number that stands for a string of at most NAME_CAPACITY bytes. */
static inline bool type_is_name(const struct type *type)
{
	return type == &type_errno || type == &type_syscall;
}

/* NULL for a type that is no compound. */
const struct compound_type *type_compound(const struct type *type);
uint32_t type_depth(const struct type *type);
uint64_t type_parts(const struct type *type);
bool type_is_incomplete(const struct type *type);

const struct type *type_blob(struct script_front *front, enum type_kind kind, uint32_t capacity);
const struct type *type_stack(struct script_front *front, uint32_t frames, uint32_t mode,
			      enum stack_style style);
const struct type *type_pointer(struct script_front *front, const struct type *element,
				uint32_t size);
/* To a variable of that type, or to the map. */
const struct type *type_own_pointer(struct script_front *front, const struct type *element,
				    struct map_state *map);
/* These return NULL past the limits on size and depth. A tuple's offsets are filled in. */
const struct type *type_array(struct script_front *front, const struct type *element,
			      uint64_t count);
const struct type *type_tuple(struct script_front *front, struct member *members, size_t count);

/* int32, size_t, u8 and their like; NULL for any other name. */
const struct type *type_named(const char *name, uint32_t word_size);
void type_offer_names(struct suggestion *suggestion);

const struct member *type_member(const struct type *type, const char *name);

/* The type that integers of these two types are computed and compared in. */
const struct type *type_arithmetic(const struct type *left, const struct type *right);

/* A type that holds the values of both, or NULL. Where no integer holds all, it is int64. */
const struct type *type_merge(struct script_front *front, const struct type *old,
			      const struct type *new);

/* Cuts a number to an integer type and extends it by the type's sign. */
uint64_t type_wrap(const struct type *type, uint64_t bits);

const char *type_describe(const struct type *type, struct arena *arena);
