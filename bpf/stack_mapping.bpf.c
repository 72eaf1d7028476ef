/*
 * Finds the mapping at an address. bpf_find_vma() only tries the mmap lock, and where threads keep
 * queueing for it, that fails hundreds of times in a row. Then the kernel's tree of mappings is
 * read without the lock, and what is found there is checked.
 */
#include "bpf/stack_walker.h"

#define ENOENT 2

/* A pointer to a maple tree node has the node's type in its low bits. */
enum {
	NODE_LEAF = 1,
	NODE_RANGE,
	NODE_ALLOCATING_RANGE
};
#define NODE_TYPE(pointer) ((pointer) >> 3 & 15)
#define NODE_ADDRESS(pointer) ((pointer) & ~255ULL)
#define MAX_TREE_HEIGHT 8
#define NOT_FOUND 1 /* neither a pointer nor NULL */

/* Under the lock the verifier knows the types, and allows plain loads. */
#define FIELD(type, object, field)                     \
	(is_locked ? KERNEL_FIELD(type, object, field) \
		   : (type)kernel_word((uint64_t)(object), field))

ALWAYS_INLINE void describe_file(struct walker *walker, void *file, bool is_locked)
{
	struct code_key *key = &walker->code.key;
	void *inode = FIELD(void *, file, FILE_INODE);
	void *super;

	if (!inode)
		return;
	super = FIELD(void *, inode, INODE_SUPER);
	if (!super)
		return;
	key->kind = CODE_FILE;
	key->device = FIELD(uint32_t, super, SUPER_DEVICE);
	key->inode = FIELD(uint32_t, inode, INODE_NUMBER);
	key->size = FIELD(uint64_t, inode, INODE_SIZE);
	key->mtime_seconds = FIELD(uint64_t, inode, INODE_MTIME_SECONDS);
	key->mtime_nanoseconds = FIELD(uint32_t, inode, INODE_MTIME_NANOSECONDS);
	walker->dentry = FIELD(uint64_t, file, FILE_DENTRY);
}

ALWAYS_INLINE void describe(struct walker *walker, void *vma, bool is_locked)
{
	void *file = FIELD(void *, vma, VMA_FILE);

	walker->code.start = FIELD(uint64_t, vma, VMA_START);
	walker->code.end = FIELD(uint64_t, vma, VMA_END);
	walker->mapping_flags = FIELD(uint64_t, vma, VMA_FLAGS);
	walker->mapping_offset = FIELD(uint64_t, vma, VMA_PAGE_OFFSET) * stack_config.page_size;
	walker->code.key.kind = CODE_GENERATED;
	if (file)
		describe_file(walker, file, is_locked);
}

static long describe_locked(void *task __attribute__((unused)), void *vma, struct walker **context)
{
	describe(*context, vma, true);
	return 0;
}

/* What a node has for the address. Each pivot is the last address of its slot. */
VERIFIED_ONCE(3) long stack_tree_step(uint64_t slot, uint64_t node, uint64_t address)
{
	struct walker *walker = walker_of(slot);
	bool allocates = NODE_TYPE(node) == NODE_ALLOCATING_RANGE;
	int64_t pivots = allocates ? stack_config.offsets[ALLOCATING_RANGE_PIVOTS]
				   : stack_config.offsets[RANGE_PIVOTS];
	int64_t slots = allocates ? stack_config.offsets[ALLOCATING_RANGE_SLOTS]
				  : stack_config.offsets[RANGE_SLOTS];
	uint64_t count = (uint64_t)(slots - pivots) / 8, index = 0, child;
	char *start = (char *)NODE_ADDRESS(node);

	if (!walker || NODE_TYPE(node) - NODE_LEAF > NODE_ALLOCATING_RANGE - NODE_LEAF ||
	    pivots < 0 || count > MAX_TREE_PIVOTS ||
	    bpf_probe_read_kernel(walker->pivots, sizeof(walker->pivots), start + pivots))
		return NOT_FOUND;
#pragma nounroll
	while (index < count && walker->pivots[index] < address)
		index++;
	return bpf_probe_read_kernel(&child, sizeof(child), start + slots + index * 8)
		       ? NOT_FOUND
		       : (long)child;
}

/* The vm_area_struct, or NULL in a hole; NOT_FOUND if the tree made no sense. */
ALWAYS_INLINE uint64_t find_in_tree(uint64_t slot, uint64_t mm, uint64_t address)
{
	uint64_t node = kernel_word(mm, MM_TREE_ROOT);

#pragma nounroll
	for (int level = 0; level < MAX_TREE_HEIGHT && node > NOT_FOUND; level++) {
		bool is_leaf = NODE_TYPE(node) == NODE_LEAF;

		node = stack_tree_step(slot, node, address);
		if (is_leaf)
			return node;
	}
	return NOT_FOUND;
}

ALWAYS_INLINE enum walk_end find_unlocked(struct walker *walker, uint64_t address)
{
	uint64_t mm = kernel_word(bpf_get_current_task(), TASK_MM);
	uint64_t vma = find_in_tree(walker->slot, mm, address);

	if (vma > NOT_FOUND)
		describe(walker, (void *)vma, false);
	/* If it is still there, what was read of it was not freed memory. */
	if (vma == NOT_FOUND || vma != find_in_tree(walker->slot, mm, address))
		return WALK_BUSY;
	if (!vma)
		return WALK_NOT_CODE;
	if (kernel_word(vma, VMA_MM) != mm || address < walker->code.start ||
	    address >= walker->code.end)
		return WALK_BUSY;
	return WALK_GOES_ON;
}

VERIFIED_ONCE(2) long stack_find_mapping(uint64_t slot, uint64_t address)
{
	struct walker *walker = walker_of(slot), *context;
	long result;

	if (!walker)
		return WALK_UNREADABLE;
	context = walker;
	walker->code.start = walker->code.end = 0;
	result = bpf_find_vma(bpf_get_current_task_btf(), address, describe_locked, &context, 0);
	if (!result || result == -ENOENT)
		return result ? WALK_NOT_CODE : WALK_GOES_ON;
	result =
		stack_config.offsets[MM_TREE_ROOT] < 0 ? WALK_BUSY : find_unlocked(walker, address);
	/* This helper waits for the lock. */
	if (result == WALK_BUSY)
		bpf_copy_from_user_task(&walker->mapping_flags, 1, NULL, bpf_get_current_task_btf(),
					0);
	return result;
}
