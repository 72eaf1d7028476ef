/*
 * Each event is slow to close, and costs a descriptor for each thread on each CPU. Sites can share
 * one if their fields have the same names and types, so an event has as many fields of each class
 * as any of its sites needs, and the others fill them with what costs nothing to fetch.
 */
#include "backend/tracefs/formats.h"

#include <errno.h>
#include <event-parse.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_FORMAT_SIZE (1 << 20)

static const struct {
	char letter;
	const char *type, *filler;
} classes[FIELD_CLASS_COUNT] = {
	[FIELD_8] = { 'b', "x8", "\\0" },
	[FIELD_16] = { 'h', "x16", "\\0" },
	[FIELD_32] = { 'w', "x32", "\\0" },
	[FIELD_64] = { 'q', "x64", "\\0" },
	[FIELD_ARRAY] = { 'a', "x64", NULL },
	[FIELD_WITNESS] = { 'r', "string", "$comm" },
	[FIELD_STRING] = { 's', "string", "$comm" },
	[FIELD_OPEN_ENDED] = { 't', "string", "$comm" },
};

static bool can_share(const struct site_fetch *a, const struct site_fetch *b)
{
	return a->site->uses_trampoline == b->site->uses_trampoline &&
	       a->site->is_silent == b->site->is_silent && a->array_size == b->array_size &&
	       a->fields[FIELD_ARRAY].count == b->fields[FIELD_ARRAY].count;
}

static struct record_format *format_for(struct formats *formats, const struct site_fetch *fetch)
{
	vec_for_each(format, &formats->all)
		if (can_share(format->first, fetch))
			return format;
	definitions_new_event(&formats->definitions);
	vec_push(&formats->all, { .first = fetch });
	return vec_last(&formats->all);
}

static void make_room(struct record_format *format, const struct site_fetch *fetch)
{
	format->site_count++;
	for (int class = 0; class < FIELD_CLASS_COUNT; class ++)
		if (format->counts[class] < fetch->fields[class].count)
			format->counts[class] = fetch->fields[class].count;
}

static bool has_strings(const struct record_format *format)
{
	return format->counts[FIELD_WITNESS] || format->counts[FIELD_STRING] ||
	       format->counts[FIELD_OPEN_ENDED];
}

static void write_fields(const struct record_format *format, const struct site_fetch *fetch,
			 size_t number, struct buffer *out)
{
	if (format->site_count > 1)
		buffer_printf(out, "site=\\%zu:u32 ", number);
	buffer_add_text(out, "name=$comm:string");
	for (int class = 0; class < FIELD_CLASS_COUNT; class ++) {
		for (int i = 0; i < format->counts[class]; i++) {
			buffer_printf(out, " %c%d=%s:%s", classes[class].letter, i,
				      i < fetch->fields[class].count ? fetch->fields[class].items[i]
								     : classes[class].filler,
				      classes[class].type);
			if (class == FIELD_ARRAY)
				buffer_printf(out, "[%u]", fetch->array_size / 8);
		}
	}
	if (has_strings(format))
		buffer_add_text(out, " end=$comm:string");
}

static bool locate(struct tep_event *event, const char *name, struct record_format *format,
		   uint16_t *offset)
{
	const struct tep_format_field *field = tep_find_field(event, name);

	if (!field)
		return false;
	*offset = field->offset;
	if (format->fixed_size < (uint32_t)(field->offset + field->size))
		format->fixed_size = field->offset + field->size;
	return true;
}

static bool locate_all(struct tep_event *event, struct record_format *format)
{
	const char *pc = format->first->site->uses_trampoline ? "__probe_func" : "__probe_ip";
	bool is_complete =
		locate(event, pc, format, &format->pc) &&
		(format->site_count == 1 || locate(event, "site", format, &format->site)) &&
		locate(event, "name", format, &format->comm) &&
		(!has_strings(format) || locate(event, "end", format, &format->end));

	for (int class = 0; class < FIELD_CLASS_COUNT; class ++) {
		for (int i = 0; i < format->counts[class]; i++) {
			char name[16];

			snprintf(name, sizeof(name), "%c%d", classes[class].letter, i);
			is_complete &= locate(event, name, format, &format->fields[class][i]);
		}
	}
	format->id = event->id;
	return is_complete;
}

static bool parse_format(struct buffer *text, const char *group, struct record_format *format)
{
	struct tep_handle *tep = tep_alloc();
	struct tep_event *event = NULL;
	bool is_understood;

	if (!tep)
		out_of_memory();
	is_understood = !tep_parse_format(tep, &event, text->data, text->length, group) &&
			locate_all(event, format);
	tep_free(tep);
	return is_understood;
}

static int read_format(struct formats *formats, struct record_format *format, struct error *err)
{
	const struct definitions *definitions = &formats->definitions;
	struct buffer text = { 0 };
	char path[80];
	int fd, result;

	snprintf(path, sizeof(path), "events/%s/e%td/format", definitions->group,
		 format - formats->all.items);
	fd = openat(definitions->root_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno(err, "cannot open tracefs's %s", path);
	result = buffer_read(&text, fd, MAX_FORMAT_SIZE);
	close(fd);
	if (result || !parse_format(&text, definitions->group, format))
		result = error_set(err, EPROTO,
				   "cannot make sense of tracefs's %s; use --backend bpf", path);
	buffer_free(&text);
	return result;
}

static int define_sites(struct formats *formats, struct error *err)
{
	struct buffer fields = { 0 };
	int result = 0;

	for (size_t i = 0; i < formats->sites.count && !result; i++) {
		const struct site_fetch *fetch = &formats->sites.items[i];
		const struct record_format *format = format_for(formats, fetch);

		fields.length = 0;
		write_fields(format, fetch, i, &fields);
		result = definitions_add(&formats->definitions, format - formats->all.items,
					 fetch->site, buffer_text(&fields), err);
	}
	buffer_free(&fields);
	return result;
}

int formats_define(struct formats *formats, const struct sites *sites, struct error *err)
{
	int result = definitions_open(&formats->definitions, err);

	if (result)
		return result;
	vec_for_each(site, sites) {
		vec_push(&formats->sites, { 0 });
		site_fetch_init(vec_last(&formats->sites), *site, &formats->arena);
	}
	vec_for_each(fetch, &formats->sites)
		make_room(format_for(formats, fetch), fetch);
	result = define_sites(formats, err);
	for (size_t i = 0; i < formats->all.count && !result; i++) {
		result = read_format(formats, &formats->all.items[i], err);
		if (!result)
			result = definitions_hold(&formats->definitions, i, err);
	}
	return result;
}

void formats_release(struct formats *formats)
{
	definitions_close(&formats->definitions);
	vec_free(&formats->sites);
	vec_free(&formats->all);
	arena_free(&formats->arena);
}

bool formats_identify(const struct formats *formats, struct raw_record *record)
{
	uint32_t number;
	uint16_t id;

	if (record->size < sizeof(id))
		return false;
	memcpy(&id, record->bytes, sizeof(id));
	vec_for_each(format, &formats->all) {
		if (format->id != id || record->size < format->fixed_size)
			continue;
		number = format->first - formats->sites.items;
		if (format->site_count > 1)
			memcpy(&number, record->bytes + format->site, sizeof(number));
		if (number >= formats->sites.count)
			return false;
		record->format = format;
		record->fetch = &formats->sites.items[number];
		return true;
	}
	return false;
}
