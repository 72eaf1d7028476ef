#include "output/text.h"

#include <inttypes.h>
#include <time.h>

#include "base/escape.h"
#include "output/render.h"

struct text {
	struct thread_text thread;
	struct text_cache stacks;
	/* By shape: the probe, then the text before each value, each followed by a NUL. */
	struct text_cache shapes;
	uint64_t second;
	struct buffer clock; /* of that second */
	struct top top;
};

void text_colour(struct buffer *out, bool has_colour, enum colour colour)
{
	static const char *const codes[] = {
		[COLOUR_PLAIN] = "\033[0m",    [COLOUR_DIM] = "\033[2m",
		[COLOUR_BOLD] = "\033[1m",     [COLOUR_PROCESS] = "\033[32m",
		[COLOUR_PROBE] = "\033[1;36m", [COLOUR_WARNING] = "\033[31m",
	};

	if (has_colour)
		buffer_add_text(out, codes[colour]);
}

static void text_value(struct buffer *out, bool has_colour, const struct value *value)
{
	bool stands_out = has_colour && (value->kind == VALUE_ERROR || value->kind == VALUE_NULL);

	text_colour(out, stands_out, COLOUR_WARNING);
	render_value(out, value);
	text_colour(out, stands_out, COLOUR_PLAIN);
}

static void add_frame(struct buffer *out, const struct frame *frame)
{
	const char *source = frame->is_python ? frame->file : frame->source;

	buffer_add_text(out, "    ");
	if (frame->function)
		escape_line(out, frame->function);
	if (!frame->function || !(frame->is_python || frame->is_inlined)) {
		buffer_add_text(out, frame->function ? "+0x" : "0x");
		buffer_add_hex(out, frame->function ? frame->function_offset : frame->offset);
	}
	if (source) {
		buffer_add_text(out, " at ");
		escape_line(out, source);
		buffer_add_byte(out, ':');
		buffer_add_unsigned(out, frame->line);
	}
	if (frame->is_python || frame->is_inlined) {
		buffer_add_text(out, frame->is_python ? " [python]" : " [inlined]");
	} else if (frame->file) {
		buffer_add_text(out, " (");
		escape_line(out, frame->file);
		buffer_add_byte(out, ')');
	}
	buffer_add_byte(out, '\n');
}

void text_stack(struct buffer *out, const struct stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++)
		add_frame(out, &stack->frames[i]);
	if (!stack_is_complete(stack)) {
		buffer_add_text(out, "    [the stack ends early: ");
		escape_line(out, stack->end);
		buffer_add_text(out, "]\n");
	}
}

void text_clock(struct buffer *out, uint64_t wall_ns)
{
	time_t second = (time_t)(wall_ns / SECOND_NS);
	struct tm local = { 0 };

	localtime_r(&second, &local);
	buffer_printf(out, "%02d:%02d:%02d", local.tm_hour, local.tm_min, local.tm_sec);
}

static void add_time(struct output *output, uint64_t time_ns)
{
	struct text *text = output->state;
	uint64_t wall_ns = time_ns + output->options.wall_offset_ns;

	if (!text->clock.length || text->second != wall_ns / SECOND_NS) {
		text->second = wall_ns / SECOND_NS;
		text->clock.length = 0;
		text_colour(&text->clock, output->writer.has_colour, COLOUR_DIM);
		text_clock(&text->clock, wall_ns);
		buffer_add_byte(&text->clock, '.');
	}
	buffer_add_buffer(output->out, &text->clock);
	buffer_add_digits(output->out, wall_ns % SECOND_NS / 1000, 6);
}

static void describe_thread(struct buffer *out, bool has_colour, const struct event *event)
{
	text_colour(out, has_colour, COLOUR_PLAIN);
	buffer_add_byte(out, ' ');
	text_colour(out, has_colour, COLOUR_PROCESS);
	if (event->comm.kind == VALUE_STRING)
		render_label(out, &event->comm);
	buffer_add_byte(out, '[');
	buffer_add_unsigned(out, event->pid);
	if (event->tid != event->pid) {
		buffer_add_byte(out, '/');
		buffer_add_unsigned(out, event->tid);
	}
	buffer_add_text(out, "] ");
}

static void describe_shape(struct buffer *out, bool has_colour, const struct event_shape *shape)
{
	text_colour(out, has_colour, COLOUR_PROBE);
	escape_line(out, shape->probe);
	text_colour(out, has_colour, COLOUR_PLAIN);
	buffer_add_byte(out, '\0');
	for (size_t i = 0; i < shape->value_count; i++) {
		buffer_add_byte(out, ' ');
		text_colour(out, has_colour, COLOUR_DIM);
		escape_line(out, shape->names[i]);
		buffer_add_byte(out, '=');
		text_colour(out, has_colour, COLOUR_PLAIN);
		buffer_add_byte(out, '\0');
	}
}

static void text_event(struct output *output, const struct event *event)
{
	struct text *text = output->state;
	struct buffer *out = output->out,
		      *parts = text_cache_at(&text->shapes, event->shape->index);
	bool has_colour = output->writer.has_colour;
	const char *part;

	if (!parts->length)
		describe_shape(parts, has_colour, event->shape);
	if (thread_text_is_stale(&text->thread, event))
		describe_thread(&text->thread.text, has_colour, event);
	add_time(output, event->time_ns);
	buffer_add_buffer(out, &text->thread.text);
	part = render_part(out, parts->data);
	if (event->is_span) {
		buffer_add_text(out, " took ");
		text_colour(out, has_colour, COLOUR_BOLD);
		render_duration(out, event->duration_ns);
		text_colour(out, has_colour, COLOUR_PLAIN);
	}
	for (size_t i = 0; i < event->shape->value_count; i++) {
		part = render_part(out, part);
		text_value(out, has_colour, &event->values[i]);
	}
	buffer_add_byte(out, '\n');
	if (event->stack)
		text_cache_add_stack(&text->stacks, out, event->stack, text_stack);
}

static void text_aggregate(struct output *output, const struct aggregate *aggregate)
{
	struct text *text = output->state;
	struct table_view view = {
		.aggregate = aggregate,
		.has_colour = output->writer.has_colour,
		.row_limit = SIZE_MAX,
		.output = output,
	};

	top_erase(&text->top, output->out);
	/* A recording plays faster than anyone could watch. */
	if (!aggregate->is_final && output->writer.can_redraw && !output->options.is_replay) {
		top_draw(&text->top, output, aggregate);
		return;
	}
	if (output->options.has_interval) {
		text_clock(output->out, aggregate->time_ns + output->options.wall_offset_ns);
		buffer_add_text(output->out, aggregate->is_final ? " at the end" : " so far");
		if (aggregate->lost)
			buffer_printf(output->out, ", with %" PRIu64 " hits lost", aggregate->lost);
		buffer_add_byte(output->out, '\n');
	}
	text_table(output->out, &view);
	if (!aggregate->is_final)
		buffer_add_byte(output->out, '\n');
}

static void text_free(void *state)
{
	struct text *text = state;

	thread_text_free(&text->thread);
	text_cache_free(&text->stacks);
	text_cache_free(&text->shapes);
	buffer_free(&text->clock);
	top_free(&text->top);
}

const struct output_format text_format = {
	.name = "text",
	.state_size = sizeof(struct text),
	.shows_intervals = true,
	.event = text_event,
	.aggregate = text_aggregate,
	.free = text_free,
};
