#include "cmd/listing.h"

#include <inttypes.h>

#include "base/escape.h"
#include "output/text.h"
#include "sdt/fetch.h"
#include "target/arguments.h"

#define WIDEST_LABEL 72 /* one longer than this does not move the column */
#define OPERAND_COLUMN 34
#define FETCH_COLUMN 64

/* Text that is built to be escaped, measured or compared. */
struct scratch {
	struct buffer text, seen;
};

static void scratch_free(struct scratch *scratch)
{
	buffer_free(&scratch->text);
	buffer_free(&scratch->seen);
}

static const char *fetch_of(const struct site *site, const struct operand *operand,
			    struct buffer *text)
{
	struct fetch_site place = { site->image->arch, site->address, site->offset };

	text->length = 0;
	return fetch_add_argument(text, &place, operand) ? buffer_text(text) : NULL;
}

static const char *type_of(const struct site *site, size_t position, struct buffer *text)
{
	text->length = 0;
	argument_add_type(text, site, &site->arguments[position]);
	return buffer_text(text);
}

static void add_json_number(struct buffer *out, const char *key, uint64_t value)
{
	buffer_add_text(out, key);
	buffer_add_unsigned(out, value);
}

static void add_json_argument(struct buffer *out, const struct listed_site *listed, size_t position,
			      struct buffer *text)
{
	const struct operand *operand = &listed->as_noted[position].operand;

	escape_json_member(out, position ? ",{\"operand\":" : "{\"operand\":", operand->text);
	add_json_number(out, ",\"size\":", operand->size);
	buffer_add_text(out, operand->is_signed ? ",\"signed\":true" : ",\"signed\":false");
	buffer_add_text(out, operand->is_float ? ",\"float\":true" : ",\"float\":false");
	escape_json_member(out, ",\"fetch\":", fetch_of(listed->site, operand, text));
	escape_json_member(out, ",\"unavailable\":", operand->unavailable);
	escape_json_member(out, ",\"name\":", listed->site->arguments[position].name);
	escape_json_member(out, ",\"type\":", type_of(listed->site, position, text));
	buffer_add_byte(out, '}');
}

int listing_write_json(const struct listing *listing, struct writer *writer, struct error *err)
{
	struct buffer *out = &writer->pending, text = { 0 };
	int result = 0;

	for (size_t i = 0; !result && i < listing->count; i++) {
		const struct site *site = listing->items[i].site;

		escape_json_member(out, "{\"file\":", site->image->path);
		escape_json_member(out, ",\"arch\":", site->image->arch->name);
		escape_json_member(out, ",\"provider\":", site->provider);
		escape_json_member(out, ",\"name\":", site->name);
		add_json_number(out, ",\"address\":", site->address);
		add_json_number(out, ",\"offset\":", site->offset);
		add_json_number(out, ",\"semaphore\":", site->semaphore_address);
		add_json_number(out, ",\"semaphore_offset\":", site->semaphore_offset);
		buffer_add_text(out, ",\"args\":[");
		for (size_t position = 0; position < site->argument_count; position++)
			add_json_argument(out, &listing->items[i], position, &text);
		buffer_add_text(out, "]}\n");
		result = writer_commit(writer, err);
	}
	buffer_free(&text);
	return result;
}

/* At least two spaces. `line` is where the line began. */
static void pad_to(struct buffer *out, size_t line, size_t column)
{
	size_t width = text_width(out->data + line, out->length - line);

	buffer_add_repeated(out, ' ', width + 2 < column ? column - width : 2);
}

/* Types belong to sites: where they differ, each is shown once, as in s32|u8. */
static void add_types(struct buffer *out, const struct listed_site *sites, size_t count,
		      size_t position, struct scratch *scratch)
{
	bool is_unavailable = false;

	scratch->seen.length = 0;
	for (const struct listed_site *listed = sites; listed < sites + count; listed++) {
		const char *type;

		if (position >= listed->site->argument_count)
			continue;
		is_unavailable |= listed->as_noted[position].operand.kind == OPERAND_UNAVAILABLE;
		type = type_of(listed->site, position, &scratch->text);
		if (scratch->seen.length &&
		    memmem(scratch->seen.data, scratch->seen.length, type, strlen(type) + 1))
			continue;
		if (scratch->seen.length)
			buffer_add_byte(out, '|');
		buffer_add_text(out, type);
		buffer_add(&scratch->seen, type, strlen(type) + 1);
	}
	if (is_unavailable)
		buffer_add_text(out, " [unavailable]");
}

