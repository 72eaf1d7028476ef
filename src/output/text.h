/* The text format: events in text.c, aggregates in text_table.c, the live view in text_top.c. */
#pragma once

#include "base/table.h"
#include "output/format.h"

enum colour {
	COLOUR_PLAIN,
	COLOUR_DIM,
	COLOUR_BOLD,
	COLOUR_PROCESS,
	COLOUR_PROBE,
	COLOUR_WARNING,
};

void text_colour(struct buffer *out, bool has_colour, enum colour colour);
/* One indented line a frame. */
void text_stack(struct buffer *out, const struct stack *stack);
/* HH:MM:SS in local time. */
void text_clock(struct buffer *out, uint64_t wall_ns);

/* The columns that text without control bytes takes on a terminal. */
size_t text_width(const char *text, size_t length);
/* How many of its bytes fit in so many columns. */
size_t text_fit(const char *text, size_t length, size_t columns);

struct table_view {
	const struct aggregate *aggregate;
	bool has_colour;
	const double *rates;   /* hits a second, for each row; or NULL */
	size_t row_limit;      /* of the rows, only so many are shown */
	bool is_compact;       /* one line a row: no histograms, and a stack on one line */
	struct output *output; /* to write a long table in parts, or NULL */
};

void text_table(struct buffer *out, const struct table_view *view);

/* What the last redraw left. Zeroed is nothing. */
struct top {
	bool is_watching;
	int watch_fd;	     /* for writes to the terminal */
	struct table counts; /* by the row's keys */
	uint64_t time_ns;
	size_t lines;
};

void top_erase(struct top *top, struct buffer *out);
void top_draw(struct top *top, struct output *output, const struct aggregate *aggregate);
void top_free(struct top *top);
