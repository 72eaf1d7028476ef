#include "fake_tracefs.h"

#include <stdio.h>

#include "sdt/operands.h"

#define FIRST_ID 1000
#define FAKE_PC 0x401000

/* NAME=FETCH:TYPE[COUNT] */
struct fetch_arg {
	char name[16], fetch[64];
	unsigned int size, count;
};

static bool next_arg(const char **line, struct fetch_arg *arg)
{
	char type[16], *end;
	int length = 0;

	if (sscanf(*line, " %15[^=]=%63[^:]:%15s%n", arg->name, arg->fetch, type, &length) != 3)
		return false;
	*line += length;
	arg->size = strtoul(type + 1, &end, 10) / 8;
	arg->count = *end == '[' ? strtoul(end + 1, NULL, 10) : 1;
	return true;
}

static size_t header_size(const struct record_format *format)
{
	return formats_first_site(format)->uses_trampoline ? 24 : 16;
}

static void describe_field(struct buffer *out, const char *type, const char *name, size_t offset,
			   size_t size)
{
	buffer_printf(out, "\tfield:%s %s;\toffset:%zu;\tsize:%zu;\tsigned:0;\n", type, name,
		      offset, size);
}

void fake_tracefs_describe(const struct fake_tracefs *fake, size_t number, struct buffer *out)
{
	const struct record_format *format = &fake->formats.all.items[number];
	bool is_return = formats_first_site(format)->uses_trampoline;
	size_t offset = header_size(format);
	struct buffer line = { 0 };
	struct fetch_arg arg;

	buffer_printf(out, "name: e%zu\nID: %zu\nformat:\n", number, FIRST_ID + number);
	describe_field(out, "unsigned short", "common_type", 0, 2);
	buffer_add_text(out, "\n");
	describe_field(out, "unsigned long", is_return ? "__probe_func" : "__probe_ip", 8, 8);
	if (is_return)
		describe_field(out, "unsigned long", "__probe_ret_ip", 16, 8);
	formats_write_line(format, 0, &line);
	for (const char *at = buffer_text(&line); next_arg(&at, &arg);) {
		describe_field(out, "u64", arg.name, offset, (size_t)arg.size * arg.count);
		offset += (size_t)arg.size * arg.count;
	}
	buffer_add_text(out, "\nprint fmt: \"\"\n");
	buffer_free(&line);
}

static void make_site(struct fake_tracefs *fake, enum fake_site kind, const char *text,
		      enum argument_format format)
{
	struct operand operands[2];
	struct site *site = &fake->sites[kind];

	*site = (struct site){
		.image = &fake->image,
		.address = FAKE_PC,
		.uses_trampoline = kind == FAKE_HELD,
		.arguments = fake->arguments[kind],
		.argument_count = operands_parse(&(struct operand_file){ .arch = &arch_x86_64 },
						 text, operands, 2, &fake->formats.arena),
	};
	for (size_t i = 0; i < site->argument_count; i++)
		site->arguments[i] = (struct argument){
			.operand = operands[i],
			.format = i ? FORMAT_NUMBER : format,
			.length_argument = !i && format == FORMAT_BYTES ? 1 : -1,
		};
}

struct fake_tracefs *fake_tracefs_new(uint32_t string_limit)
{
	struct fake_tracefs *fake = xcalloc(1, sizeof(*fake));
	struct sites sites = { 0 };

	fake->image.arch = &arch_x86_64;
	fake->decoder.formats = &fake->formats;
	make_site(fake, FAKE_NUMBERS, "-8@0(%rdi) 4@%esi", FORMAT_NUMBER);
	make_site(fake, FAKE_STRING, "8@%rdi", FORMAT_STRING);
	make_site(fake, FAKE_BUFFER, "8@%rdi -8@%rsi", FORMAT_BYTES);
	make_site(fake, FAKE_HELD, "8@0(%rdi)", FORMAT_STRING);
	for (int i = 0; i < FAKE_SITE_COUNT; i++)
		vec_push(&sites, &fake->sites[i]);
	formats_plan(&fake->formats, &sites, string_limit);
	vec_free(&sites);
	for (size_t i = 0; i < fake->formats.all.count; i++) {
		struct buffer text = { 0 };

		fake_tracefs_describe(fake, i, &text);
		if (!formats_parse(&fake->formats.all.items[i], &text))
			abort();
		buffer_free(&text);
	}
	return fake;
}

