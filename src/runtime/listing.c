#include "runtime/listing.h"

#include "base/escape.h"

struct line {
	const char *name;
	const struct site *site;
};

static const char *probe_name(const struct site *site, struct arena *arena)
{
	if (site->kind == SITE_USDT)
		return arena_printf(arena, "usdt:%s:%s:%s", site->image->path, site->provider,
				    site->name);
	return arena_printf(arena, strchr(site->name, ':') ? "%s:%s:\"%s\"" : "%s:%s:%s",
			    site->kind == SITE_ENTRY ? "uprobe" : "uretprobe", site->image->path,
			    site->name);
}

static void add_line(const char *text, struct buffer *out)
{
	escape_line(out, text);
	buffer_add_byte(out, '\n');
}

static void add_arguments(const struct site *site, struct arena *arena, struct buffer *out)
{
	for (size_t i = 0; i < site_declared_count(site); i++) {
		const struct argument *argument = &site->arguments[i];
		const struct operand *operand = &argument->operand;
		const char *type = argument->c_type;

		if (!type && operand->is_float)
			type = operand->size == sizeof(float) ? "float" : "double";
		if (!type)
			type = arena_printf(arena, "%sint%u", operand->is_signed ? "" : "u",
					    operand->size * 8U);
		add_line(arena_printf(arena, "    %s %s", type, argument->name), out);
	}
}

static int compare_lines(const void *left, const void *right)
{
	return strcmp(((const struct line *)left)->name, ((const struct line *)right)->name);
}

void listing_print(const struct sites *sites, bool with_arguments, struct buffer *out)
{
	VEC(struct line) lines = { 0 };
	struct arena arena = { 0 };

	vec_for_each(site, sites)
		if (!(*site)->is_silent)
			vec_push(&lines, (struct line){ probe_name(*site, &arena), *site });
	vec_sort(&lines, compare_lines);
	vec_for_each(line, &lines) {
		if (line != lines.items && !compare_lines(line, line - 1))
			continue;
		add_line(line->name, out);
		if (with_arguments)
			add_arguments(line->site, &arena, out);
	}
	vec_free(&lines);
	arena_free(&arena);
}
