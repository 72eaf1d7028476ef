/* Gives each code object's contents an id, and sends them to user space. */
#include "bpf/python_walker.h"

ALWAYS_INLINE bool add_part(struct python_code_record *code, const struct python_digest *digest,
			    enum python_part number)
{
	const struct python_digested *part = &digest->parts[number];
	uint64_t start = code->size, size = part->size;

	KEEP_CHECKS(start);
	KEEP_CHECKS(size);
	if (start > 2 * PYTHON_NAME_BYTES || size > PYTHON_LINES_BYTES)
		return false;
	code->parts[number] = (struct python_text){ start, size, part->width };
	code->size = start + size;
	return !bpf_copy_from_user(&code->bytes[start], size, (void *)part->address);
}

ALWAYS_INLINE bool fill_record(struct python_walker *python)
{
	const struct python_digest *digest = &python->digest;
	struct python_code_record *code = &python->code;

	code->type = STACK_RECORD_PYTHON_CODE;
	code->minor = python->layout.minor;
	code->first_line = digest->first_line;
	code->first_traceable = digest->first_traceable;
	code->size = 0;
	return add_part(code, digest, PYTHON_FILE) && add_part(code, digest, PYTHON_NAME) &&
	       add_part(code, digest, PYTHON_LINES);
}

/* Tells user space before anyone can use the id. If another hit was faster, both ids work. */
ALWAYS_INLINE uint32_t announce(struct python_walker *python)
{
	struct python_code_record *code = &python->code;
	uint64_t size;

	if (python_shared.last_code_id >= PYTHON_CODE_COUNT - 1 || !fill_record(python))
		return 0;
	code->id = __sync_fetch_and_add(&python_shared.last_code_id, 1) + 1;
	size = offsetof(struct python_code_record, bytes) + code->size;
	KEEP_CHECKS(size);
	if (size > sizeof(*code) || bpf_ringbuf_output(&stack_ring, code, size, 0)) {
		/* Or a full ring would use up the ids. */
		__sync_val_compare_and_swap(&python_shared.last_code_id, code->id, code->id - 1);
		return 0;
	}
	bpf_map_update_elem(&python_codes, &python->digest.hash, &code->id, BPF_NOEXIST);
	return code->id;
}

VERIFIED_ONCE(1) long python_code_id(uint64_t slot)
{
	struct python_walker *python = python_of(slot);
	uint32_t *id;

	if (!python)
		return 0;
	id = bpf_map_lookup_elem(&python_codes, &python->digest.hash);
	return id ? *id : announce(python);
}
