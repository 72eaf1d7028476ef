/*
 * The kernel counts a semaphore in the first writable mapping of its page of the file. While lld's
 * output is being loaded that is the RELRO segment, where the program never looks; afterwards it is
 * the right one. So the count that the kernel will take back is put there, before any code reads
 * it.
 */
#include "backend/semaphores.h"

#include <gelf.h>
#include <unistd.h>

static uint64_t initializer_of(const struct image *image)
{
	GElf_Shdr header;

	return section_find(image->elf, ".init", &header) ? header.sh_addr : 0;
}

static void add_start_gate(struct gates *gates, struct image *image)
{
	uint64_t address = image_dynamic(image)->is_program ? 0 : initializer_of(image);
	GElf_Ehdr header;

	if (!address && gelf_getehdr(image->elf, &header))
		address = header.e_entry;
	gates_add(gates, GATE_START, image, address, "the start of a file with semaphores");
}

void semaphores_add_gates(struct gates *gates, const struct tap_group *groups, size_t count)
{
	const struct image *last = NULL;

	for (size_t i = 0; i < count; i++) {
		vec_for_each(tap, &groups[i].taps) {
			if (tap->site->semaphore_is_shadowed && tap->site->image != last) {
				add_start_gate(gates, tap->site->image);
				last = tap->site->image;
			}
		}
	}
}

/* From a semaphore's address to the number of its taps, as an integer. */
static void count_taps(const struct plan *plan, const struct image *image, struct table *counts)
{
	vec_for_each(group, &plan->groups) {
		vec_for_each(tap, &group->taps) {
			const struct site *site = tap->site;
			struct table_entry *entry;

			if (site->image != image || !site->semaphore_is_shadowed)
				continue;
			entry = table_intern(counts, &site->semaphore_address, sizeof(uint64_t));
			entry->value = (void *)((uintptr_t)entry->value + 1);
		}
	}
}

void semaphores_repair(const struct plan *plan, const struct arrival *arrival)
{
	int memory = arrival_open_memory(arrival);
	struct table counts = { 0 };

	if (memory < 0) {
		notice("cannot raise the semaphores of %s in process %d, so its guarded probes "
		       "will "
		       "not fire there; run sdtrace as root",
		       arrival->image->path, arrival->pid);
		return;
	}
	count_taps(plan, arrival->image, &counts);
	table_for_each(entry, &counts) {
		uint16_t wanted = (uintptr_t)entry->value, present;
		uint64_t address;

		memcpy(&address, entry->key, sizeof(address));
		address += arrival->load_bias;
		if (pread(memory, &present, sizeof(present), (off_t)address) == sizeof(present) &&
		    present < wanted && pwrite(memory, &wanted, sizeof(wanted), (off_t)address) < 0)
			notice("cannot raise a semaphore in process %d", arrival->pid);
	}
	table_free(&counts);
	close(memory);
}
