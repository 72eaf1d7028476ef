/* Functions to sites. */
#include <string.h>

#include "arch/convention.h"
#include "target/function_match.h"
#include "target/target_private.h"

#define DEFAULT_ARGUMENTS 6

static void add_site(struct search *search, struct image *image, const struct function *function)
{
	const struct convention *convention = convention_of_c(image->arch);
	struct value_shape word = shape_of_integer(image->arch, image->arch->word_size, true);
	struct placer placer = { .convention = convention };
	struct arena *arena = &search->target->arena;
	struct site *site = arena_new(arena, struct site);
	struct operand operand = convention_result(convention, &word);
	bool is_return = search->spec.kind == SITE_RETURN;

	*site = (struct site){ .kind = search->spec.kind,
			       .image = image,
			       .name = function->name,
			       .address = function->address,
			       .named_address = function->address,
			       .uses_trampoline = is_return,
			       .retval = argument_plain(0, &operand) };
	site->retval.name = "retval";
	site->label = arena_printf(arena, "%s:%s:%s", is_return ? "uretprobe" : "uprobe",
				   basename(image->path), function->name);
	site->arguments = arena_alloc(arena, DEFAULT_ARGUMENTS, sizeof(*site->arguments));
	for (; !is_return && site->argument_count < DEFAULT_ARGUMENTS; site->argument_count++) {
		operand = placer_next(&placer, &word);
		site->arguments[site->argument_count] =
			argument_plain(site->argument_count, &operand);
	}
	if (image_offset_of(image, site->address, &site->offset))
		vec_push(&search->sites, site);
}

int function_find_sites(struct search *search, struct image *image, struct error *err)
{
	struct functions found = { 0 };

	(void)err;
	if (!convention_of_c(image->arch) || !search->spec.name || search->spec.offset) {
		search_refuse(search, "cannot check the instructions of %s", image->path);
		return 0;
	}
	functions_match(image, search->spec.name, &search->target->arena, &found);
	vec_for_each(function, &found)
		add_site(search, image, function);
	vec_free(&found);
	return 0;
}
