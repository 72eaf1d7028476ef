#include "runtime/value.h"

#include <arpa/inet.h>
#include <math.h>
#include <pwd.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/compare.h"
#include "base/escape.h"
#include "runtime/kernel_names.h"

#define NS_PER_SECOND ((int64_t)SECOND_NS)
/* No machine has been up for thirty years, so a later time is TAI, counted from the epoch. */
#define LONGEST_UPTIME_NS (30LL * 365 * 86400 * NS_PER_SECOND)
#define NULL_TEXT "(null)"

void printer_init(struct printer *printer, const struct script *script, struct stacks *stacks,
		  const char *trailer)
{
	*printer = (struct printer){
		.script = script,
		.stacks = stacks,
		.trailer = trailer,
		.boot_time_ns = (int64_t)(clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME)),
	};
}

void printer_free(struct printer *printer)
{
	table_free(&printer->usernames);
	buffer_free(&printer->raw);
	buffer_free(&printer->time_format);
}

void printer_time(struct printer *printer, const char *format, int64_t epoch_ns, struct buffer *out)
{
	struct buffer *expanded = &printer->time_format;
	time_t seconds = epoch_ns / NS_PER_SECOND;
	size_t room;
	struct tm local;

	expanded->length = 0;
	for (const char *at = format; *at; at++) {
		if (at[0] == '%' && at[1] == 'f') {
			buffer_printf(expanded, "%06d", (int)(epoch_ns % NS_PER_SECOND / 1000));
			at++;
			continue;
		}
		if (at[0] == '%' && at[1])
			buffer_add_byte(expanded, *at++);
		buffer_add_byte(expanded, *at);
	}
	room = 1024 + expanded->length * 16;
	if (localtime_r(&seconds, &local))
		out->length +=
			strftime(buffer_reserve(out, room), room, buffer_text(expanded), &local);
}

static uint32_t blob_flags(struct datum value)
{
	return type_is_blob(value.type) ? ((const struct blob *)value.bytes)->flags : 0;
}

bool value_is_unreadable(struct datum value)
{
	return value.is_unreadable || (blob_flags(value) & BLOB_UNREADABLE);
}

/* The bytes of a blob or an array. */
static const uint8_t *value_bytes(struct datum value, size_t *length)
{
	const struct blob *blob = value.bytes;

	*length = type_is_blob(value.type) ? blob->length : value.type->size;
	return type_is_blob(value.type) ? blob->bytes : value.bytes;
}

double value_double(struct datum value)
{
	uint64_t bits = datum_bits(value);
	uint32_t low = bits;
	double wide;
	float narrow;

	if (value.type->kind != TYPE_FLOAT)
		return value.type->is_signed ? (double)(int64_t)bits : (double)bits;
	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &low, sizeof(narrow));
	return value.type->size == sizeof(float) ? narrow : wide;
}

static void add_trailer(const struct printer *printer, struct datum value, struct buffer *out)
{
	if (blob_flags(value) & BLOB_CUT)
		buffer_add_text(out, printer->trailer);
}

void value_hex(const struct printer *printer, struct datum value, char variant, struct buffer *out)
{
	static const char digits[] = "0123456789abcdef";
	size_t length;
	const uint8_t *bytes = value_bytes(value, &length);

	if (blob_flags(value) & BLOB_NULL)
		buffer_add_text(out, NULL_TEXT);
	for (size_t i = 0; i < length; i++) {
		if (!variant && bytes[i] >= ' ' && bytes[i] <= '~') {
			buffer_add_byte(out, (char)bytes[i]);
			continue;
		}
		if (variant != 'h')
			buffer_add(out, "\\x", 2);
		else if (i)
			buffer_add_byte(out, ' ');
		buffer_add_byte(out, digits[bytes[i] >> 4]);
		buffer_add_byte(out, digits[bytes[i] & 15]);
	}
	add_trailer(printer, value, out);
}

static const char *enumerator_name(struct datum value)
{
	for (size_t i = 0; i < value.type->enumerator_count; i++)
		if ((uint64_t)value.type->enumerators[i].value == datum_bits(value))
			return value.type->enumerators[i].name;
	return NULL;
}

static void add_decimal(struct datum value, struct buffer *out)
{
	if (value.type->is_signed)
		buffer_add_signed(out, (int64_t)datum_bits(value));
	else
		buffer_add_unsigned(out, datum_bits(value));
}

