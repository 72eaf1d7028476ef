/*
 * The gzipped protocol buffer that pprof reads (profile.proto in github.com/google/pprof). Fields
 * may come in any order, so each string, function and location is written when first needed.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "base/escape.h"
#include "base/table.h"
#include "output/format.h"
#include "output/profile.h"
#include "output/render.h"

enum profile_field {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_COMMENT = 13,
};

enum part_field {
	ANY_ID = 1,
	TYPE_NAME = 1,
	TYPE_UNIT = 2,
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUE = 2,
	SAMPLE_LABEL = 3,
	LABEL_KEY = 1,
	LABEL_TEXT = 2,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_HAS_FUNCTIONS = 7,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,
	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,
	FUNCTION_NAME = 2,
	FUNCTION_FILE = 4,
};

enum wire_type {
	WIRE_NUMBER = 0,
	WIRE_BYTES = 2,
};

#define GZIP_WINDOW_BITS (15 + 16)
#define GZIP_STEP 65536

struct pprof {
	struct buffer message;
	/* By their encoding. Each one's id is its position, from 1; a string's, from 0. */
	struct table strings, mappings, functions, locations;
	struct table
		frames; /* to a location's id; by the bytes of the frame's pointers and numbers */
	struct buffer text, part, line;
};

static void add_number(struct buffer *out, unsigned int field, uint64_t number)
{
	buffer_add_byte(out, (char)(field << 3 | WIRE_NUMBER));
	buffer_add_uleb128(out, number);
}

/* Empties `part`. */
static void add_part(struct buffer *out, unsigned int field, struct buffer *part)
{
	buffer_add_byte(out, (char)(field << 3 | WIRE_BYTES));
	buffer_add_uleb128(out, part->length);
	buffer_add_buffer(out, part);
	part->length = 0;
}

/* The id of what is in `part`, which is added to the message if it is new, and emptied. */
static uint64_t intern(struct pprof *pprof, struct table *table, enum profile_field field,
		       struct buffer *part)
{
	size_t known = table->entries.count;
	size_t position = table_intern(table, part->data, part->length) - table->entries.items;

	if (position == known) {
		if (field != PROFILE_STRING)
			add_number(part, ANY_ID, position + 1);
		add_part(&pprof->message, field, part);
	}
	part->length = 0;
	return position + (field != PROFILE_STRING);
}

static uint64_t take_text(struct pprof *pprof)
{
	buffer_text(&pprof->text);
	return intern(pprof, &pprof->strings, PROFILE_STRING, &pprof->text);
}

static uint64_t string_id(struct pprof *pprof, const char *text)
{
	escape_line(&pprof->text, text ? text : "");
	return take_text(pprof);
}

static uint64_t mapping_id(struct pprof *pprof, const struct frame *frame)
{
	add_number(&pprof->part, MAPPING_FILE,
		   string_id(pprof, frame->is_python ? NULL : frame->file));
	add_number(&pprof->part, MAPPING_LIMIT, INT64_MAX);
	/* Or pprof would look for the file, and name the frames again. */
	add_number(&pprof->part, MAPPING_HAS_FUNCTIONS, true);
	return intern(pprof, &pprof->mappings, PROFILE_MAPPING, &pprof->part);
}

static uint64_t function_id(struct pprof *pprof, const struct frame *frame)
{
	render_frame_name(&pprof->text, frame);
	add_number(&pprof->part, FUNCTION_NAME, take_text(pprof));
	add_number(&pprof->part, FUNCTION_FILE,
		   string_id(pprof, frame->is_python ? frame->file : frame->source));
	return intern(pprof, &pprof->functions, PROFILE_FUNCTION, &pprof->part);
}

static uint64_t location_id(struct pprof *pprof, const struct frame *frame)
{
	uint64_t key[] = { (uintptr_t)frame->function,
			   (uintptr_t)frame->file,
			   (uintptr_t)frame->source,
			   frame->offset,
			   frame->line,
			   frame->is_python };
	struct table_entry *entry = table_intern(&pprof->frames, key, sizeof(key));
	uint64_t *id = entry->value;

	if (id)
		return *id;
	id = entry->value = arena_new(&pprof->frames.keys, uint64_t);
	add_number(&pprof->line, LINE_FUNCTION, function_id(pprof, frame));
	add_number(&pprof->line, LINE_NUMBER, frame->line);
	add_number(&pprof->part, LOCATION_MAPPING, mapping_id(pprof, frame));
	add_number(&pprof->part, LOCATION_ADDRESS, frame->offset);
	add_part(&pprof->part, LOCATION_LINE, &pprof->line);
	*id = intern(pprof, &pprof->locations, PROFILE_LOCATION, &pprof->part);
	return *id;
}

