/*
 * What the unwinder works on, the same in the kernel and in user space.
 *
 * A frame is one word: a file's id and an offset in that file. So it means the same in every
 * process, and still does when the process is gone. Each file has a table that gives the rule for
 * an offset, and a rule says how to get from a frame's registers to its caller's.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FRAME_OFFSET_BITS 48
#define FRAME_OFFSET_MASK ((1ULL << FRAME_OFFSET_BITS) - 1)
/* The frame is at this very instruction. Without it, it is at the call before the offset. */
#define FRAME_IS_EXACT (1ULL << 63)

/* Ids that name no file say what else the word is. */
enum frame_id {
	FRAME_ID_ADDRESS, /* the run-time address of the frame before */
	FRAME_ID_BINDING, /* the function of that binding, which has just returned */
	/* python.h has these. */
	FRAME_ID_PYTHON,
	FRAME_ID_PYTHON_PLACE,
	FRAME_ID_PYTHON_LINE, /* only in user space: a function, file and line, by number */
	FRAME_ID_FIRST_FILE = 16,
	FRAME_ID_COUNT = 1 << 15,
};

static inline uint32_t frame_id(uint64_t frame)
{
	return (frame >> FRAME_OFFSET_BITS) & (FRAME_ID_COUNT - 1);
}

static inline uint64_t frame_make(uint64_t id, uint64_t offset)
{
	return (id << FRAME_OFFSET_BITS) + offset;
}

enum walk_end {
	WALK_GOES_ON,
	WALK_COMPLETE,
	WALK_DEFERRED, /* the kernel lacks a table: user space finishes the walk */
	WALK_AT_LIMIT,
	WALK_NO_RULE,
	WALK_NO_FILE,
	WALK_UNSUPPORTED_RULE,
	WALK_UNSUPPORTED_MACHINE,
	WALK_LOST_REGISTER,
	WALK_NO_FRAME_POINTER,
	WALK_NOT_CODE,
	WALK_CORRUPT,
	WALK_UNREADABLE,
	WALK_PAST_SAMPLE,
	WALK_LOST_RETURN,
	WALK_BUSY,
	WALK_RING_FULL,
	WALK_TABLES_FULL,
	WALK_MEMORY_FULL,
	WALK_WITHOUT_PYTHON,
	WALK_END_COUNT,
};

enum unwind_machine {
	UNWIND_X86_64 = 62, /* as in e_machine */
	UNWIND_I386 = 3,
	UNWIND_AARCH64 = 183,
};

static inline bool unwind_knows_machine(uint16_t machine)
{
	return machine == UNWIND_X86_64 || machine == UNWIND_I386 || machine == UNWIND_AARCH64;
}

/* Besides pc and sp, only the registers that compilers and ld.so base a frame on are followed. */
enum kept_register {
	KEPT_FP,
	KEPT_BX,
	KEPT_COUNT,
};

#define UNWIND_REGISTERS 32
#define AARCH64_LINK_REGISTER 30

/* DWARF numbers. */
static inline uint8_t unwind_sp_register(uint8_t machine)
{
	return machine == UNWIND_X86_64 ? 7 : machine == UNWIND_I386 ? 4 : 31;
}

static inline uint8_t unwind_kept_register(uint8_t machine, enum kept_register kept)
{
	if (machine == UNWIND_AARCH64)
		return kept == KEPT_FP ? 29 : 19;
	if (kept == KEPT_BX)
		return 3;
	return machine == UNWIND_I386 ? 5 : 6;
}

static inline uint8_t unwind_last_register(uint8_t machine)
{
	return machine == UNWIND_X86_64 ? 15 : machine == UNWIND_I386 ? 7 : 31;
}

static inline uint8_t unwind_word_size(uint8_t machine)
{
	return machine == UNWIND_I386 ? 4 : 8;
}

