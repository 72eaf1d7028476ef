/* Our reading of the running kernel's BTF against libbpf's. */
#include <bpf/btf.h>
#include <errno.h>

#include "backend/kernel_types.h"
#include "test.h"

static void check_members(struct kernel_types *types, const struct btf *btf, const char *name)
{
	const struct btf_type *type =
		btf__type_by_id(btf, btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT));

	for (int i = 0; i < btf_vlen(type); i++) {
		const char *member = btf__name_by_offset(btf, btf_members(type)[i].name_off);

		test_context("%s.%s", name, member);
		if (*member)
			CHECK_EQ(kernel_types_offset(types, name, member),
				 btf_member_bit_offset(type, i) / 8);
	}
}

TEST(matches_libbpf)
{
	struct btf *btf = btf__parse_raw(KERNEL_TYPES_PATH);
	struct kernel_types types = { 0 };

	if (!btf) {
		CHECK_EQ(kernel_types_offset(&types, "task_struct", "mm"), -ENODATA);
		return;
	}
	check_members(&types, btf, "task_struct");
	check_members(&types, btf, "tcp_sock");
	check_members(&types, btf, "inode");
	CHECK_EQ(kernel_types_function_id(&types, "vfs_read"),
		 btf__find_by_name_kind(btf, "vfs_read", BTF_KIND_FUNC));
	CHECK_EQ(kernel_types_offset(&types, "task_struct", "m"), -ENOENT);
	CHECK_EQ(kernel_types_offset(&types, "no_such_struct", "mm"), -ENOENT);
	CHECK_EQ(kernel_types_function_id(&types, "task_struct"), -ENOENT);
	kernel_types_release(&types);
	btf__free(btf);
}