static void add_address(uint64_t address, struct buffer *out)
{
	buffer_add(out, "0x", 2);
	buffer_add_hex(out, address);
}

/* The fewest digits that read back as the same number. */
static void add_float(struct datum value, struct buffer *out)
{
	bool is_narrow = value.type->size == sizeof(float);
	double number = value_double(value);
	char text[32];

	for (int digits = is_narrow ? 6 : 15; digits <= 17; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, number);
		if ((is_narrow ? strtof(text, NULL) : strtod(text, NULL)) == number)
			break;
	}
	buffer_add_text(out, text);
}

static void add_macaddr(uint64_t bits, struct buffer *out)
{
	for (unsigned int i = 0; i < 6; i++)
		buffer_printf(out, i ? ":%02X" : "%02X", (uint8_t)(bits >> (8 * i)));
}

static void add_username(struct printer *printer, uid_t uid, struct buffer *out)
{
	struct table_entry *entry = table_intern(&printer->usernames, &uid, sizeof(uid));

	if (!entry->value) {
		const struct passwd *user = getpwuid(uid);
		struct arena *arena = &printer->usernames.keys;

		entry->value =
			user ? arena_strdup(arena, user->pw_name) : arena_printf(arena, "%u", uid);
	}
	buffer_add_text(out, entry->value);
}

static void add_inet(const struct blob *address, struct buffer *out)
{
	char text[INET6_ADDRSTRLEN];

	if (address->length == 4 || address->length == 16)
		buffer_add_text(out, inet_ntop(address->length == 4 ? AF_INET : AF_INET6,
					       address->bytes, text, sizeof(text)));
}

/* The text whose index is the first member of a timestamp or a cgroup. */
static const char *script_string(const struct printer *printer, struct datum value)
{
	uint64_t index = datum_bits(datum_part(value, 0));

	return index < printer->script->strings.count ? printer->script->strings.items[index] : "";
}

static void add_timestamp(struct printer *printer, struct datum value, struct buffer *out)
{
	int64_t ns = (int64_t)datum_bits(datum_part(value, 1));

	printer_time(printer, script_string(printer, value),
		     ns > LONGEST_UPTIME_NS ? ns : ns + printer->boot_time_ns, out);
}

static void add_symbol(struct printer *printer, struct datum value, struct buffer *out)
{
	pid_t pid = (pid_t)datum_bits(datum_part(value, 0));
	uint64_t address = datum_bits(datum_part(value, 1));
	struct frame frame = stacks_name_address(printer->stacks, pid, address);

	if (frame.function)
		buffer_add_text(out, frame.function);
	else
		add_address(address, out);
}

static void add_frame_name(const struct frame *frame, struct buffer *out)
{
	if (!frame->function) {
		add_address(frame->address ? frame->address : frame->offset, out);
		return;
	}
	buffer_add_text(out, frame->function);
	if (!frame->is_python && !frame->is_inlined) {
		buffer_add_byte(out, '+');
		buffer_add_unsigned(out, frame->function_offset);
	}
}

static void add_frame(const struct frame *frame, enum stack_style style, struct buffer *out)
{
	if (style == STACK_STYLE_BUILD_ID && frame->build_id_size) {
		for (size_t i = 0; i < frame->build_id_size; i++)
			buffer_printf(out, "%02x", frame->build_id[i]);
		buffer_add_byte(out, ' ');
		return add_address(frame->offset, out);
	}
	if ((style == STACK_STYLE_PERF || style == STACK_STYLE_RAW) && !frame->is_python) {
		buffer_add_hex(out, frame->address);
		if (style == STACK_STYLE_RAW)
			return;
		buffer_add_byte(out, ' ');
	}
	if (frame->is_inlined)
		buffer_add_text(out, "[inlined] ");
	add_frame_name(frame, out);
	if (frame->is_python)
		buffer_printf(out, "@%s:%u", frame->file ? frame->file : "?", frame->line);
	else if (style == STACK_STYLE_PERF || (!frame->function && frame->file))
		buffer_printf(out, " (%s)", frame->file ? frame->file : "[unknown]");
	else if (frame->source)
		buffer_printf(out, "@%s:%u", frame->source, frame->line);
}

