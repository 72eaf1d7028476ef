/*
 * Each thread, or each value of --pair-by, has a stack of starts. The innermost is in @open, so a
 * span that is not nested costs one entry; those around it wait in @outer under their depth. What
 * a start contributes to its row or event waits in the @held map of its layout.
 *
 * A function's calls are told apart by their frames instead, so that one which an exception or
 * longjmp() has left cannot take the return of the call around it. A USDT start with a home
 * (homes.h) keeps its stack pointer for the same purpose.
 *
 * A start that the filter turns down is still pushed: its end must not close the span around it.
 */
#include "query/pairing.h"

#include <inttypes.h>

#include "target/probe_spec.h"

enum start_state {
	STATE_FORGOTTEN, /* the zeroes of a missing entry */
	STATE_FILTERED,
	STATE_UNREADABLE,
	STATE_HELD, /* plus the index of the start's layout */
};

static bool holds_values(const struct layout *start)
{
	return columns_field_count(&start->columns, false);
}

void pairing_declare_start(struct translation *translation, const struct layout *start)
{
	if (!start->index) {
		translation_declare_map(translation, MAP_OPEN, -1);
		translation_declare_map(translation, MAP_OUTER, -1);
	}
	if (holds_values(start))
		translation_declare_map(translation, MAP_HELD, (int)start->index);
}

/* Computes the key of the hit's stack of starts, and returns its text. */
static const char *write_pair_key(struct translation *translation, const struct site *site)
{
	const struct selection *selection = translation->selection;
	struct buffer *text = &translation->clause;
	char task[EXPRESSION_SIZE] = "tid";

	spell_call(site, selection->times_functions, task);
	if (translation->query->pair_by)
		buffer_add_text(text, "$pair = __pair;\n"
				      "if (__read_failed()) { " COUNT_UNPAIRABLE " = count(); "
				      "return; }\n");
	else
		buffer_printf(text, "$pair = (uint64)%s;\n", task);
	buffer_add_text(text, "$process = pid;\n");
	/* A function that was reached by a tail call has its caller's frame. */
	if (selection->times_functions && is_glob(selection->probes.items[PROBE_START]))
		return "$process, $pair, func";
	return "$process, $pair";
}

/* A return needs code only for its own function's starts, which keeps a glob's programs small. */
static struct table_entry *function_start(struct translation *translation,
					  const struct layout *start, const struct site *site)
{
	struct buffer key = { 0 };
	struct table_entry *entry;

	buffer_add(&key, &start->index, sizeof(start->index));
	if (translation->selection->times_functions)
		buffer_add_text(&key, site->name);
	entry = table_intern(&translation->function_starts, key.data, key.length);
	buffer_free(&key);
	return entry;
}

void pairing_write_start(struct translation *translation, const struct site *site,
			 bool has_fixed_label)
{
	const struct layout *start =
		translation_layout(translation, &(struct hit_kind){ site, NULL, has_fixed_label });
	const char *key = write_pair_key(translation, site);
	uint32_t state = STATE_HELD + start->index;
	struct buffer *text = &translation->clause;

	function_start(translation, start, site)->value = translation;
	buffer_printf(text,
		      "$top = " MAP_OPEN "[%s];\n"
		      "$depth = (uint64)($top.2 + 1);\n"
		      "if ($depth > 1) { " MAP_OUTER "[%s, $top.2] = $top; }\n"
		      "$state = (uint64)%" PRIu32 ";\n",
		      key, key, state);
	if (translation->query->filter)
		buffer_printf(text,
			      "if (__filter) { } else { $state = %d; }\n"
			      "if (__read_failed()) { $state = %d; }\n",
			      STATE_FILTERED, STATE_UNREADABLE);
	if (holds_values(start)) {
		buffer_printf(text, "if ($state == %" PRIu32 ") { ", state);
		buffer_printf(text, MAP_HELD "%" PRIu32 "[%s, $depth] = (", start->index, key);
		columns_spell(&start->columns, NULL, text);
		buffer_add_text(text, "); }\n");
	}
	/* The clock is read last, and at the end first, to leave our own work out. */
	buffer_printf(text,
		      MAP_OPEN "[%s] = ((uint64)nsecs(monotonic), $state, $depth, (uint64)%s);\n",
		      key, site->home ? "reg(\"sp\")" : "0");
}

