/* The .note.stapsdt section: one note for each site of each USDT probe. */
#pragma once

#include "arch/arch.h"
#include "base/error.h"
#include "sdt/segments.h"

struct note {
	const char *provider, *name, *operands; /* live as long as the Elf */
	uint64_t address, offset;
	uint64_t semaphore_address; /* 0 if none */
	uint64_t semaphore_offset;  /* 0 if none, or if it lies where the kernel cannot count */
	/* An earlier writable segment maps the semaphore's page too, as lld arranges it. */
	bool semaphore_is_shadowed;
};

struct notes {
	struct note *items;
	size_t count, capacity;
	enum syntax syntax;   /* of all the notes together */
	const char *why_none; /* if the file has notes but cannot have sites; else NULL */
};

/*
 * Reads the sites in file order, without those of discarded code. The message for a damaged file
 * does not name it. Free with vec_free(), after a failure too.
 */
int notes_read(Elf *elf, const struct arch *arch, const struct segments *segments,
	       struct notes *notes, struct error *err);