static void add_stack(struct printer *printer, struct datum value, struct buffer *out)
{
	static const char *const indents[] = {
		[STACK_STYLE_BPFTRACE] = "        ",
		[STACK_STYLE_PERF] = "\t",
		[STACK_STYLE_RAW] = "",
		[STACK_STYLE_BUILD_ID] = "        ",
	};
	const struct stack *stack = stacks_resolve(printer->stacks, value.bytes);
	enum stack_style style = value.type->stack_style;
	const char *indent = indents[style];

	buffer_add_byte(out, '\n');
	for (size_t i = 0; i < stack->frame_count; i++) {
		buffer_add_text(out, indent);
		add_frame(&stack->frames[i], style, out);
		buffer_add_byte(out, '\n');
	}
	if (strcmp(stack->end, "complete") != 0 && strcmp(stack->end, STACK_END_LIMIT) != 0)
		buffer_printf(out, "%s[%s]\n", indent, stack->end);
}

static bool is_char_array(const struct type *type)
{
	return type->kind == TYPE_ARRAY && type->element->name &&
	       !strcmp(type->element->name, "char");
}

static bool has_parts(const struct type *type)
{
	return type->kind == TYPE_TUPLE || type->kind == TYPE_STRUCT ||
	       (type->kind == TYPE_ARRAY && !is_char_array(type));
}

static size_t part_count(const struct type *type)
{
	return type->kind == TYPE_ARRAY ? type->element_count : type->member_count;
}

static bool has_names(const struct type *type)
{
	return type->kind == TYPE_STRUCT ||
	       (type->kind == TYPE_TUPLE && type->member_count && type->members[0].name);
}

/* A bit-field's value is put in `storage`. */
static struct datum part_of(struct datum whole, size_t index, uint64_t *storage)
{
	struct datum part = datum_part(whole, index);
	const struct member *member;
	unsigned int unused;

	if (whole.type->kind != TYPE_STRUCT || !whole.type->members[index].bit_width)
		return part;
	member = &whole.type->members[index];
	unused = 64 - member->bit_width;
	*storage = datum_bits(part) >> member->bit_offset << unused;
	*storage =
		part.type->is_signed ? (uint64_t)((int64_t)*storage >> unused) : *storage >> unused;
	part.bytes = storage;
	return part;
}

static void add_parts(struct printer *printer, struct datum value, struct buffer *out)
{
	const struct type *type = value.type;
	bool is_array = type->kind == TYPE_ARRAY, is_named = has_names(type);
	uint64_t bits;

	buffer_add_text(out, is_array ? "[" : is_named ? "{ " : "(");
	for (size_t i = 0; i < part_count(type); i++) {
		if (i)
			buffer_add_text(out, is_array ? "," : ", ");
		if (is_named && type->members[i].name)
			buffer_printf(out, ".%s = ", type->members[i].name);
		value_raw(printer, part_of(value, i, &bits), out);
	}
	buffer_add_text(out, is_array ? "]" : is_named ? " }" : ")");
}

void value_raw(struct printer *printer, struct datum value, struct buffer *out)
{
	const struct blob *blob = value.bytes;

	if (value_is_unreadable(value) || (blob_flags(value) & BLOB_NULL)) {
		buffer_add_text(out, value_is_unreadable(value) ? UNREADABLE_TEXT : NULL_TEXT);
		return;
	}
	switch (value.type->kind) {
	case TYPE_VOID:
		break;
	case TYPE_INTEGER:
		if (enumerator_name(value))
			buffer_add_text(out, enumerator_name(value));
		else
			add_decimal(value, out);
		break;
	case TYPE_BOOL:
		buffer_add_text(out, datum_bits(value) ? "true" : "false");
		break;
	case TYPE_FLOAT:
		add_float(value, out);
		break;
	case TYPE_POINTER:
		add_address(datum_bits(value), out);
		break;
	case TYPE_ERRNO:
		buffer_add_text(out, strerror((int)datum_bits(value)));
		break;
	case TYPE_SYSCALL:
		syscall_name((int64_t)datum_bits(value), out);
		break;
	case TYPE_MACADDR:
		add_macaddr(datum_bits(value), out);
		break;
	case TYPE_USERNAME:
		add_username(printer, datum_bits(value), out);
		break;
	case TYPE_STRING:
		buffer_add(out, blob->bytes, blob->length);
		add_trailer(printer, value, out);
		break;
	case TYPE_BUFFER:
		value_hex(printer, value, 0, out);
		break;
	case TYPE_STACK:
		add_stack(printer, value, out);
		break;
	case TYPE_INET:
		add_inet(blob, out);
		break;
	case TYPE_TIMESTAMP:
		add_timestamp(printer, value, out);
		break;
	case TYPE_CGROUP:
		cgroup_name(datum_bits(datum_part(value, 1)), script_string(printer, value), out);
		break;
	case TYPE_SYMBOL:
		add_symbol(printer, value, out);
		break;
	case TYPE_TUPLE:
	case TYPE_STRUCT:
	case TYPE_ARRAY:
		if (has_parts(value.type))
			add_parts(printer, value, out);
		else
			buffer_add(out, value.bytes, strnlen(value.bytes, value.type->size));
		break;
	}
}