void fake_tracefs_free(struct fake_tracefs *fake)
{
	decoder_release(&fake->decoder);
	formats_release(&fake->formats);
	free(fake);
}

/* Stops at a bad page and leaves zeros, as x86 does. */
static void read_memory(struct fake_tracefs *fake, uint64_t address, void *to, size_t size,
			struct buffer *out)
{
	memset(to, 0, size);
	for (size_t i = 0; i < size; i++) {
		uint64_t at = address + i - FAKE_BASE;
		enum fake_page bad = FAKE_BAD;
		enum fake_page *page =
			at < sizeof(fake->memory) ? &fake->pages[at / FAKE_PAGE] : &bad;
		struct fault_record fault = {
			.header = { PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, sizeof(fault) },
			.tid = fake->tid,
			.address = address + i,
			.pc = FAKE_PC,
		};

		if (*page != FAKE_PRESENT)
			buffer_add(out, &fault, sizeof(fault));
		if (*page == FAKE_BAD)
			return;
		*page = FAKE_PRESENT;
		((uint8_t *)to)[i] = fake->memory[at];
	}
}

/* The value of \N or %REGISTER, or the address in +N(%di) or +N(+M(%di)). */
static uint64_t evaluate(struct fake_tracefs *fake, const char *fetch, struct buffer *out)
{
	uint64_t base = fake->di, offset;
	char *inner;

	if (*fetch == '%')
		return fetch[1] == 'd' ? fake->di : fake->si;
	offset = strtoull(fetch + 1, &inner, 10);
	if (*fetch == '\\')
		return offset;
	if (inner[1] == '+')
		read_memory(fake, base + strtoull(inner + 1, NULL, 10), &base, sizeof(base), out);
	return base + offset;
}

static void write_sample(struct fake_tracefs *fake, size_t number, size_t line, struct buffer *out)
{
	const struct record_format *format = &fake->formats.all.items[number];
	uint64_t header[] = { FIRST_ID + number, FAKE_PC, FAKE_PC };
	struct sample_record sample = { .tid = fake->tid };
	struct buffer text = { 0 }, raw = { 0 };
	struct fetch_arg arg;

	buffer_add(&raw, header, header_size(format));
	formats_write_line(format, line, &text);
	for (const char *at = buffer_text(&text); next_arg(&at, &arg);) {
		uint64_t where = evaluate(fake, arg.fetch, out);

		for (uint64_t i = 0, value = where; i < arg.count; i++) {
			if (*arg.fetch == '+')
				read_memory(fake, where + i * arg.size, &value, arg.size, out);
			buffer_add(&raw, &value, arg.size);
		}
	}
	while ((offsetof(struct sample_record, bytes) + raw.length) % sizeof(uint64_t))
		buffer_add(&raw, "", 1);
	sample.size = raw.length;
	sample.header =
		(struct perf_event_header){ PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
					    offsetof(struct sample_record, bytes) + raw.length };
	buffer_add(out, &sample, offsetof(struct sample_record, bytes));
	buffer_add(out, raw.data, raw.length);
	buffer_free(&raw);
	buffer_free(&text);
}

void fake_tracefs_hit(struct fake_tracefs *fake, enum fake_site site, struct buffer *out)
{
	for (size_t number = fake->formats.all.count; number-- > 0;) {
		const struct record_format *format = &fake->formats.all.items[number];

		for (size_t line = format->lines.count; line-- > 0;)
			if (format->lines.items[line].fetch->site == &fake->sites[site])
				write_sample(fake, number, line, out);
	}
}
