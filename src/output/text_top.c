/*
 * The view that -i redraws on a terminal. It moves the cursor back over its own lines and changes
 * no mode of the terminal, so that nothing needs restoring, whatever ends sdtrace. If
 * anyone else has written meanwhile, as a COMMAND may, the next view goes below instead.
 */
#include <inttypes.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "output/render.h"
#include "output/text.h"

/* The status line, the titles, and the line that the cursor rests on. */
#define OTHER_LINES 3

static void watch_terminal(struct top *top, int terminal)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", terminal);
	top->watch_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	top->is_watching = top->watch_fd >= 0;
	if (top->is_watching)
		inotify_add_watch(top->watch_fd, path, IN_MODIFY);
}

/* Since the last call. The kernel merges equal events, so there is one at most. */
static bool was_written_to(const struct top *top)
{
	struct inotify_event event;

	return top->is_watching && read(top->watch_fd, &event, sizeof(event)) > 0;
}

void top_erase(struct top *top, struct buffer *out)
{
	if (was_written_to(top)) {
		buffer_add_byte(out, '\n');
		top->lines = 0;
	}
	/* The first line goes apart: tmux saves in its history a screen that is erased whole. */
	if (top->lines)
		buffer_printf(out, "\r\033[%zuA\033[K\033[B\033[J\033[A", top->lines);
	top->lines = 0;
}

void top_free(struct top *top)
{
	table_free(&top->counts);
	if (top->is_watching)
		close(top->watch_fd);
}

static void add_identity(struct buffer *out, const struct aggregate *aggregate,
			 const struct aggregate_row *row)
{
	buffer_add_unsigned(out, row->stack ? row->stack->index : 0);
	for (size_t i = 0; i < aggregate->key_count; i++) {
		buffer_add_byte(out, '\n');
		render_value(out, &row->keys[i]);
	}
}

/* Each row's hits a second since the last redraw. The caller frees them. */
static double *take_rates(struct top *top, const struct aggregate *aggregate)
{
	double *rates = xcalloc(aggregate->row_count + 1, sizeof(*rates));
	double seconds = (double)(aggregate->time_ns - top->time_ns) / SECOND_NS;
	struct buffer identity = { 0 };

	for (size_t i = 0; i < aggregate->row_count; i++) {
		struct table_entry *entry;
		uint64_t *count;

		identity.length = 0;
		add_identity(&identity, aggregate, &aggregate->rows[i]);
		entry = table_intern(&top->counts, identity.data, identity.length);
		if (!entry->value)
			entry->value = arena_new(&top->counts.keys, uint64_t);
		count = entry->value;
		if (seconds > 0 && aggregate->rows[i].count > *count)
			rates[i] = (double)(aggregate->rows[i].count - *count) / seconds;
		*count = aggregate->rows[i].count;
	}
	top->time_ns = aggregate->time_ns;
	buffer_free(&identity);
	return rates;
}

static void add_status(struct buffer *out, const struct output *output,
		       const struct table_view *view)
{
	const struct aggregate *aggregate = view->aggregate;
	uint64_t hits = 0;
	double rate = 0;

	for (size_t i = 0; i < aggregate->row_count; i++) {
		hits += aggregate->rows[i].count;
		rate += view->rates[i];
	}
	text_clock(out, aggregate->time_ns + output->options.wall_offset_ns);
	buffer_printf(out, "  %" PRIu64 " counted, %.0f/s, %" PRIu64 " lost", hits, rate,
		      aggregate->lost);
	if (aggregate->row_count > view->row_limit)
		buffer_printf(out, "; the top %zu of %zu rows", view->row_limit,
			      aggregate->row_count);
	buffer_add_byte(out, '\n');
}

/* A line that wrapped would put the next redraw out of step. */
static void add_clipped(struct top *top, struct output *output, const struct buffer *screen,
			struct winsize size)
{
	const char *line = screen->data, *end = line + screen->length;

	for (; line < end && top->lines + 1 < size.ws_row; top->lines++) {
		size_t length = (const char *)memchr(line, '\n', end - line) - line;
		size_t fitting = text_fit(line, length, size.ws_col - 1);
		bool is_bold = output->writer.has_colour && top->lines == 1;

		if (fitting < length)
			fitting = text_fit(line, length, size.ws_col - 1 - strlen("..."));
		text_colour(output->out, is_bold, COLOUR_BOLD);
		buffer_add(output->out, line, fitting);
		text_colour(output->out, is_bold, COLOUR_PLAIN);
		buffer_add_text(output->out, fitting < length ? "...\n" : "\n");
		line += length + 1;
	}
}

void top_draw(struct top *top, struct output *output, const struct aggregate *aggregate)
{
	struct winsize size = { 0 };
	struct buffer screen = { 0 };
	struct table_view view = { .aggregate = aggregate, .is_compact = aggregate->row_count > 1 };
	struct error ignored; /* the next flush fails alike */
	double *rates;

	if (!top->time_ns) {
		top->time_ns = output->attached_ns;
		watch_terminal(top, output->writer.fd);
	}
	ioctl(output->writer.fd, TIOCGWINSZ, &size);
	if (size.ws_row <= OTHER_LINES || size.ws_col < 8)
		size = (struct winsize){ .ws_row = 24, .ws_col = 80 };
	view.rates = rates = take_rates(top, aggregate);
	view.row_limit = size.ws_row - OTHER_LINES;
	add_status(&screen, output, &view);
	text_table(&screen, &view);
	add_clipped(top, output, &screen, size);
	writer_flush(&output->writer, &ignored);
	was_written_to(top);
	buffer_free(&screen);
	free(rates);
}
