/* Why a function probe matched nothing, and what the user may have meant. */
#include <errno.h>
#include <string.h>

#include "base/similar.h"
#include "target/function_match.h"
#include "target/target_private.h"

static bool is_name(const char *name, const void *wanted)
{
	return !strcmp(name, wanted);
}

static bool defines(struct search *search, struct image *image)
{
	struct functions found = { 0 };
	bool has_any;

	functions_match(image, search->spec.name, false, &search->target->arena, &found);
	has_any = found.count;
	vec_free(&found);
	return has_any;
}

static struct image *find_definer(struct search *search, struct image *importer)
{
	struct files *files = search->target->files;
	struct images candidates = { 0 };
	struct image *definer = NULL;
	struct error ignored;

	vec_for_each(needed, &image_dynamic(importer)->needed)
		files_named(files, *needed, &candidates, &ignored);
	vec_for_each(image, &candidates)
		if (!definer && defines(search, *image))
			definer = *image;
	vec_free(&candidates);
	return definer;
}

/* Also for a library that has become a stub, as libpthread has. */
static bool suggest_library(struct search *search, struct buffer *out)
{
	const char *name = search->spec.name;

	vec_for_each(image, &search->images) {
		bool imports = image_find_import(*image, is_name, name);
		struct image *definer = is_glob(name) ? NULL : find_definer(search, *image);

		if (definer)
			buffer_printf(out, ": %s is defined in %s; use %s:%s:%s", name,
				      definer->path,
				      search->spec.kind == SITE_RETURN ? "uretprobe" : "uprobe",
				      definer->path, name);
		else if (imports)
			buffer_printf(out, ": %s only calls %s; name the library that defines it",
				      (*image)->path, name);
		if (definer || imports)
			return true;
	}
	return false;
}

/* 0 for a copy that the compiler specialised, or the name in some namespace or package. */
static size_t distance_to(const char *wanted, const char *name)
{
	size_t length = strlen(wanted), name_length = strlen(name);

	if (name_length > length && !strncmp(name, wanted, length) && strchr(".<", name[length]))
		return 0;
	if (name_length > length && !strcmp(name + name_length - length, wanted) &&
	    strchr(":.", name[name_length - length - 1]))
		return 0;
	if (name_length > length + 4 || length > name_length + 4)
		return SIZE_MAX;
	return edit_distance(wanted, name);
}

static bool suggest_name(struct search *search, struct buffer *out)
{
	const char *wanted = search->spec.name, *best = NULL;
	size_t least = 2 + strlen(wanted) / 4;
	struct arena arena = { 0 };

	vec_for_each(image, &search->images) {
		struct symbols symbols = image_symbols(*image);

		for (size_t i = 0; least && i < symbols.count; i++) {
			const char *name;
			size_t distance;

			if (!symbol_is_function(&symbols.items[i]))
				continue;
			name = symbol_spelling(symbols.items[i].name, strchr(wanted, '('), &arena);
			distance = distance_to(wanted, name);
			if (distance < least) {
				least = distance;
				best = name;
			}
		}
	}
	if (best)
		buffer_printf(out, "; did you mean %s?", best);
	arena_free(&arena);
	return best;
}

static void suggest_listing(struct search *search, struct buffer *out)
{
	struct image *image = search->images.count == 1 ? search->images.items[0] : NULL;
	GElf_Shdr header;

	if (image && !section_find(image->elf, ".symtab", &header) && !image_debug_file(image))
		buffer_printf(out,
			      ": %s is stripped; install its debug symbols, set DEBUGINFOD_URLS, "
			      "or give an address",
			      image->path);
	else
		buffer_add_text(out, "; it may have been inlined");
	buffer_printf(out, ". 'sdtrace list --functions %s' shows what there is",
		      search->spec.file ?: "FILE");
}

int function_explain_no_match(struct search *search, struct error *err)
{
	struct buffer out = { 0 };

	buffer_printf(&out, "no function matches '%s'", search->spec.text);
	if (search->spec.statement.source)
		buffer_add_text(&out, ": the file has no debug information, or no statement starts "
				      "there; try the next line");
	else if (!search->spec.name)
		buffer_add_text(&out, ": the address is not in the file's code");
	else if (!suggest_library(search, &out) && !suggest_name(search, &out))
		suggest_listing(search, &out);
	error_set(err, ENOENT, "%s", buffer_text(&out));
	buffer_free(&out);
	return -ENOENT;
}
