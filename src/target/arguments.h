/* The list that names and types a probe's arguments: (key:str[len], len, flags:hex) */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "target/site.h"

#define MAX_ARGUMENT_LENGTH 65536

struct argument_type {
	const char *name;
	enum argument_format format;
	uint8_t size; /* 0: the note's */
	bool is_signed, is_float;
};

/* What is said of one argument; whatever is NULL or 0 stays as it was. */
struct argument_spec {
	const char *name;
	const struct argument_type *type;
	uint32_t length;
	const char *length_name;
};

struct argument_list {
	struct argument_spec items[MAX_ARGUMENTS];
	size_t count;
};

/* s8, str, hex and so on; or NULL. */
const struct argument_type *argument_type_find(const char *name);

/* The text between the parentheses. 0 or -EINVAL. */
int argument_list_parse(const char *text, struct argument_list *list, struct arena *arena,
			struct error *err);

/* A number called argN. */
struct argument argument_plain(size_t position, const struct operand *operand);

/* Renames and retypes the site's arguments by position. Items past its last one are ignored. */
int argument_list_apply(const struct argument_list *list, struct site *site, struct error *err);

/* Appends the type of one of the site's arguments, as a list would spell it. */
void argument_add_type(struct buffer *out, const struct site *site,
		       const struct argument *argument);
