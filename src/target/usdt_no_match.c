/* Why a USDT probe matched nothing, and what the user may have meant. */
#include <errno.h>
#include <string.h>

#include "base/similar.h"
#include "target/libraries.h"
#include "target/target_private.h"
#include "target/usdt.h"

#define MAX_SUGGESTIONS 3

struct suggestion {
	const struct note *note;
	size_t distance;
};

struct suggestions {
	struct suggestion items[MAX_SUGGESTIONS]; /* nearest first */
	size_t count;
};

static const struct notes *notes_of(struct image *image)
{
	const struct notes *notes;
	struct error ignored;

	image_notes(image, &notes, &ignored);
	return notes;
}

/* SIZE_MAX if it is too far to be a slip. */
static size_t distance_to(const char *wanted, const char *name)
{
	size_t distance;

	if (probe_name_matches(wanted, name))
		return 0;
	distance = edit_distance(wanted, name);
	if (distance <= 1 + strlen(wanted) / 4)
		return distance;
	return strlen(wanted) > 2 && strcasestr(name, wanted) ? distance : SIZE_MAX;
}

static void consider(struct suggestions *best, const struct probe_spec *spec,
		     const struct note *note)
{
	size_t of_name = distance_to(spec->name, note->name);
	size_t of_provider = distance_to(spec->provider, note->provider);
	struct suggestion candidate = { note, of_name + of_provider };
	size_t place = best->count;

	if (of_name == SIZE_MAX || (of_provider == SIZE_MAX && (of_name || is_glob(spec->name))))
		return;
	if (of_provider == SIZE_MAX)
		candidate.distance = strlen(spec->provider);
	for (size_t i = 0; i < best->count; i++)
		if (!strcmp(best->items[i].note->name, note->name) &&
		    !strcmp(best->items[i].note->provider, note->provider))
			return;
	if (best->count < MAX_SUGGESTIONS)
		best->count++;
	for (; place && best->items[place - 1].distance > candidate.distance; place--)
		if (place < MAX_SUGGESTIONS)
			best->items[place] = best->items[place - 1];
	if (place < MAX_SUGGESTIONS)
		best->items[place] = candidate;
}

static bool suggest_names(const struct search *search, struct buffer *out)
{
	struct suggestions best = { 0 };

	vec_for_each(image, &search->images)
		vec_for_each(note, notes_of(*image))
			consider(&best, &search->spec, note);
	for (size_t i = 0; i < best.count; i++)
		buffer_printf(out, "%s%s:%s",
			      !i		   ? "; did you mean "
			      : i + 1 < best.count ? ", "
						   : " or ",
			      best.items[i].note->provider, best.items[i].note->name);
	if (best.count)
		buffer_add_byte(out, '?');
	return best.count;
}

static bool suggest_function(const struct search *search, const struct images *homes,
			     struct buffer *out)
{
	const char *name = search->spec.name;

	vec_for_each(image, homes) {
		const struct symbol *symbol;

		if (image_find_symbol(*image, name, &symbol) == -ENOENT ||
		    (symbol->type != STT_FUNC && symbol->type != STT_GNU_IFUNC))
			continue;
		buffer_printf(out, "; %s is a function, not a USDT probe: use uprobe:%s:%s", name,
			      search->spec.file ?: (*image)->path, name);
		return true;
	}
	return false;
}

static bool tell_of_no_probes(const struct images *homes, struct buffer *out)
{
	struct image *home = homes->count ? homes->items[0] : NULL;

	vec_for_each(image, homes)
		if (notes_of(*image)->count)
			return false;
	if (!home)
		return false;
	if (notes_of(home)->why_none)
		buffer_printf(out, ": %s has no sites, as %s", home->path,
			      notes_of(home)->why_none);
	else if (short_name_matches("libc", home->path))
		buffer_printf(
			out,
			": this libc (%s) was built without probes; use a glibc configured with "
			"--enable-systemtap, as Fedora's and RHEL's are, or trace a function, "
			"as in uprobe:libc:malloc",
			home->path);
	else
		buffer_printf(out,
			      ": %s was built without probes; use a build that has them (often "
			      "--enable-dtrace), or trace a function with uprobe:%s:FUNCTION",
			      home->path, home->path);
	return true;
}

/* A file that has the probe, but that the target does not map yet. */
static bool suggest_file(const struct search *search, const struct images *homes,
			 struct buffer *out)
{
	const struct probe_spec *spec = &search->spec;

	vec_for_each(image, homes) {
		vec_for_each(note, notes_of(*image)) {
			if (!probe_name_matches(spec->provider, note->provider) ||
			    !probe_name_matches(spec->name, note->name))
				continue;
			buffer_printf(out,
				      " in the target's files; if it loads or runs %s later, write "
				      "%s:%s:%s or add --wait",
				      (*image)->path, (*image)->path, spec->provider, spec->name);
			return true;
		}
	}
	return false;
}

static void suggest_listing(const struct search *search, struct buffer *out)
{
	const struct target_options *options = search->target->options;

	if (search->spec.file) {
		buffer_printf(out, "; 'sdtrace list %s' shows what it has", search->spec.file);
		return;
	}
	if (options->pid)
		buffer_printf(out, "; 'sdtrace list -p %d' shows what there is", options->pid);
	else if (options->command)
		buffer_printf(out, " in %s or its libraries", options->command[0]);
	else
		buffer_add_text(out, " in any running process");
	buffer_add_text(out, ". If it is in a file that is loaded or run later, write "
			     "FILE:PROVIDER:NAME or add --wait");
}

int usdt_explain_no_match(struct search *search, struct error *err)
{
	const struct images *homes = &search->images;
	struct images of_provider = { 0 };
	struct buffer out = { 0 };

	if (!search->spec.file) {
		files_of_provider(search->target->files, search->spec.provider, &of_provider);
		homes = &of_provider;
	}
	buffer_printf(&out, "no probe matches '%s'", search->spec.text);
	if (!suggest_function(search, homes, &out) && !suggest_file(search, homes, &out) &&
	    !suggest_names(search, &out) && !tell_of_no_probes(homes, &out))
		suggest_listing(search, &out);
	error_set(err, ENOENT, "%s", buffer_text(&out));
	buffer_free(&out);
	vec_free(&of_provider);
	return -ENOENT;
}
