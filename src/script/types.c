#include "script/types.h"

#include <limits.h>
#include <sys/param.h>

#include "bpf/stack.h"

#define INTEGER(bytes, sign)                                               \
	{                                                                  \
		.kind = TYPE_INTEGER, .size = (bytes), .is_signed = (sign) \
	}

const struct type type_integers[2][4] = {
	{ INTEGER(1, false), INTEGER(2, false), INTEGER(4, false), INTEGER(8, false) },
	{ INTEGER(1, true), INTEGER(2, true), INTEGER(4, true), INTEGER(8, true) },
};
const struct type type_literal = INTEGER(8, true);
const struct type type_guess = INTEGER(8, true);
const struct type type_char = {
	.kind = TYPE_INTEGER, .size = 1, .is_signed = CHAR_MIN < 0, .name = "char"
};
const struct type type_void = { .kind = TYPE_VOID };
const struct type type_bool = { .kind = TYPE_BOOL, .size = 1 };
const struct type type_float = { .kind = TYPE_FLOAT, .size = 4 };
const struct type type_double = { .kind = TYPE_FLOAT, .size = 8 };
const struct type type_errno = { .kind = TYPE_ERRNO, .size = 8, .is_signed = true };
const struct type type_syscall = { .kind = TYPE_SYSCALL, .size = 8, .is_signed = true };
const struct type type_macaddr = { .kind = TYPE_MACADDR, .size = 6 };
const struct type type_username = { .kind = TYPE_USERNAME, .size = 8 };
const struct type type_inet = { .kind = TYPE_INET, .size = 16 };

static const struct member two_words[] = {
	{ .type = TYPE_UINT64 },
	{ .type = TYPE_UINT64, .offset = 8 },
};
const struct type type_timestamp = {
	.kind = TYPE_TIMESTAMP, .size = 16, .members = two_words, .member_count = 2
};
const struct type type_cgroup = {
	.kind = TYPE_CGROUP, .size = 16, .members = two_words, .member_count = 2
};
const struct type type_symbol = {
	.kind = TYPE_SYMBOL, .size = 16, .members = two_words, .member_count = 2
};

#define WORD 0

