/* BPF programs and maps as plain data. Making them needs no kernel and no privilege. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

/* The code of the instruction that takes two places and loads 64 bits. BPF_IMM is 0. */
#define LOAD_WIDE (BPF_LD | BPF_DW)

/* In the offset of a call, until it is linked. */
#define CALL_TO_INLINE 1

struct map_spec {
	const char *name; /* programs refer to it by this */
	enum bpf_map_type type;
	uint32_t key_size, value_size, max_entries;
	uint32_t flags;
	/* An array of one value that programs address as a variable, with no lookup. */
	bool is_direct;
	const void *initial; /* a direct map's first value, or NULL for zeroes */
};

/*
 * A 64-bit load that the loader completes: BPF_PSEUDO_MAP_FD, or for a direct map
 * BPF_PSEUDO_MAP_VALUE, whose offset is already in the second instruction.
 */
struct map_reference {
	uint32_t instruction;
	const char *name;
};

/* A reference that is no map: the kernel fills in where its task_struct has `comm`. */
#define TASK_COMM_OFFSET "task_comm_offset"

/* For func_info and the BTF that goes with it. The first is the entry point. */
struct program_function {
	uint32_t instruction;
	const char *name;
	int global_arguments; /* of a VERIFIED_ONCE function; -1 for a static one */
	bool is_on_word;      /* the first argument is a pointer */
};

struct program_comment {
	uint32_t instruction;
	const char *text;
};

struct program {
	VEC(struct bpf_insn) instructions;
	VEC(struct map_reference) references;
	VEC(struct program_function) functions;
	VEC(struct program_comment) comments; /* in instruction order, for listings */
};

/*
 * Appends the functions of bpf/ that the program reaches, and completes each call and function
 * address among the references. What stays there refers to maps.
 */
int program_link(struct program *program, struct error *err);

/* A program whose entry point is the function of that name in bpf/. */
int program_from_routine(const char *name, struct program *program, struct error *err);
/* Before linking: one instruction becomes `count`, for the caller to fill in. */
void program_widen(struct program *program, uint32_t at, uint32_t count);
void program_free(struct program *program);