static void add_samples(struct pprof *pprof, const struct aggregate *aggregate)
{
	static const struct frame incomplete = { .function = INCOMPLETE_FRAME };
	struct buffer sample = { 0 }, part = { 0 };

	for (size_t i = 0; i < aggregate->row_count; i++) {
		const struct aggregate_row *row = &aggregate->rows[i];

		for (size_t at = 0; row->stack && at < row->stack->frame_count; at++)
			buffer_add_uleb128(&part, location_id(pprof, &row->stack->frames[at]));
		if (!row->stack || !stack_is_complete(row->stack))
			buffer_add_uleb128(&part, location_id(pprof, &incomplete));
		add_part(&sample, SAMPLE_LOCATIONS, &part);
		add_number(&sample, SAMPLE_VALUE, row->count);
		if (aggregate->sum_text || aggregate->is_latency)
			add_number(&sample, SAMPLE_VALUE, row->sum.bits);
		for (size_t key = 0; key < aggregate->key_count; key++) {
			add_number(&part, LABEL_KEY, string_id(pprof, aggregate->key_names[key]));
			render_label(&pprof->text, &row->keys[key]);
			add_number(&part, LABEL_TEXT, take_text(pprof));
			add_part(&sample, SAMPLE_LABEL, &part);
		}
		add_part(&pprof->message, PROFILE_SAMPLE, &sample);
	}
	buffer_free(&sample);
	buffer_free(&part);
}

/* pprof shows the last type by default. */
static void add_sample_type(struct pprof *pprof, const char *name, const char *unit)
{
	add_number(&pprof->part, TYPE_NAME, string_id(pprof, name));
	add_number(&pprof->part, TYPE_UNIT, string_id(pprof, unit));
	add_part(&pprof->message, PROFILE_SAMPLE_TYPE, &pprof->part);
}

static void add_gzipped(struct buffer *out, const struct buffer *message)
{
	z_stream stream = { .next_in = (const Bytef *)message->data };
	size_t left = message->length;
	int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
				  MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);

	while (status == Z_OK) {
		if (!stream.avail_in) {
			stream.avail_in = left < GZIP_STEP ? left : GZIP_STEP;
			left -= stream.avail_in;
		}
		stream.next_out = (Bytef *)buffer_reserve(out, GZIP_STEP);
		stream.avail_out = GZIP_STEP;
		status = deflate(&stream, left ? Z_NO_FLUSH : Z_FINISH);
		out->length += GZIP_STEP - stream.avail_out;
	}
	if (status != Z_STREAM_END)
		out_of_memory();
	deflateEnd(&stream);
}

static void pprof_aggregate(struct output *output, const struct aggregate *aggregate)
{
	struct pprof *pprof = output->state;

	string_id(pprof, "");
	add_sample_type(pprof, "hits", "count");
	if (aggregate->is_latency)
		add_sample_type(pprof, "latency", "nanoseconds");
	else if (aggregate->sum_text)
		add_sample_type(pprof, aggregate->sum_text, "count");
	add_number(&pprof->message, PROFILE_TIME,
		   aggregate->time_ns + output->options.wall_offset_ns);
	if (aggregate->lost) {
		buffer_add_unsigned(&pprof->text, aggregate->lost);
		buffer_add_text(&pprof->text, " hits were lost");
		add_number(&pprof->message, PROFILE_COMMENT, take_text(pprof));
	}
	add_samples(pprof, aggregate);
	add_gzipped(output->out, &pprof->message);
}

static void pprof_free(void *state)
{
	struct pprof *pprof = state;

	table_free(&pprof->strings);
	table_free(&pprof->mappings);
	table_free(&pprof->functions);
	table_free(&pprof->locations);
	table_free(&pprof->frames);
	buffer_free(&pprof->message);
	buffer_free(&pprof->text);
	buffer_free(&pprof->part);
	buffer_free(&pprof->line);
}

const struct output_format pprof_format = {
	.name = "pprof",
	.input = FORMAT_TAKES_STACK_COUNTS,
	.state_size = sizeof(struct pprof),
	.is_binary = true,
	.aggregate = pprof_aggregate,
	.free = pprof_free,
};
