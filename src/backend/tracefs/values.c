/*
 * The kernel first measures a record's strings, and then copies them into that much room. One that
 * has no NUL in its first 4096 bytes measures as nothing, and so takes the room of all that follow
 * it. The last string, `end`, is always readable: if it is missing, that is what happened.
 */
#include "backend/tracefs/values.h"

#include "sdt/operands.h"

/* No architecture that we run on has smaller pages. */
#define SMALLEST_PAGE 4096

#define UNREADABLE "its memory could not be read"
#define NO_ROOM "a long string took all the room in the kernel's record; use --backend bpf"
#define NARROW_POINTER "uprobe_events cannot follow this short pointer; use --backend bpf"

struct text {
	const char *bytes;
	size_t length;
	const char *failure; /* or NULL */
	bool is_cut;
};

static struct value failed(const char *reason)
{
	return (struct value){ .kind = VALUE_ERROR, .bytes = reason, .length = strlen(reason) };
}

static uint16_t offset_of(const struct raw_record *record, struct field field)
{
	return record->format->fields[field.class][field.index];
}

/* Both architectures that we attach on are little-endian. */
static uint64_t load(const struct raw_record *record, uint16_t offset, size_t size)
{
	uint64_t bits = 0;

	memcpy(&bits, record->bytes + offset, size);
	return bits;
}

static uint64_t load_register(const struct raw_record *record, struct field field)
{
	return field.is_present ? load(record, offset_of(record, field), sizeof(uint64_t)) : 0;
}

/* A string's field holds its size with the NUL, and where it is. */
static struct text load_text(const struct raw_record *record, uint16_t offset)
{
	uint32_t place = load(record, offset, sizeof(place));
	uint32_t end = record->format->end ? load(record, record->format->end, sizeof(end)) : ~0U;
	uint32_t size = place >> 16, start = place & UINT16_MAX;
	const char *bytes = (const char *)record->bytes + start;
	bool is_out_of_room = start + size == end;

	if (!size || start + size > record->size)
		return (struct text){ .failure = is_out_of_room ? NO_ROOM : UNREADABLE };
	return (struct text){ bytes, strnlen(bytes, size - 1), NULL, is_out_of_room };
}

static uint64_t compute_sum(const struct raw_record *record, const struct number_fetch *number)
{
	const struct operand *operand = number->operand;
	const struct site *site = record->fetch->site;
	uint64_t index = load_register(record, number->index);
	uint64_t sum = load_register(record, number->base) + (uint64_t)operand->offset;

	if (operand->extend != EXTEND_NONE)
		index = operand->extend == EXTEND_S32 ? (uint64_t)(int32_t)index : (uint32_t)index;
	sum += index << (operand->index_shift & 63);
	if (operand->anchor == ANCHOR_FILE)
		sum += load(record, record->format->pc, sizeof(sum)) - site->address;
	else if (!number->base.is_present && !number->index.is_present)
		return sum;
	return site->image->arch->word_size == 4 ? (uint32_t)sum : sum;
}

/* All that was fetched, before it is cut to the operand's size. Returns why not, or NULL. */
static const char *read_whole(const struct raw_record *record, const struct number_fetch *number,
			      uint64_t *bits)
{
	size_t size;

	if (!number->memory.is_present) {
		*bits = compute_sum(record, number);
		return NULL;
	}
	size = (size_t)1 << (number->memory.class - FIELD_8);
	*bits = load(record, offset_of(record, number->memory), size);
	if (*bits >> (8 * (size - 1)))
		return NULL;
	return load_text(record, offset_of(record, number->witness)).failure;
}

static uint64_t without_sign(const struct operand *operand, uint64_t bits)
{
	return bits & UINT64_MAX >> (64 - 8 * operand->size);
}

static uint64_t narrow(const struct operand *operand, uint64_t whole)
{
	uint64_t bits = operand_narrow(operand, (int64_t)(whole >> (operand->value_shift & 63)));

	return operand->is_float ? without_sign(operand, bits) : bits;
}

static struct value number_value(const struct argument *argument, uint64_t bits)
{
	const struct operand *operand = &argument->operand;
	struct value value = { .bits = bits };

	if (argument->format == FORMAT_SYMBOL) {
		value.kind = VALUE_SYMBOL;
	} else if (argument->format == FORMAT_HEX) {
		value.kind = VALUE_HEX;
		value.bits = without_sign(operand, bits);
	} else if (argument->format == FORMAT_CHAR) {
		value.kind = VALUE_CHAR;
		value.bits &= UINT8_MAX;
	} else if (operand->is_float) {
		value.kind = operand->size == 4 ? VALUE_FLOAT32 : VALUE_FLOAT64;
	} else {
		value.kind = operand->is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
	}
	return value;
}

