/* Places the fields of a C struct or union as the System V ABIs do. */
#pragma once

#include "script/types.h"

struct c_attributes {
	bool is_packed;
	uint32_t alignment; /* the least, or 0 */
};

struct c_field {
	const char *name; /* NULL for an anonymous member or padding bits */
	const struct type *type;
	bool is_bit_field;
	uint32_t bit_width;
	struct c_attributes attributes;
};

struct c_layout {
	const struct c_scope *scope;
	VEC(struct c_field) fields;
	struct c_attributes attributes;
	uint32_t packing; /* #pragma pack, or 0 */
};

/* Completes the type. Returns NULL, or why it cannot be laid out. */
const char *layout_struct(const struct c_layout *layout, struct compound_type *type,
			  struct arena *arena);
