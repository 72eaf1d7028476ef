/* USDT notes to sites. */
#include "target/usdt.h"

#include <inttypes.h>
#include <string.h>

#include "target/target_private.h"

struct site *usdt_site_new(struct image *image, const struct note *note, struct arena *arena)
{
	struct site *site = arena_new(arena, struct site);
	struct operand operands[MAX_ARGUMENTS];
	size_t count = image_operands(image, note, operands, MAX_ARGUMENTS, arena);
	char *label = arena_alloc(arena, strlen(note->provider) + strlen(note->name) + 2, 1);

	stpcpy(stpcpy(stpcpy(label, note->provider), ":"), note->name);
	*site = (struct site){
		.kind = SITE_USDT,
		.image = image,
		.provider = note->provider,
		.name = note->name,
		.label = label,
		.address = note->address,
		.offset = note->offset,
		.named_address = note->address,
		.semaphore_address = note->semaphore_address,
		.semaphore_offset = note->semaphore_offset,
		.semaphore_is_shadowed = note->semaphore_is_shadowed,
		.argument_count = count < MAX_ARGUMENTS ? count : MAX_ARGUMENTS,
	};
	site->arguments = arena_alloc(arena, site->argument_count, sizeof(*site->arguments));
	for (size_t i = 0; i < site->argument_count; i++)
		site->arguments[i] = argument_plain(i, &operands[i]);
	return site;
}

/* A breakpoint anywhere but on the no-op could land inside an instruction. */
static bool is_safe(struct search *search, const struct image *image, const struct note *note)
{
	const struct arch *arch = image->arch;
	const uint8_t *code;

	if (search->target->options->inspect_only || !arch_is_attachable(arch))
		return true;
	code = image_bytes(image, note->address, arch->nop_size);
	if (!code || note->address % arch->nop_size ||
	    memcmp(code, arch->nop, arch->nop_size) != 0) {
		search_refuse(
			search,
			"%s:%s at 0x%" PRIx64 " in %s is not on a no-op (nop) instruction, so "
			"probing it could crash the program; the file was changed after it was "
			"linked, so build it again",
			note->provider, note->name, note->address, image->path);
		return false;
	}
	if (note->semaphore_address && !note->semaphore_offset) {
		search_refuse(
			search,
			"the kernel cannot raise the semaphore of %s:%s in %s, which is not in "
			"the file's writable data; define it in the .probes section",
			note->provider, note->name, image->path);
		return false;
	}
	return true;
}

static bool is_repeat(struct table *seen, const struct site *site, struct buffer *key)
{
	struct table_entry *entry;
	bool was_seen;

	key->length = 0;
	buffer_add(key, &site->offset, sizeof(site->offset));
	buffer_add_text(key, site->label);
	entry = table_intern(seen, key->data, key->length);
	was_seen = entry->value;
	entry->value = seen;
	return was_seen;
}

static bool is_python_3_11(struct image *image)
{
	const struct symbol *symbol;
	const uint8_t *bytes;
	uint32_t version;

	if (image_find_symbol(image, "Py_Version", &symbol))
		return false;
	bytes = image_bytes(image, symbol->address, sizeof(version));
	if (bytes)
		memcpy(&version, bytes, sizeof(version));
	return bytes && version >> 16 == (3 << 8 | 11);
}

/* Python 3.11 reaches its function probes only on the slow path that the line probe turns on. */
static bool needs_python_line(const struct search *search, struct image *image)
{
	bool has_function_probe = false;

	vec_for_each(site, &search->sites) {
		const char *label = (*site)->image == image ? (*site)->label : "";

		if (!strcmp(label, "python:line"))
			return false;
		has_function_probe |= !strcmp(label, "python:function__entry") ||
				      !strcmp(label, "python:function__return");
	}
	return has_function_probe && !search->target->options->inspect_only &&
	       is_python_3_11(image);
}

static void add_python_line(struct search *search, struct image *image, const struct notes *notes)
{
	vec_for_each(note, notes) {
		struct site *site;

		if (strcmp(note->provider, "python") != 0 || strcmp(note->name, "line") != 0 ||
		    !is_safe(search, image, note))
			continue;
		site = usdt_site_new(image, note, &search->target->arena);
		site->is_silent = true;
		site->argument_count = 0;
		vec_push(&search->sites, site);
		return;
	}
}

int usdt_find_sites(struct search *search, struct image *image, struct error *err)
{
	const struct probe_spec *spec = &search->spec;
	struct target *target = search->target;
	struct buffer key = { 0 };
	struct table seen = { 0 };
	const struct notes *notes;
	int result = image_notes(image, &notes, err);

	vec_for_each(note, notes) {
		struct site *site;

		if (!probe_name_matches(spec->provider, note->provider) ||
		    !probe_name_matches(spec->name, note->name) || !is_safe(search, image, note))
			continue;
		site = usdt_site_new(image, note, &target->arena);
		/* Folding identical functions leaves several notes of one probe at one address. */
		if (is_repeat(&seen, site, &key))
			continue;
		signatures_apply(&target->signatures, site);
		vec_push(&search->sites, site);
	}
	if (needs_python_line(search, image))
		add_python_line(search, image, notes);
	table_free(&seen);
	buffer_free(&key);
	return result;
}
