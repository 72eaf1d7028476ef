/*
 * The kernel counts a semaphore in the first writable mapping of its page of the file. While lld's
 * output is being loaded that is the RELRO segment, where the program never looks; afterwards it is
 * the right one. So the count that the kernel will take back is put there, before any code reads
 * it.
 *
 * That count is one for each breakpoint. Where segments share a page of the file, a site has one
 * in each, which the kernel counts once at loading and each time at removal. If the count ran out
 * it would leave the last breakpoint in, for the program to die of.
 */
#include "backend/semaphores.h"

#include <gelf.h>
#include <unistd.h>

static bool maps_offset(const GElf_Phdr *segment, uint64_t offset)
{
	uint64_t page = getpagesize();

	return segment->p_type == PT_LOAD && offset >= segment->p_offset / page * page &&
	       offset < ROUND_UP(segment->p_offset + segment->p_filesz, page);
}

bool semaphore_is_miscounted(const struct site *site)
{
	size_t copies = 0;

	if (!site->semaphore_offset)
		return false;
	vec_for_each(segment, &site->image->segments)
		copies += maps_offset(segment, site->offset) && !(segment->p_flags & PF_W);
	return site->semaphore_is_shadowed || copies > 1;
}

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
			if (tap->site->image != last && semaphore_is_miscounted(tap->site)) {
				add_start_gate(gates, tap->site->image);
				last = tap->site->image;
			}
		}
	}
}

static uintptr_t count_breakpoints(int memory, const struct site *site, uint64_t load_bias)
{
	const uint8_t *original = image_bytes(site->image, site->address, 1);
	uintptr_t count = 0;

	vec_for_each(segment, &site->image->segments) {
		uint64_t address = load_bias + segment->p_vaddr + site->offset - segment->p_offset;
		uint8_t present;

		if (original && maps_offset(segment, site->offset) &&
		    (!(segment->p_flags & PF_W) || segment->p_flags & PF_X) &&
		    pread(memory, &present, 1, (off_t)address) == 1)
			count += present != *original;
	}
	return count;
}

/* From a semaphore's address to the number of its breakpoints, as an integer. */
static void count_sites(const struct sites *sites, const struct arrival *arrival, int memory,
			struct table *counts)
{
	vec_for_each(site, sites) {
		struct table_entry *entry;

		if ((*site)->image != arrival->image || !(*site)->semaphore_offset)
			continue;
		entry = table_intern(counts, &(*site)->semaphore_address, sizeof(uint64_t));
		entry->value = (void *)((uintptr_t)entry->value +
					count_breakpoints(memory, *site, arrival->load_bias));
	}
}

void semaphores_repair_sites(const struct sites *sites, const struct arrival *arrival)
{
	int memory = arrival_open_memory(arrival);
	struct table counts = { 0 };

	if (memory < 0) {
		notice("cannot raise the semaphores of %s in process %d, so its guarded probes "
		       "will not fire there; run sdtrace as root",
		       arrival->image->path, arrival->pid);
		return;
	}
	count_sites(sites, arrival, memory, &counts);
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

void semaphores_repair(const struct plan *plan, const struct arrival *arrival)
{
	struct sites sites = { 0 };

	vec_for_each(group, &plan->groups)
		vec_for_each(tap, &group->taps)
			vec_push(&sites, (struct site *)tap->site);
	semaphores_repair_sites(&sites, arrival);
	vec_free(&sites);
}
