#include "codegen/short_keys.h"

#include "codegen/generator.h"

/* With one such string and a count, an entry takes the kernel 512 bytes. */
#define SHORT_CAPACITY 384

const struct type *short_key_type(const struct type *type, struct arena *arena)
{
	bool is_text = type->kind == TYPE_STRING || type->kind == TYPE_BUFFER;
	struct type shorter = *type;

	if (is_text && type->size > 2 * SHORT_CAPACITY) {
		shorter.size = SHORT_CAPACITY;
	} else if (type->kind == TYPE_TUPLE) {
		struct member *members =
			arena_copy(arena, type->members, type->member_count * sizeof(*members));

		shorter.members = members;
		shorter.size = 0;
		for (size_t i = 0; i < type->member_count; i++) {
			members[i].type = short_key_type(members[i].type, arena);
			members[i].offset = shorter.size;
			shorter.size += type_storage(members[i].type);
		}
	}
	return shorter.size == type->size ? type : arena_copy(arena, &shorter, sizeof(shorter));
}

bool short_key_is_whole(const struct type *short_type, const void *bytes)
{
	for (size_t i = 0; type_is_tuple(short_type) && i < short_type->member_count; i++)
		if (!short_key_is_whole(short_type->members[i].type,
					(const char *)bytes + short_type->members[i].offset))
			return false;
	return !type_is_blob(short_type) ||
	       ((const struct blob *)bytes)->length <= short_type->size;
}

void short_key_mark_cut(const struct type *short_type, void *bytes)
{
	for (size_t i = 0; type_is_tuple(short_type) && i < short_type->member_count; i++)
		short_key_mark_cut(short_type->members[i].type,
				   (char *)bytes + short_type->members[i].offset);
	if (!short_key_is_whole(short_type, bytes))
		*(struct blob *)bytes = (struct blob){ short_type->size, BLOB_CUT };
}

/* Adds to the word at `cut` a number that is not 0 if a blob is longer than its copy. */
static void copy_part(struct generator *g, const struct type *short_type, uint32_t to,
		      const struct type *type, uint32_t from, uint32_t cut)
{
	struct assembler *as = &g->as;

	if (short_type != type && type_is_tuple(type)) {
		for (size_t i = 0; i < type->member_count; i++)
			copy_part(g, short_type->members[i].type,
				  to + short_type->members[i].offset, type->members[i].type,
				  from + type->members[i].offset, cut);
		return;
	}
	gen_copy(g, HELD, to, FRAME, from, type_storage(short_type));
	if (short_type == type)
		return;
	emit_number(as, R1, short_type->size);
	emit_load(as, 4, R2, FRAME, (int32_t)from);
	emit_alu(as, BPF_SUB, R1, R2);
	emit_alu_number(as, BPF_RSH, R1, 63);
	frame_load(g, R2, cut);
	emit_alu(as, BPF_ADD, R2, R1);
	frame_store(g, cut, R2);
}

void gen_keep_short_key(struct generator *g, const struct map *map, uint32_t key,
			uint32_t whole_key)
{
	const struct map_layout *layout = gen_map_layout(g, map);
	uint32_t cut = frame_take(g, 8);
	struct assembler *as = &g->as;
	struct label fits = { 0 };

	frame_store_number(g, cut, 0);
	copy_part(g, layout->kept_key, layout->key_offset, map->key, whole_key, cut);
	frame_load(g, R1, cut);
	emit_jump_if_number(as, BPF_JEQ, R1, 0, &fits);
	emit_symbol(as, R1, layout->long_keys, 0);
	frame_address(g, R2, key);
	frame_address(g, R3, whole_key);
	emit_number(as, R4, BPF_NOEXIST);
	emit_helper(as, BPF_FUNC_map_update_elem);
	emit_label(as, &fits);
}
