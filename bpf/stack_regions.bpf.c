/*
 * From an address to its file, by asking the kernel at the hit. So nothing waits for user space to
 * hear of a fork, an exec or a dlopen, and nothing that it heard earlier can be out of date.
 */
#include "bpf/stack_walker.h"

#define VM_EXEC 4
#define VM_MAYSHARE 0x80
#define MAX_PATH_DEPTH 128

uint64_t current_pid_tgid(void);

static long add_path_name(uint64_t round __attribute__((unused)), struct walker **context)
{
	struct walker *walker = *context;
	uint64_t parent = kernel_word(walker->dentry, DENTRY_PARENT);
	uint64_t size = walker->code.path_size;
	long length;

	KEEP_CHECKS(size);
	if (size > CODE_PATH_BYTES || (parent == walker->dentry && size))
		return 1;
	length = bpf_probe_read_kernel_str(&walker->code.path[size], CODE_NAME_BYTES,
					   (void *)kernel_word(walker->dentry, DENTRY_NAME));
	if (length <= 0)
		return 1;
	walker->code.path_size += length;
	walker->dentry = parent;
	return 0;
}

/* Whether the file's name starts with python or libpython. Both machines are little-endian. */
ALWAYS_INLINE bool is_named_python(const struct code_record *code)
{
	uint64_t start = *(const uint64_t *)code->path;

	return start << 16 == *(const uint64_t *)"\0\0python" ||
	       start == *(const uint64_t *)"libpytho";
}

/* Gives walker->code an id, and tells user space before anyone can use it. */
VERIFIED_ONCE(1) long stack_announce(uint64_t slot)
{
	struct walker *walker = walker_of(slot), *context;
	struct code_record *code;
	uint64_t size;

	if (!walker)
		return WALK_UNREADABLE;
	context = walker;
	code = &walker->code;
	if (!walker->spare_id)
		walker->spare_id = __sync_fetch_and_add(&stack_shared.next_id, 1);
	if (walker->spare_id >= FRAME_ID_COUNT)
		return WALK_TABLES_FULL;
	code->type = STACK_RECORD_CODE;
	code->id = walker->spare_id;
	code->pid = current_pid_tgid() >> 32;
	code->path_size = 0;
	if (code->key.kind == CODE_FILE) {
		code->path_device =
			kernel_word(kernel_word(walker->dentry, DENTRY_SUPER), SUPER_DEVICE);
		bpf_loop(MAX_PATH_DEPTH, add_path_name, &context, 0);
	} else if (code->key.kind == CODE_VDSO && code->key.size == 4) {
		size = code->end - code->start;
		KEEP_CHECKS(size);
		if (size <= CODE_PATH_BYTES &&
		    !bpf_copy_from_user(code->path, size, (void *)code->start))
			code->path_size = size;
	}
	size = offsetof(struct code_record, path) + code->path_size;
	KEEP_CHECKS(size);
	if (size > sizeof(*code) || bpf_ringbuf_output(&stack_ring, code, size, 0))
		return WALK_RING_FULL;
	walker->spare_id = 0;
	stack_shared.is_named_python[code->id % FRAME_ID_COUNT] =
		code->key.kind == CODE_FILE && is_named_python(code);
	if (code->key.kind == CODE_GENERATED)
		stack_shared.tables[code->id % FRAME_ID_COUNT].word = RULE_NUMBER_FRAME_POINTER;
	/* If another hit was faster, the file has two ids, and both work. */
	bpf_map_update_elem(&stack_files, &code->key, &code->id, BPF_NOEXIST);
	return WALK_GOES_ON;
}

/* Completes the key of code that is in no file, and returns the offset of the mapping's start. */
ALWAYS_INLINE uint64_t describe_anonymous(struct walker *walker)
{
	void *mm = KERNEL_FIELD(void *, bpf_get_current_task_btf(), TASK_MM);
	struct code_record *code = &walker->code;

	if (mm && code->start == KERNEL_FIELD(uint64_t, mm, MM_VDSO)) {
		code->key = (struct code_key){ .kind = CODE_VDSO, .size = walker->state.word_size };
		return 0;
	}
	code->key = (struct code_key){
		.kind = CODE_GENERATED,
		.inode = walker->space.tgid,
		.mtime_seconds = walker->space.start_time,
		.size = walker->space.exec_id,
	};
	return code->start;
}

/* Returns whether it set walker->here. */
VERIFIED_ONCE(2) long stack_recall_region(uint64_t slot, uint64_t address)
{
	struct walker *walker = walker_of(slot);

	for (uint32_t i = 0; walker && i < MAX_CODE_REGIONS && i < walker->region_count; i++) {
		const struct code_region *region = &walker->regions[i];

		if (address - region->start < region->end - region->start) {
			walker->here = *region;
			walker->here_index = i;
			return true;
		}
	}
	return false;
}

VERIFIED_ONCE(2) long stack_find_region(uint64_t slot, uint64_t address)
{
	struct walker *walker;
	struct code_record *code;
	uint64_t offset, count;
	uint32_t *id;
	long end;

	if (stack_recall_region(slot, address))
		return WALK_GOES_ON;
	end = stack_find_mapping(slot, address);
	walker = walker_of(slot);
	if (end || !walker)
		return end;
	code = &walker->code;
	if (!(walker->mapping_flags & VM_EXEC) || code->end > FRAME_OFFSET_MASK)
		return WALK_NOT_CODE;
	offset = walker->mapping_offset;
	/*
	 * Loaders map privately: shared code is a JIT compiler's, which writes it through another
	 * mapping. Tables and the rule cache have 32 bits for an offset.
	 */
	if (code->key.kind != CODE_FILE || walker->mapping_flags & VM_MAYSHARE ||
	    (offset + code->end - code->start) >> 32)
		offset = describe_anonymous(walker);
	id = bpf_map_lookup_elem(&stack_files, &code->key);
	if (id) {
		code->id = *id;
	} else {
		end = stack_announce(slot);
		if (end)
			return end;
	}
	walker->here.start = code->start;
	walker->here.end = code->end;
	walker->here.to_frame = frame_make(code->id, offset - code->start);
	count = walker->region_count % MAX_CODE_REGIONS;
	walker->regions[count] = walker->here;
	walker->here_index = count;
	walker->region_count = count + 1;
	return WALK_GOES_ON;
}