void value_text(struct printer *printer, struct datum value, struct buffer *out)
{
	const struct blob *blob = value.bytes;

	if (value.type->kind == TYPE_STRING && !value.is_unreadable && !blob->flags) {
		escape_text(out, (const char *)blob->bytes, blob->length, ESCAPE_KEEP_LAYOUT);
		return;
	}
	printer->raw.length = 0;
	value_raw(printer, value, &printer->raw);
	escape_text(out, printer->raw.data, printer->raw.length, ESCAPE_KEEP_LAYOUT);
}

static void add_json_parts(struct printer *printer, struct datum value, struct buffer *out)
{
	const struct type *type = value.type;
	bool is_named = has_names(type);
	uint64_t bits;

	buffer_add_text(out, is_named ? "{ " : "[");
	for (size_t i = 0; i < part_count(type); i++) {
		if (i)
			buffer_add_text(out, is_named ? ", " : ",");
		if (is_named) {
			escape_json_text(out, type->members[i].name ? type->members[i].name : "");
			buffer_add_text(out, ": ");
		}
		value_json(printer, part_of(value, i, &bits), out);
	}
	buffer_add_text(out, is_named ? " }" : "]");
}

static bool is_bare_in_json(struct datum value)
{
	return value.type->kind == TYPE_BOOL ||
	       (value.type->kind == TYPE_FLOAT && isfinite(value_double(value)));
}

void value_json(struct printer *printer, struct datum value, struct buffer *out)
{
	if (value_is_unreadable(value) || (blob_flags(value) & BLOB_NULL)) {
		buffer_add_text(out, "null");
	} else if (has_parts(value.type)) {
		add_json_parts(printer, value, out);
	} else if (value.type->kind == TYPE_INTEGER || value.type->kind == TYPE_POINTER) {
		add_decimal(value, out);
	} else if (is_bare_in_json(value)) {
		value_raw(printer, value, out);
	} else {
		printer->raw.length = 0;
		value_raw(printer, value, &printer->raw);
		escape_json(out, printer->raw.data, printer->raw.length);
	}
}

static int compare_bytes(struct datum left, struct datum right)
{
	size_t left_length, right_length;
	const uint8_t *left_bytes = value_bytes(left, &left_length);
	const uint8_t *right_bytes = value_bytes(right, &right_length);
	int order = memcmp(left_bytes, right_bytes,
			   left_length < right_length ? left_length : right_length);

	return order ? order : COMPARE(left_length, right_length);
}

int value_compare(struct datum left, struct datum right)
{
	const struct type *type = left.type;
	int order = 0;

	if (type->kind == TYPE_FLOAT)
		return COMPARE(value_double(left), value_double(right));
	if (type_is_scalar(type) && type->is_signed)
		return COMPARE((int64_t)datum_bits(left), (int64_t)datum_bits(right));
	if (type_is_scalar(type))
		return COMPARE(datum_bits(left), datum_bits(right));
	if (!type_is_tuple(type))
		return compare_bytes(left, right);
	for (size_t i = 0; !order && i < type->member_count; i++)
		order = value_compare(datum_part(left, i), datum_part(right, i));
	return order;
}

void value_wide_number(__int128 number, struct buffer *out)
{
	if (number < 0)
		buffer_add_signed(out, (int64_t)number);
	else
		buffer_add_unsigned(out, (uint64_t)number);
}
