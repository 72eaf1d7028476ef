/*
 * The kernel stores zeros for memory that it cannot read, and says nothing. But it takes a page
 * fault, which perf can sample. A page that was only untouched faults once; a bad one faults at
 * every read. So each page is read twice, by the words of an array or by a number and its witness.
 * Some addresses fail without a fault, and are known by their value.
 */
#include "backend/tracefs/faults.h"

#include <string.h>

/* No architecture that we run on has smaller pages. */
#define SMALLEST_PAGE 4096
#define WORD sizeof(uint64_t)

void faults_move_to(struct faults *faults, uint64_t pc)
{
	if (faults->pc != pc)
		faults->count = 0;
	faults->pc = pc;
}

/* One system call can touch any number of pages. The latest are kept, as a probe may follow it. */
void faults_add(struct faults *faults, uint64_t address)
{
	address -= address % SMALLEST_PAGE;
	for (size_t i = faults->count; i-- > 0;) {
		if (faults->pages[i].address == address) {
			faults->pages[i].is_repeated = true;
			return;
		}
	}
	if (faults->count == MAX_FAULTED_PAGES)
		memmove(faults->pages, faults->pages + 1, --faults->count * sizeof(*faults->pages));
	faults->pages[faults->count].address = address;
	faults->pages[faults->count++].is_repeated = false;
}

/* Stacks begin just below the end of user space, which is a power of two. */
static bool is_outside_user_space(uint64_t page)
{
	uint64_t last = UINT64_MAX >> __builtin_clzll((uintptr_t)__builtin_frame_address(0));

#ifdef __x86_64__
	last -= SMALLEST_PAGE;
#endif
	return !page || page > last;
}

static bool is_bad(const struct faults *faults, uint64_t page, bool was_read_once)
{
	for (size_t i = 0; i < faults->count; i++)
		if (faults->pages[i].address == page &&
		    (faults->pages[i].is_repeated || was_read_once))
			return true;
	return faults->are_incomplete || is_outside_user_space(page);
}

static bool has_only_zeros(const uint8_t *bytes, size_t size)
{
	return !*bytes && !memcmp(bytes, bytes + 1, size - 1);
}

size_t faults_readable(const struct faults *faults, uint64_t address, const uint8_t *bytes,
		       size_t size)
{
	for (size_t from = 0, to; from < size; from = to) {
		size_t skipped = (address + from) % SMALLEST_PAGE;

		to = from + SMALLEST_PAGE - skipped < size ? from + SMALLEST_PAGE - skipped : size;
		if (has_only_zeros(bytes + from, to - from) &&
		    is_bad(faults, address + from - skipped,
			   size > WORD && from / WORD == (to - 1) / WORD))
			return from;
	}
	return size;
}
