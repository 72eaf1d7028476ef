/*
 * Stacks as blobs. Generated code calls
 *
 *	void stack_capture(struct pt_regs *context, struct blob *out, uint64_t frames,
 *			   uint64_t mode, uint64_t slot);
 *	uint64_t stack_depth(struct blob *stack);
 *
 * or, with the same arguments, stack_capture_with_python() or stack_capture_raw().
 * `frames` and `mode` are constants, and `out` is map memory with stack_blob_capacity() bytes.
 * `mode` also carries the STACK_AT_ flags. No other hit in flight has the same `slot`. The
 * generated code around it uses 64 bytes of BPF stack, or 192 inside loops. Blobs with the same
 * bytes are one map key.
 */
#pragma once

#include <stdint.h>

enum stack_mode {
	STACK_MODE_AUTO,
	STACK_MODE_FP,
	STACK_MODE_RAW,
	STACK_MODE_MASK = 0xff,

	STACK_AT_TRAMPOLINE = 0x100, /* the hit is a kernel uretprobe */
	STACK_AT_32_BIT = 0x200,     /* the site is in 32-bit code */
	/* Keep run-time addresses, which makes the stacks of different processes differ. */
	STACK_WITH_ADDRESSES = 0x400,
};

#define DEFAULT_STACK_FRAMES 128
#define MAX_STACK_FRAMES 1024
#define RAW_STACK_BYTES 65536

static inline uint32_t stack_blob_capacity(uint32_t frames, uint32_t mode)
{
	if ((mode & STACK_MODE_MASK) == STACK_MODE_RAW)
		return RAW_STACK_BYTES;
	return 24 + frames * (mode & STACK_WITH_ADDRESSES ? 16 : 8);
}