/* If a start of this very frame lies under starts of frames that are gone, it becomes $top. */
static void write_abandoning(struct translation *translation, const char *key)
{
	struct buffer *text = &translation->clause;

	buffer_printf(text,
		      "$frame = (uint64)reg(\"sp\");\n"
		      "$own = $top;\n"
		      "while ($own.3 != 0 && $own.3 < $frame) {\n"
		      "$own = " MAP_OUTER "[%1$s, (uint64)($own.2 - 1)];\n"
		      "}\n"
		      "while ($own.3 == $frame && $top.2 > $own.2) {\n" COUNT_ABANDONED
		      " = count();\n",
		      key);
	vec_for_each(start, &translation->starts)
		if (holds_values(*start))
			buffer_printf(text, "delete(" MAP_HELD "%" PRIu32 "[%s, $top.2]);\n",
				      (*start)->index, key);
	buffer_printf(text,
		      "$top = " MAP_OUTER "[%1$s, (uint64)($top.2 - 1)];\n"
		      "delete(" MAP_OUTER "[%1$s, $top.2]);\n"
		      "}\n",
		      key);
}

static void write_span(struct translation *translation, const struct layout *start,
		       const struct site *end_site, const char *key)
{
	uint64_t threshold = translation->query->slower_than_ns;
	struct buffer *text = &translation->clause;
	struct buffer entry = { 0 };

	buffer_printf(&entry, MAP_HELD "%" PRIu32 "[%s, $depth]", start->index, key);
	buffer_printf(text, "if ($top.1 == %" PRIu32 ") {\n", STATE_HELD + start->index);
	if (threshold) {
		buffer_printf(text, "if ($duration < %" PRIu64 ") { ", threshold);
		if (holds_values(start))
			buffer_printf(text, "delete(%s); ", buffer_text(&entry));
		buffer_add_text(text, COUNT_FILTERED " = count(); return; }\n");
	}
	if (holds_values(start))
		buffer_printf(text,
			      "$held = %1$s;\n"
			      "if (!delete(%1$s)) { " COUNT_FORGOTTEN " = count(); return; }\n",
			      buffer_text(&entry));
	translation_add_outcome(translation, &(struct hit_kind){ start->hit.site, end_site,
								 start->hit.has_fixed_label });
	buffer_add_text(text, "return;\n}\n");
	buffer_free(&entry);
}

void pairing_write_end(struct translation *translation, const struct site *site)
{
	struct buffer *text = &translation->clause;
	const char *key;

	if (!translation->starts.count) {
		buffer_add_text(text, COUNT_UNMATCHED " = count();\n");
		return;
	}
	buffer_add_text(text, "$now = (uint64)nsecs(monotonic);\n");
	key = write_pair_key(translation, site);
	buffer_printf(text, "$top = " MAP_OPEN "[%s];\n", key);
	if (site->home)
		write_abandoning(translation, key);
	buffer_printf(text,
		      "$start = $top.0;\n"
		      "$depth = $top.2;\n"
		      "if ($depth == 0) { " COUNT_UNMATCHED " = count(); return; }\n"
		      "if ($depth == 1) { delete(" MAP_OPEN "[%1$s]); } else {\n"
		      "$below = (uint64)($depth - 1);\n"
		      "$outer = " MAP_OUTER "[%1$s, $below];\n"
		      "delete(" MAP_OUTER "[%1$s, $below]);\n" MAP_OPEN
		      "[%1$s] = ($outer.0, $outer.1, $below, $outer.3);\n"
		      "}\n"
		      "$duration = (uint64)($now > $start ? $now - $start : 0);\n",
		      key);
	vec_for_each(start, &translation->starts)
		if (function_start(translation, *start, site)->value)
			write_span(translation, *start, site, key);
	buffer_printf(text,
		      "if ($top.1 == %d) { " COUNT_FILTERED " = count(); }\n"
		      "else if ($top.1 == %d) { " COUNT_UNREADABLE " = count(); }\n"
		      "else { " COUNT_FORGOTTEN " = count(); }\n",
		      STATE_FILTERED, STATE_UNREADABLE);
}
