#include "backend/tracefs/fetches.h"

#include "base/buffer.h"
#include "sdt/fetch.h"

#define MAX_ARRAY_SIZE 256
/* A record holds 3072 bytes besides its strings. */
#define ARRAY_ROOM 1536

#define CANNOT_EXPRESS "uprobe_events cannot express this operand; use --backend bpf"

struct planner {
	struct site_fetch *fetch;
	struct fetch_site place;
	struct buffer text;
	struct arena *arena;
};

/* Takes the text that has been written. */
static struct field add_field(struct planner *planner, enum field_class class)
{
	__typeof__(planner->fetch->fields[0]) *fields = &planner->fetch->fields[class];

	/* A value needs two registers at most, and the task one more. */
	if (!fields->items)
		fields->items = arena_alloc(planner->arena, 2 * planner->fetch->count + 1,
					    sizeof(*fields->items));
	fields->items[fields->count] =
		arena_copy(planner->arena, planner->text.data, planner->text.length);
	planner->text.length = 0;
	return (struct field){ true, class, fields->count++ };
}

static bool add_register(struct planner *planner, int16_t number, struct field *field)
{
	const char *name;

	if (number == NO_REGISTER)
		return true;
	name = planner->place.arch->registers[number].fetch_name;
	if (!name)
		return false;
	buffer_printf(&planner->text, "%%%s", name);
	*field = add_field(planner, FIELD_64);
	return true;
}

/* Writes the memory at the operand's sum, plus `distance`. */
static bool write_memory(struct planner *planner, struct operand operand, unsigned int distance)
{
	bool has_register = operand.base != NO_REGISTER || operand.index != NO_REGISTER;

	operand.kind = OPERAND_MEMORY;
	operand.offset = (int64_t)((uint64_t)operand.offset + distance);
	/* The kernel would silently cut the displacement. */
	if (has_register && operand.offset != (int32_t)operand.offset)
		return false;
	return fetch_add_location(&planner->text, &planner->place, &operand);
}

/*
 * A number that cannot be read is stored as 0, but a string that cannot has no length. The witness
 * is at the last byte, which is seldom far from a NUL.
 */
static bool plan_number(struct planner *planner, unsigned int size, struct number_fetch *number)
{
	const struct operand *operand = number->operand;

	if (operand->anchor == ANCHOR_THREAD)
		return false;
	if (operand->kind == OPERAND_VALUE)
		return add_register(planner, operand->base, &number->base) &&
		       add_register(planner, operand->index, &number->index);
	if (!write_memory(planner, *operand, 0))
		return false;
	number->memory = add_field(planner, FIELD_8 + __builtin_ctz(size));
	if (!write_memory(planner, *operand, size - 1))
		return false;
	number->witness = add_field(planner, FIELD_WITNESS);
	return true;
}

static bool add_pointee(struct planner *planner, const struct operand *pointer,
			enum field_class class, struct field *field)
{
	bool is_in_memory = pointer->kind == OPERAND_MEMORY;

	buffer_add_text(&planner->text, is_in_memory ? "+0(" : "");
	if (!write_memory(planner, *pointer, 0))
		return false;
	buffer_add_text(&planner->text, is_in_memory ? ")" : "");
	*field = add_field(planner, class);
	return true;
}

static bool is_counted(const struct argument *argument)
{
	return argument->format >= FORMAT_STRING &&
	       (argument->length || argument->length_argument >= 0);
}

/* The kernel follows all 8 bytes of a pointer, whatever its size, so all are fetched. */
static bool plan_argument(struct planner *planner, struct argument_fetch *fetch)
{
	const struct argument *argument = fetch->argument;
	const struct operand *operand = &argument->operand;

	if (argument->format < FORMAT_STRING)
		return plan_number(planner, operand->size, &fetch->number);
	if (!plan_number(planner, sizeof(uint64_t), &fetch->number))
		return false;
	if (!is_counted(argument))
		return add_pointee(planner, operand, FIELD_STRING, &fetch->string);
	return add_pointee(planner, operand, FIELD_OPEN_ENDED, &fetch->string) &&
	       add_pointee(planner, operand, FIELD_ARRAY, &fetch->array);
}

static void check_lengths(struct site_fetch *fetch)
{
	for (struct argument_fetch *at = fetch->arguments; at < fetch->arguments + fetch->count;
	     at++) {
		int8_t length = at->argument->length_argument;

		if (at->unavailable || !is_counted(at->argument) || length < 0)
			continue;
		if ((size_t)length >= fetch->site->argument_count ||
		    fetch->arguments[length].unavailable)
			at->unavailable = "its length is unavailable";
	}
}

/* Each 8 bytes are a read of their own, so no more are taken than can be shown. */
static uint32_t choose_array_size(const struct site_fetch *fetch)
{
	uint32_t count = fetch->fields[FIELD_ARRAY].count, wanted = 0, room;

	if (!count)
		return 0;
	for (size_t i = 0; i < fetch->count; i++) {
		uint32_t length = fetch->arguments[i].argument->length ?: MAX_ARRAY_SIZE;

		if (fetch->arguments[i].array.is_present && length > wanted)
			wanted = length;
	}
	room = ARRAY_ROOM / count < MAX_ARRAY_SIZE ? ARRAY_ROOM / count / 8 * 8 : MAX_ARRAY_SIZE;
	return wanted < room ? ROUND_UP(wanted, 8) : room;
}

void site_fetch_init(struct site_fetch *fetch, const struct site *site, struct arena *arena)
{
	struct planner planner = {
		.fetch = fetch,
		.place = { site->image->arch, site->address, site->offset },
		.arena = arena,
	};

	*fetch = (struct site_fetch){ .site = site };
	if (site->is_silent)
		return;
	fetch->count = site->argument_count + (site->kind == SITE_RETURN);
	fetch->arguments = arena_alloc(arena, fetch->count + 1, sizeof(*fetch->arguments));
	for (size_t i = 0; i < fetch->count; i++) {
		struct argument_fetch *at = &fetch->arguments[i];

		at->argument = i < site->argument_count ? &site->arguments[i] : &site->retval;
		at->number.operand = &at->argument->operand;
		at->unavailable = at->argument->operand.unavailable;
		if (!at->unavailable && !plan_argument(&planner, at))
			at->unavailable = CANNOT_EXPRESS;
		planner.text.length = 0;
	}
	check_lengths(fetch);
	if (site->task_register)
		add_register(&planner, site->task_register, &fetch->task);
	fetch->array_size = choose_array_size(fetch);
	buffer_free(&planner.text);
}
