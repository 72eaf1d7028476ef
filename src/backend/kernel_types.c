/* libbpf copies and checks all 6 MB of it, which takes a third of a whole start. */
#include "backend/kernel_types.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/open.h"

#define DEEPEST_MEMBER 8

/* Linux can map the file since 6.16. */
static const struct btf_header *load(struct kernel_types *types, size_t *size)
{
	int fd = descriptor_or_errno(open(KERNEL_TYPES_PATH, O_RDONLY | O_CLOEXEC));
	struct stat status = { 0 };
	void *bytes;

	if (fd < 0)
		return NULL;
	fstat(fd, &status);
	*size = status.st_size;
	bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes != MAP_FAILED) {
		types->mapped = bytes;
		types->mapped_size = *size;
	} else {
		types->copy.length = 0;
		buffer_reserve(&types->copy, *size + 1);
		bytes = buffer_read(&types->copy, fd, SIZE_MAX) ? NULL : types->copy.data;
		*size = types->copy.length;
	}
	close(fd);
	return bytes;
}

static bool open_types(struct kernel_types *types)
{
	size_t size = 0;
	const struct btf_header *header = types->names ? NULL : load(types, &size);

	if (header && size >= sizeof(*header) && header->magic == BTF_MAGIC &&
	    (uint64_t)header->hdr_len + header->type_off + header->type_len <= size &&
	    (uint64_t)header->hdr_len + header->str_off + header->str_len <= size) {
		types->start = (const char *)header + header->hdr_len + header->type_off;
		types->unread = types->start;
		types->places = xreallocarray(NULL, header->type_len / sizeof(struct btf_type) + 1,
					      sizeof(*types->places));
		types->end = types->unread + header->type_len;
		types->names = (const char *)header + header->hdr_len + header->str_off;
		types->names_size = header->str_len;
	}
	return types->names;
}

static const char *name_at(const struct kernel_types *types, uint32_t offset)
{
	return offset < types->names_size ? types->names + offset : "";
}

/* Of a type's record; 0 for a kind that is newer than this. */
static size_t record_size(const struct btf_type *type)
{
	static const struct {
		uint8_t fixed, each;
	} tails[BTF_KIND_ENUM64 + 1] = {
		[BTF_KIND_INT] = { sizeof(uint32_t), 0 },
		[BTF_KIND_ARRAY] = { sizeof(struct btf_array), 0 },
		[BTF_KIND_STRUCT] = { 0, sizeof(struct btf_member) },
		[BTF_KIND_UNION] = { 0, sizeof(struct btf_member) },
		[BTF_KIND_ENUM] = { 0, sizeof(struct btf_enum) },
		[BTF_KIND_FUNC_PROTO] = { 0, sizeof(struct btf_param) },
		[BTF_KIND_VAR] = { sizeof(struct btf_var), 0 },
		[BTF_KIND_DATASEC] = { 0, sizeof(struct btf_var_secinfo) },
		[BTF_KIND_DECL_TAG] = { sizeof(struct btf_decl_tag), 0 },
		[BTF_KIND_ENUM64] = { 0, sizeof(struct btf_enum64) },
	};
	size_t kind = btf_kind(type);

	if (kind >= ARRAY_SIZE(tails))
		return 0;
	return sizeof(*type) + tails[kind].fixed + (size_t)tails[kind].each * btf_vlen(type);
}

/* The next type, or NULL after the last. */
static const struct btf_type *read_type(struct kernel_types *types)
{
	const struct btf_type *type = (const struct btf_type *)types->unread;
	size_t left = types->end - types->unread;
	size_t size = left < sizeof(*type) ? 0 : record_size(type);

	if (!size || size > left)
		return NULL;
	types->places[types->count++] = types->unread - types->start;
	types->unread += size;
	if (btf_is_struct(type) && type->name_off)
		vec_push(&types->structs, types->count);
	return type;
}

static const struct btf_type *type_of(struct kernel_types *types, uint32_t id)
{
	while (id > types->count && read_type(types))
		continue;
	return id && id <= types->count ? (const void *)(types->start + types->places[id - 1])
					: NULL;
}

/* Looks inside unnamed members too. Replaces *id by the member's, and returns its offset. */
static long find_member(struct kernel_types *types, uint32_t *id, const char *name, size_t length,
			int depth)
{
	const struct btf_type *parent = type_of(types, *id);

	while (parent && (btf_is_mod(parent) || btf_is_typedef(parent)) && depth++ < DEEPEST_MEMBER)
		parent = type_of(types, parent->type);
	if (!parent || !btf_is_composite(parent) || depth > DEEPEST_MEMBER)
		return -ENOENT;
	for (int i = 0; i < btf_vlen(parent); i++) {
		const struct btf_member *member = &btf_members(parent)[i];
		const char *own = name_at(types, member->name_off);
		uint32_t inner_id = member->type;
		long inner = 0;

		if (!own[0])
			inner = find_member(types, &inner_id, name, length, depth + 1);
		else if (strncmp(own, name, length) != 0 || own[length])
			continue;
		if (inner >= 0) {
			*id = inner_id;
			return btf_member_bit_offset(parent, i) / 8 + inner;
		}
	}
	return -ENOENT;
}

/* The first of that name, or 0. */
static uint32_t find_struct(struct kernel_types *types, const char *name)
{
	for (size_t i = 0;; i++) {
		const char *own;

		while (i == types->structs.count)
			if (!read_type(types))
				return 0;
		own = name_at(types, type_of(types, types->structs.items[i])->name_off);
		if (*own == *name && !strcmp(own, name))
			return types->structs.items[i];
	}
}

long kernel_types_offset(struct kernel_types *types, const char *type, const char *field)
{
	long total = 0;
	uint32_t id;

	if (!open_types(types))
		return -ENODATA;
	id = find_struct(types, type);
	while (*field) {
		size_t length = strcspn(field, ".");
		long offset = find_member(types, &id, field, length, 0);

		if (offset < 0)
			return offset;
		total += offset;
		field += length + (field[length] == '.');
	}
	return total;
}

int kernel_types_function_id(struct kernel_types *types, const char *name)
{
	const struct btf_type *type;

	if (!open_types(types))
		return -ENODATA;
	for (int id = 1; (type = type_of(types, id)); id++)
		if (btf_is_func(type) && !strcmp(name_at(types, type->name_off), name))
			return id;
	return -ENOENT;
}

void kernel_types_release(struct kernel_types *types)
{
	if (types->mapped)
		munmap(types->mapped, types->mapped_size);
	buffer_free(&types->copy);
	free(types->places);
	vec_free(&types->structs);
	*types = (struct kernel_types){ 0 };
}
