#include "stack/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_SCOPE_DEPTH 256

struct unit_range {
	uint64_t start, end;
	Dwarf_Die unit;
};

struct lines {
	VEC(struct unit_range) ranges; /* clang writes no .debug_aranges */
	struct arena paths;
};

static int compare_ranges(const void *left, const void *right)
{
	const struct unit_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

struct lines *lines_new(struct image *image)
{
	struct lines *lines = xcalloc(1, sizeof(*lines));
	Dwarf *dwarf = image_dwarf(image);
	Dwarf_CU *unit = NULL;
	struct unit_range range;

	while (dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &range.unit, NULL)) {
		Dwarf_Addr base;

		for (ptrdiff_t at = 0;
		     (at = dwarf_ranges(&range.unit, at, &base, &range.start, &range.end)) > 0;)
			if (range.start && range.start < range.end) /* 0: discarded code */
				vec_push(&lines->ranges, range);
	}
	vec_sort(&lines->ranges, compare_ranges);
	return lines;
}

void lines_free(struct lines *lines)
{
	if (!lines)
		return;
	vec_free(&lines->ranges);
	arena_free(&lines->paths);
	free(lines);
}

static Dwarf_Die *find_unit(struct lines *lines, uint64_t address)
{
	size_t low = 0, high = lines->ranges.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (lines->ranges.items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || address >= lines->ranges.items[low - 1].end)
		return NULL;
	return &lines->ranges.items[low - 1].unit;
}

static bool can_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_module ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
	       tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block;
}

/* Fills `path` with the entries from the unit's child down to the innermost at the address. */
static size_t find_scopes(Dwarf_Die *unit, uint64_t address, Dwarf_Die *path)
{
	size_t depth = 0, found = 0;

	if (dwarf_child(unit, &path[0]))
		return 0;
	for (;;) {
		bool holds = dwarf_haspc(&path[depth], address) > 0;

		if (holds)
			found = depth + 1;
		if ((holds || (!found && can_hold_functions(dwarf_tag(&path[depth])))) &&
		    depth + 1 < MAX_SCOPE_DEPTH && !dwarf_child(&path[depth], &path[depth + 1])) {
			depth++;
			continue;
		}
		if (holds)
			return found;
		while (dwarf_siblingof(&path[depth], &path[depth]))
			if (depth-- == found)
				return found;
	}
}

static const char *string_of(Dwarf_Die *entry, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static uint64_t number_of(Dwarf_Die *entry, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;

	dwarf_formudata(dwarf_attr(entry, name, &attribute), &number);
	return number;
}

static const char *full_path(struct lines *lines, Dwarf_Die *unit, const char *path)
{
	const char *folder = string_of(unit, DW_AT_comp_dir);

	/* A folder that is itself relative is already part of the path. */
	if (!path || path[0] == '/' || !folder || folder[0] != '/')
		return path;
	return arena_printf(&lines->paths, "%s/%s", folder, path);
}

void lines_at(struct lines *lines, uint64_t address, struct source_places *places)
{
	Dwarf_Die *unit = find_unit(lines, address), scopes[MAX_SCOPE_DEPTH];
	Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address) : NULL;
	struct source_place place = { 0 };
	Dwarf_Files *files;
	int number;

	if (!line || dwarf_lineno(line, &number) || dwarf_getsrcfiles(unit, &files, NULL))
		return;
	place.path = full_path(lines, unit, dwarf_linesrc(line, NULL, NULL));
	place.line = number;
	for (size_t depth = find_scopes(unit, address, scopes); depth--;) {
		Dwarf_Die *scope = &scopes[depth];

		if (dwarf_tag(scope) == DW_TAG_subprogram)
			break;
		if (dwarf_tag(scope) != DW_TAG_inlined_subroutine)
			continue;
		place.function =
			string_of(scope, DW_AT_linkage_name) ?: string_of(scope, DW_AT_name);
		vec_push(places, place);
		place.path = full_path(
			lines, unit,
			dwarf_filesrc(files, number_of(scope, DW_AT_call_file), NULL, NULL));
		place.line = number_of(scope, DW_AT_call_line);
	}
	vec_push(places, place);
}