static const struct named_integer {
	const char *name;
	uint8_t size;
	bool is_signed;
} named_integers[] = {
#define SIZED(bits)                                                                               \
	{ "int" #bits, (bits) / 8, true }, { "uint" #bits, (bits) / 8, false },                   \
		{ "int" #bits "_t", (bits) / 8, true }, { "uint" #bits "_t", (bits) / 8, false }, \
		{ "s" #bits, (bits) / 8, true }, { "u" #bits, (bits) / 8, false },                \
		{ "__s" #bits, (bits) / 8, true }, { "__u" #bits, (bits) / 8, false },            \
		{ "__le" #bits, (bits) / 8, false }, { "__be" #bits, (bits) / 8, false },         \
	{                                                                                         \
		"u_int" #bits "_t", (bits) / 8, false                                             \
	}
	SIZED(64),
	SIZED(32),
	SIZED(16),
	SIZED(8),
	{ "size_t", WORD, false },
	{ "ssize_t", WORD, true },
	{ "ptrdiff_t", WORD, true },
	{ "uintptr_t", WORD, false },
	{ "intptr_t", WORD, true },
	{ "off_t", WORD, true },
	{ "time_t", WORD, true },
	{ "ino_t", WORD, false },
	{ "pthread_t", WORD, false },
	{ "u_long", WORD, false },
	{ "intmax_t", 8, true },
	{ "uintmax_t", 8, false },
	{ "loff_t", 8, true },
	{ "off64_t", 8, true },
	{ "dev_t", 8, false },
	{ "pid_t", 4, true },
	{ "uid_t", 4, false },
	{ "gid_t", 4, false },
	{ "mode_t", 4, false },
	{ "socklen_t", 4, false },
	{ "wchar_t", 4, true },
	{ "u_int", 4, false },
	{ "u_short", 2, false },
	{ "u_char", 1, false },
};

const struct type *type_named(const char *name, uint32_t word_size)
{
	for (size_t i = 0; i < ARRAY_SIZE(named_integers); i++) {
		const struct named_integer *named = &named_integers[i];

		if (named->name[0] == name[0] && !strcmp(named->name, name))
			return type_integer(named->size == WORD ? word_size : named->size,
					    named->is_signed);
	}
	return !strcmp(name, "bool") || !strcmp(name, "_Bool") ? &type_bool : NULL;
}

void type_offer_names(struct suggestion *suggestion)
{
	for (size_t i = 0; i < ARRAY_SIZE(named_integers); i++)
		suggestion_offer(suggestion, named_integers[i].name);
}

const struct compound_type *type_compound(const struct type *type)
{
	bool is_compound = type->kind == TYPE_POINTER || type->kind == TYPE_TUPLE ||
			   type->kind == TYPE_STRUCT || type->kind == TYPE_ARRAY;

	return is_compound ? (const struct compound_type *)type : NULL;
}

uint32_t type_depth(const struct type *type)
{
	return type_compound(type) ? type_compound(type)->depth : 0;
}

uint64_t type_parts(const struct type *type)
{
	return type_compound(type) ? type_compound(type)->parts : 1;
}

bool type_is_incomplete(const struct type *type)
{
	return type->kind == TYPE_VOID ||
	       (type_compound(type) && type_compound(type)->is_incomplete);
}

/* For types without members. */
static const struct type *intern(struct script_front *front, struct compound_type model)
{
	const struct type *type = &model.type;
	uint64_t key[] = { type->kind,		type->size,	  (uintptr_t)type->element,
			   type->element_count, type->stack_mode, type->stack_frames,
			   type->stack_style,	model.is_own,	  (uintptr_t)model.map };
	struct table_entry *entry = table_intern(&front->types, key, sizeof(key));

	if (!entry->value)
		entry->value = arena_copy(&front->arena, &model, sizeof(model));
	return entry->value;
}

const struct type *type_blob(struct script_front *front, enum type_kind kind, uint32_t capacity)
{
	return intern(front, (struct compound_type){ .type = { .kind = kind, .size = capacity } });
}

const struct type *type_stack(struct script_front *front, uint32_t frames, uint32_t mode,
			      enum stack_style style)
{
	struct type stack = { .kind = TYPE_STACK,
			      .size = stack_blob_capacity(frames, mode),
			      .stack_frames = frames,
			      .stack_mode = mode,
			      .stack_style = style };

	return intern(front, (struct compound_type){ .type = stack });
}

const struct type *type_pointer(struct script_front *front, const struct type *element,
				uint32_t size)
{
	struct type pointer = { .kind = TYPE_POINTER, .size = size, .element = element };

	return intern(front, (struct compound_type){ .type = pointer, .parts = 1 });
}

const struct type *type_own_pointer(struct script_front *front, const struct type *element,
				    struct map_state *map)
{
	struct type pointer = { .kind = TYPE_POINTER, .size = 8, .element = element };

	return intern(front, (struct compound_type){
				     .type = pointer, .parts = 1, .is_own = true, .map = map });
}

const struct type *type_array(struct script_front *front, const struct type *element,
			      uint64_t count)
{
	struct compound_type array = {
		.type = { .kind = TYPE_ARRAY, .element = element, .element_count = count },
		.depth = type_depth(element) + 1,
	};

	if (count > INT32_MAX || count * element->size > INT32_MAX || array.depth > MAX_TYPE_DEPTH)
		return NULL;
	array.type.size = count * element->size;
	array.parts = MIN(count * type_parts(element) + 1, UINT32_MAX);
	return intern(front, array);
}

const struct type *type_tuple(struct script_front *front, struct member *members, size_t count)
{
	struct compound_type tuple = { .type = { .kind = TYPE_TUPLE, .member_count = count },
				       .parts = 1 };
	struct buffer key = { 0 };
	struct table_entry *entry;

	for (size_t i = 0; i < count; i++) {
		members[i].offset = tuple.type.size;
		tuple.type.size += type_storage(members[i].type);
		tuple.parts += type_parts(members[i].type);
		tuple.depth = MAX(tuple.depth, type_depth(members[i].type) + 1);
		if (tuple.type.size > MAX_VALUE_BYTES || tuple.parts > MAX_VALUE_PARTS ||
		    tuple.depth > MAX_TYPE_DEPTH)
			return NULL;
	}
	buffer_add_byte(&key, TYPE_TUPLE);
	for (size_t i = 0; i < count; i++) {
		buffer_add(&key, (const void *)&members[i].type, sizeof(void *));
		buffer_add_text(&key, members[i].name ? members[i].name : "");
		buffer_add_byte(&key, 0);
	}
	entry = table_intern(&front->types, key.data, key.length);
	buffer_free(&key);
	if (!entry->value) {
		tuple.type.members = arena_copy(&front->arena, members, count * sizeof(*members));
		entry->value = arena_copy(&front->arena, &tuple, sizeof(tuple));
	}
	return entry->value;
}

const struct member *type_member(const struct type *type, const char *name)
{
	for (size_t i = 0; i < type->member_count; i++) {
		if (type->members[i].name && !strcmp(type->members[i].name, name))
			return &type->members[i];
	}
	return NULL;
}

const struct type *type_arithmetic(const struct type *left, const struct type *right)
{
	const struct type *with_sign = left->is_signed ? left : right;
	const struct type *without = left->is_signed ? right : left;

	if (left->is_signed == right->is_signed)
		return type_integer(MAX(left->size, right->size), left->is_signed);
	if (without->size == 8)
		return TYPE_UINT64;
	return type_integer(MAX(with_sign->size, without->size * 2), true);
}

static const struct type *merge_integers(const struct type *old, const struct type *new)
{
	if (type_is_weak(old) || type_is_weak(new)) {
		const struct type *other = type_is_weak(old) ? new : old;

		return other->size == 8 ? other : TYPE_INT64;
	}
	if (old->size == 8 || new->size == 8)
		return type_integer(8, old->is_signed || new->is_signed);
	return type_arithmetic(old, new);
}

/* A struct may be described twice: by the script and by debug information. */
static bool pointees_agree(const struct type *a, const struct type *b)
{
	if (a->kind == TYPE_INTEGER && b->kind == TYPE_INTEGER)
		return a->size == b->size && a->is_signed == b->is_signed;
	return a == b || (a->kind == TYPE_STRUCT && b->kind == TYPE_STRUCT && a->name && b->name &&
			  !strcmp(a->name, b->name));
}

static const struct type *merge_tuples(struct script_front *front, const struct type *old,
				       const struct type *new)
{
	size_t count = old->member_count, merged = 0;
	const struct type *type = NULL;
	struct member *members;

	if (count != new->member_count)
		return NULL;
	members = xcalloc(count, sizeof(*members));
	for (; merged < count; merged++) {
		const struct member *own = &old->members[merged], *other = &new->members[merged];

		if (own->name)
			other = type_member(new, own->name);
		if (!other || !own->name != !other->name)
			break;
		members[merged].name = own->name;
		members[merged].type = type_merge(front, own->type, other->type);
		if (!members[merged].type)
			break;
	}
	if (merged == count)
		type = type_tuple(front, members, count);
	free(members);
	return type;
}

static const struct type *merge_pointers(struct script_front *front, const struct type *old,
					 const struct type *new)
{
	const struct type *element;

	if (type_compound(old)->map != type_compound(new)->map)
		return NULL;
	if (!type_compound(old)->is_own || !type_compound(new)->is_own)
		return pointees_agree(old->element, new->element) ? old : NULL;
	element = type_merge(front, old->element, new->element);
	if (!element || (element->kind == TYPE_FLOAT && old->element != new->element))
		return NULL;
	return type_own_pointer(front, element, NULL);
}

const struct type *type_merge(struct script_front *front, const struct type *old,
			      const struct type *new)
{
	if (old == new || new == &type_guess)
		return old;
	if (old == &type_guess)
		return new;
	if (type_is_integral(old) && type_is_integral(new))
		return merge_integers(old, new);
	if (old->kind == TYPE_POINTER && new->kind == TYPE_INTEGER)
		return old;
	if (old->kind == TYPE_INTEGER && new->kind == TYPE_POINTER)
		return type_is_weak(old) ? new : type_integer(8, old->size == 8 && old->is_signed);
	if (type_is_name(old) && new->kind == TYPE_STRING)
		old = type_blob(front, TYPE_STRING, NAME_CAPACITY);
	if (type_is_name(new) && old->kind == TYPE_STRING)
		new = type_blob(front, TYPE_STRING, NAME_CAPACITY);
	if (old->kind != new->kind)
		return NULL;

	switch (old->kind) {
	case TYPE_FLOAT:
	case TYPE_STRING:
	case TYPE_BUFFER:
		return old->size >= new->size ? old : new;
	case TYPE_POINTER:
		return merge_pointers(front, old, new);
	case TYPE_TUPLE:
		return merge_tuples(front, old, new);
	case TYPE_ARRAY:
		return old->size == new->size &&pointees_agree(old->element, new->element) ? old
											   : NULL;
	case TYPE_STRUCT:
		return old->size == new->size &&pointees_agree(old, new) ? old : NULL;
	default:
		return NULL;
	}
}

uint64_t type_wrap(const struct type *type, uint64_t bits)
{
	unsigned int spare = 64 - type->size * 8;

	return type->is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare)
			       : bits << spare >> spare;
}

static void describe(const struct type *type, unsigned int depth, struct buffer *out);

static void describe_tuple(const struct type *type, unsigned int depth, struct buffer *out)
{
	buffer_add_byte(out, '(');
	for (size_t i = 0; i < type->member_count; i++) {
		if (i)
			buffer_add_text(out, ", ");
		if (type->members[i].name)
			buffer_printf(out, "%s = ", type->members[i].name);
		describe(type->members[i].type, depth + 1, out);
	}
	buffer_add_byte(out, ')');
}

static void describe(const struct type *type, unsigned int depth, struct buffer *out)
{
	static const char *const names[] = {
		[TYPE_VOID] = "no value",	 [TYPE_BOOL] = "bool",
		[TYPE_ERRNO] = "strerror",	 [TYPE_MACADDR] = "macaddr",
		[TYPE_USERNAME] = "username",	 [TYPE_STRING] = "string",
		[TYPE_BUFFER] = "buffer",	 [TYPE_INET] = "inet",
		[TYPE_SYMBOL] = "usym",		 [TYPE_TIMESTAMP] = "timestamp",
		[TYPE_SYSCALL] = "syscall_name", [TYPE_CGROUP] = "cgroup_path",
	};
	const char *name = type->name ? type->name : "(unnamed)";

	if (depth > 8) {
		buffer_add_text(out, "...");
	} else if (type->kind == TYPE_POINTER && type_compound(type)->map) {
		buffer_add_text(out, "pointer to a map");
	} else if (type->kind == TYPE_POINTER && type->element->kind == TYPE_VOID) {
		buffer_add_text(out, "void *");
	} else if (type->kind == TYPE_POINTER) {
		describe(type->element, depth + 1, out);
		buffer_add_text(out, type->element->kind == TYPE_POINTER ? "*" : " *");
	} else if (type->kind == TYPE_ARRAY) {
		describe(type->element, depth + 1, out);
		buffer_printf(out, "[%u]", type->element_count);
	} else if (type->kind == TYPE_TUPLE) {
		describe_tuple(type, depth, out);
	} else if (type->kind == TYPE_STRUCT) {
		buffer_printf(out, "%s %s", type_compound(type)->is_union ? "union" : "struct",
			      name);
	} else if (type->kind == TYPE_STACK) {
		buffer_printf(out, "ustack(%u)", type->stack_frames);
	} else if (type->kind == TYPE_FLOAT) {
		buffer_add_text(out, type->size == 4 ? "float" : "double");
	} else if (type->enumerators) {
		buffer_printf(out, "enum %s", name);
	} else if (type == &type_char) {
		buffer_add_text(out, name);
	} else if (type->kind == TYPE_INTEGER) {
		buffer_printf(out, "%sint%u", type->is_signed ? "" : "u", type->size * 8);
	} else {
		buffer_add_text(out, names[type->kind]);
	}
}

const char *type_describe(const struct type *type, struct arena *arena)
{
	struct buffer text = { 0 };
	const char *copy;

	describe(type, 0, &text);
	copy = arena_strdup(arena, buffer_text(&text));
	buffer_free(&text);
	return copy;
}