/* The canonical frame address (CFA) is the caller's stack pointer. */
enum rule_kind {
	RULE_FROM_SP,	    /* CFA = sp + cfa_offset */
	RULE_FROM_KEPT,	    /* CFA = kept[base] + cfa_offset */
	RULE_FROM_REGISTER, /* CFA = registers[base] + cfa_offset */
	RULE_LOAD_AT_SP,    /* CFA = *(sp + cfa_offset) + extra */
	RULE_LOAD_AT_FP,    /* CFA = *(fp + cfa_offset) + extra: a realigned stack */
	RULE_PLT,	    /* as RULE_FROM_SP, and a word more from byte `extra` of each 16 */
	RULE_FRAME_POINTER, /* no CFI: fp points at the caller's fp and the return address */
	RULE_SIGNAL,	    /* the interrupted registers are at sp + cfa_offset */
	RULE_END,	    /* `extra` is an enum walk_end */
};

enum saved_kind {
	SAVED_UNCHANGED,
	SAVED_AT_CFA,	   /* at CFA + offset */
	SAVED_AT_FP,	   /* at fp + offset */
	SAVED_IN_REGISTER, /* in registers[offset] */
	SAVED_NOWHERE,
};

struct unwind_rule {
	int32_t cfa_offset, return_offset, kept_offset[KEPT_COUNT];
	int16_t extra;
	uint8_t kind, base, return_kind, kept_kind[KEPT_COUNT];
	uint8_t is_common; /* CFA from sp or fp, and nothing saved but at the CFA */
};

/* Rules are shared by all tables, and these have fixed numbers. */
enum rule_number {
	RULE_NUMBER_PENDING, /* the table is not there yet */
	RULE_NUMBER_NONE,
	RULE_NUMBER_NO_FILE,
	RULE_NUMBER_FULL,
	RULE_NUMBER_FRAME_POINTER,
	RULE_NUMBER_FIRST_FREE,
	RULE_NUMBER_COUNT = 1 << 15,
};

/*
 * A table is 32-bit words. For each 64 KB page of the file, and for the end, one word gives the
 * position of its first row. A row is the low 16 bits of the offset where it starts, and then
 * the number of its rule. Each page has a row for its first byte.
 */
#define TABLE_PAGE_BITS 16

/* With no pages, `position` is the number of the rule for the whole file. Stored as one word. */
union table_place {
	struct {
		uint32_t position, page_count;
	};
	uint64_t word;
};

#define RULE_CACHE_BITS 16

/* An entry is a frame with its rule's number in bits 32 to 47: true for ever, too small to tear. */
static inline volatile uint64_t *rule_cache_entry(uint64_t *cache, uint64_t frame)
{
	return &cache[frame * 0x9e3779b97f4a7c15ULL >> (64 - RULE_CACHE_BITS)];
}

static inline bool cache_entry_is_for(uint64_t entry, uint64_t frame)
{
	return !((entry ^ frame) & ~(0xffffULL << 32));
}

/* Executable memory. Adding `to_frame` to an address in it makes a frame. */
struct code_region {
	uint64_t start, end, to_frame;
};

/* A return address that a uretprobe has replaced with that of its trampoline. */
struct hidden_return {
	uint64_t sp; /* at the function's entry */
	uint64_t address;
};

#define MAX_HIDDEN_RETURNS 64 /* the kernel's MAX_URETPROBE_DEPTH */

enum kept_state {
	KEPT_IS_VALUE,
	KEPT_IS_ADDRESS, /* of the value: most are never needed, so none is read before it is */
	KEPT_IS_LOST,
};

struct unwind_state {
	uint64_t pc, sp, kept[KEPT_COUNT];
	uint64_t address_mask; /* takes the signature off a return address */
	uint64_t trampoline;   /* or 0 */
	uint16_t frames_left;
	uint8_t machine, word_size;
	uint8_t kept_state[KEPT_COUNT];
	uint8_t is_exact;	   /* pc is no return address, and `registers` hold */
	uint8_t sp_is_lower_bound; /* an aarch64 frame record can be anywhere in its frame */
	uint8_t follows_fp, with_addresses;
	uint8_t met_signal;
	uint8_t hidden_return_count;
	uint32_t unused;
	uint64_t registers[UNWIND_REGISTERS];
};

_Static_assert(sizeof(struct unwind_rule) == 24, "shared with BPF");
_Static_assert(sizeof(struct unwind_state) == 320, "part of recordings");