static bool has_only_zeros(const char *bytes, size_t size)
{
	return !size || (!*bytes && !memcmp(bytes, bytes + 1, size - 1));
}

/*
 * An array has zeros where it could not be read. A page is known to be readable if it gave any
 * other byte, or holds the start of a string that could be read; the rest is left out.
 */
static struct text load_array(const struct raw_record *record, const struct argument_fetch *fetch,
			      uint64_t address, const char *string_failure)
{
	struct text array = {
		.bytes = (const char *)record->bytes + offset_of(record, fetch->array),
		.length = record->fetch->array_size,
	};
	size_t in_page = SMALLEST_PAGE - address % SMALLEST_PAGE;

	if (has_only_zeros(array.bytes, in_page < array.length ? in_page : array.length))
		array.failure = string_failure;
	if (in_page >= array.length ||
	    !has_only_zeros(array.bytes + in_page, array.length - in_page))
		return array;
	/* The read of a word that ends in a bad page may have stopped at any byte. */
	array.length = in_page;
	while (array.length % sizeof(uint64_t) && !array.bytes[array.length - 1])
		array.length--;
	return array;
}

/* The string may reach further than the array, and the array goes on past a NUL. */
static struct text read_counted(const struct raw_record *record, const struct argument_fetch *fetch,
				uint64_t address, uint64_t length)
{
	struct text text, array;

	if ((int64_t)length <= 0)
		return (struct text){ .bytes = "", .failure = length ? UNREADABLE : NULL };
	text = load_text(record, offset_of(record, fetch->string));
	array = load_array(record, fetch, address, text.failure);
	if (!text.failure && !text.is_cut)
		text.length++; /* its NUL */
	if (text.failure || (!array.failure && array.length > text.length))
		text = array;
	text.is_cut = text.length < length;
	if (!text.is_cut)
		text.length = length;
	return text;
}

static struct text read_pointee(const struct raw_record *record, const struct argument_fetch *fetch,
				uint64_t address)
{
	const struct argument *argument = fetch->argument;
	const struct number_fetch *length;
	const char *failure;
	uint64_t whole;

	if (!fetch->array.is_present)
		return load_text(record, offset_of(record, fetch->string));
	if (argument->length_argument < 0)
		return read_counted(record, fetch, address, argument->length);
	length = &record->fetch->arguments[argument->length_argument].number;
	failure = read_whole(record, length, &whole);
	if (failure)
		return (struct text){ .failure = failure };
	return read_counted(record, fetch, address, narrow(length->operand, whole));
}

static struct value read_argument(const struct raw_record *record,
				  const struct argument_fetch *fetch, uint32_t string_limit)
{
	const struct argument *argument = fetch->argument;
	uint64_t whole = 0, bits;
	const char *failure = fetch->unavailable ?: read_whole(record, &fetch->number, &whole);
	struct value value;
	struct text text;

	if (failure)
		return failed(failure);
	bits = narrow(&argument->operand, whole);
	if (argument->format < FORMAT_STRING)
		return number_value(argument, bits);
	bits = without_sign(&argument->operand, bits);
	if (!bits)
		return (struct value){ .kind = VALUE_NULL };
	text = bits == whole ? read_pointee(record, fetch, bits)
			     : (struct text){ .failure = NARROW_POINTER };
	value = (struct value){
		.kind = argument->format == FORMAT_STRING ? VALUE_STRING : VALUE_BYTES,
		.is_truncated = text.is_cut || text.length > string_limit,
		.bytes = text.bytes,
		.length = text.length < string_limit ? text.length : string_limit,
	};
	if (text.failure)
		value = failed(text.failure);
	value.bits = bits;
	return value;
}

void values_decode(const struct raw_record *record, uint32_t string_limit, struct event *event,
		   struct value *values)
{
	const struct site_fetch *fetch = record->fetch;
	struct text comm = load_text(record, record->format->comm);

	event->comm = (struct value){ VALUE_STRING, .bytes = comm.bytes, .length = comm.length };
	if (comm.failure)
		event->comm = failed(comm.failure);
	event->task = load_register(record, fetch->task);
	for (size_t i = 0; i < fetch->count; i++)
		values[i] = read_argument(record, &fetch->arguments[i], string_limit);
	event->values = values;
}