static void add_probe(struct buffer *out, const struct listed_site *sites, size_t count,
		      size_t column, struct scratch *scratch)
{
	const struct listed_site *fullest = sites;
	size_t line = out->length;

	for (size_t i = 1; i < count; i++)
		if (sites[i].site->argument_count > fullest->site->argument_count)
			fullest = &sites[i];
	escape_line(out, sites->site->label);
	pad_to(out, line, column + (count < 10) + (count < 100));
	buffer_add_unsigned(out, count);
	buffer_add_text(out, count == 1 ? " site   (" : " sites  (");
	for (size_t i = 0; i < fullest->site->argument_count; i++) {
		const char *name = fullest->site->arguments[i].name;

		if (i)
			buffer_add_text(out, ", ");
		if (strcmp(name, fullest->as_noted[i].name) != 0) {
			buffer_add_text(out, name);
			buffer_add_byte(out, ':');
		}
		add_types(out, sites, count, i, scratch);
	}
	buffer_add_text(out, ")\n");
}

static void add_site(struct buffer *out, const struct listed_site *listed, struct buffer *text)
{
	const struct site *site = listed->site;

	buffer_printf(out, "  site 0x%" PRIx64 " (offset 0x%" PRIx64 "), ", site->address,
		      site->offset);
	if (site->semaphore_offset)
		buffer_printf(out, "semaphore 0x%" PRIx64 " (offset 0x%" PRIx64 ")\n",
			      site->semaphore_address, site->semaphore_offset);
	else if (site->semaphore_address)
		buffer_printf(out, "semaphore 0x%" PRIx64 " (not in writable data)\n",
			      site->semaphore_address);
	else
		buffer_add_text(out, "no semaphore\n");
	for (size_t i = 0; i < site->argument_count; i++) {
		const struct operand *operand = &listed->as_noted[i].operand;
		size_t line = out->length;

		buffer_printf(out, "    %s:%s", site->arguments[i].name, type_of(site, i, text));
		pad_to(out, line, OPERAND_COLUMN);
		escape_line(out, operand->text);
		pad_to(out, line, FETCH_COLUMN);
		if (operand->unavailable)
			buffer_add_text(out, "unavailable: ");
		escape_line(out, operand->unavailable ?: fetch_of(site, operand, text)
						      ?: "(needs the BPF backend)");
		buffer_add_byte(out, '\n');
	}
}

static int compare_sites(const void *left, const void *right)
{
	const struct listed_site *a = left, *b = right;

	return strcmp(a->site->label, b->site->label) ?: a->position < b->position ? -1 : 1;
}

static size_t widest_label(const struct listing *listing, struct buffer *text)
{
	size_t widest = 0;

	vec_for_each(listed, listing) {
		size_t width;

		text->length = 0;
		escape_line(text, listed->site->label);
		width = text_width(text->data, text->length);
		if (width > widest && width <= WIDEST_LABEL)
			widest = width;
	}
	return widest;
}

int listing_write_text(struct listing *listing, bool verbose, struct writer *writer,
		       struct error *err)
{
	struct scratch scratch = { 0 };
	size_t column = widest_label(listing, &scratch.text) + 2;
	int result = 0;

	vec_sort(listing, compare_sites);
	for (size_t first = 0, count; !result && first < listing->count; first += count) {
		const struct listed_site *sites = &listing->items[first];

		for (count = 1; first + count < listing->count; count++)
			if (strcmp(sites[count].site->label, sites->site->label) != 0)
				break;
		add_probe(&writer->pending, sites, count, column, &scratch);
		for (size_t i = 0; verbose && i < count; i++)
			add_site(&writer->pending, &sites[i], &scratch.text);
		result = writer_commit(writer, err);
	}
	scratch_free(&scratch);
	return result;
}
