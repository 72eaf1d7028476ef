#include "query/shapes.h"

const struct event_shape *shape_of_span(struct shapes *shapes, const struct site *start,
					const struct value *label, bool has_retval)
{
	uintptr_t head[] = { (uintptr_t)start, has_retval };
	struct table_entry *entry;
	struct event_shape *shape;
	const char **names;

	shapes->identity.length = 0;
	buffer_add(&shapes->identity, head, sizeof(head));
	buffer_add(&shapes->identity, label->bytes, label->length);
	entry = table_intern(&shapes->by_identity, shapes->identity.data, shapes->identity.length);
	if (entry->value)
		return entry->value;

	names = arena_alloc(&shapes->arena, start->argument_count + 1, sizeof(*names));
	for (size_t i = 0; i < start->argument_count; i++)
		names[i] = start->arguments[i].name;
	names[start->argument_count] = "retval";
	entry->value = shape = arena_new(&shapes->arena, struct event_shape);
	*shape = (struct event_shape){
		.index = shapes->by_identity.entries.count - 1,
		.probe = arena_copy(&shapes->arena, label->bytes, label->length),
		.names = names,
		.value_count = start->argument_count + has_retval,
		.has_retval = has_retval,
		.site = start,
		.probe_index = selection_probe_index(shapes->selection, start),
	};
	return shape;
}

const struct event_shape *shape_of_site(struct shapes *shapes, const struct site *site)
{
	if (!shapes->latest || shapes->latest->site != site) {
		struct value label = value_of_text(VALUE_STRING, site->label);

		shapes->latest = shape_of_span(shapes, site, &label, site->kind == SITE_RETURN);
	}
	return shapes->latest;
}

void shapes_release(struct shapes *shapes)
{
	table_free(&shapes->by_identity);
	buffer_free(&shapes->identity);
	arena_free(&shapes->arena);
}
