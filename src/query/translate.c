#include "query/translate.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/cstring.h"
#include "query/pairing.h"

#define ORIGIN "the script made from the options"

/* A map without keys needs no lookup, but each is one more clause to compile and verify. */
#define MAX_LABELS_WITH_OWN_COUNTER 32

/* An end uses two maps for each, and the kernel lets a program have 64. */
#define MAX_KINDS_OF_START 24

void translation_declare_map(struct translation *translation, const char *name, int index)
{
	buffer_printf(&translation->declarations, "let %s", name);
	if (index >= 0)
		buffer_add_signed(&translation->declarations, index);
	buffer_printf(&translation->declarations, " = hash(%" PRIu32 ");\n",
		      translation->query->key_limit);
}

/* May err towards yes, which only costs a map. */
static bool is_sampled(const struct query *query, const char *name)
{
	return (query->sum && strstr(query->sum, name)) ||
	       (query->hist && strstr(query->hist, name));
}

static void describe_layout(const struct translation *translation, const struct layout *layout,
			    struct buffer *out)
{
	const struct query *query = translation->query;
	const struct site *site = layout->hit.site;
	bool emits_spans = query->is_latency && !aggregates_in_kernel(query);

	/* The types of maps are fixed once they are loaded, so later files get their own. */
	buffer_add(out, &translation->translated, sizeof(translation->translated));
	buffer_add_byte(out, layout->hit.end_site ? 'e' : 's');
	columns_describe(&layout->columns, out);
	/* The sign of a sample follows from its arguments, and a span's names are its start's. */
	for (size_t i = 0; i < site->argument_count; i++) {
		const struct argument *argument = &site->arguments[i];
		char position[EXPRESSION_SIZE];

		snprintf(position, sizeof(position), "arg%zu", i);
		if (emits_spans || is_sampled(query, argument->name) ||
		    is_sampled(query, position)) {
			buffer_printf(out, "%s %s ", position, argument->name);
			argument_describe(argument, out);
		}
	}
	if (site->kind == SITE_RETURN && is_sampled(query, "retval"))
		argument_describe(&site->retval, out);
}

static void register_layout(struct translation *translation, struct layout *layout)
{
	if (!layout->hit.end_site) {
		layout->index = translation->starts.count;
		vec_push(&translation->starts, layout);
		pairing_declare_start(translation, layout);
		return;
	}
	layout->index = translation->layouts.count;
	vec_push(&translation->layouts, layout);
	if (!aggregates_in_kernel(translation->query) ||
	    !columns_field_count(&layout->columns, true))
		return;
	translation_declare_map(translation, MAP_TALLY, (int)layout->index);
	if (has_separate_sum(translation->query))
		translation_declare_map(translation, MAP_SUM_BESIDE, (int)layout->index);
}

const struct layout *translation_layout(struct translation *translation, const struct hit_kind *hit)
{
	struct layout layout = { .hit = *hit };
	struct buffer description = { 0 };
	struct table_entry *entry;

	columns_init(&layout.columns, translation->query, hit);
	describe_layout(translation, &layout, &description);
	entry = table_intern(&translation->layout_by_description, description.data,
			     description.length);
	buffer_free(&description);
	if (!entry->value) {
		entry->value = arena_copy(&translation->arena, &layout, sizeof(layout));
		register_layout(translation, entry->value);
	}
	return entry->value;
}

static void add_fields(struct translation *translation, const struct layout *layout)
{
	columns_spell(&layout->columns, translation->query->is_latency ? "$held" : NULL,
		      &translation->clause);
}

static void add_emit(struct translation *translation, const struct layout *layout)
{
	const struct query *query = translation->query;
	struct buffer *text = &translation->clause;

	buffer_printf(text, "__emit(%" PRIu32 ", %s, ", layout->index,
		      query->is_latency ? "$start" : "nsecs(monotonic)");
	add_fields(translation, layout);
	buffer_printf(text, "%s%s%s);\n", query->sum ? ", $sum" : "", query->hist ? ", $hist" : "",
		      query->is_latency ? ", $duration" : "");
}

static void add_tally(struct translation *translation, const struct layout *layout)
{
	const struct query *query = translation->query;
	bool has_key = columns_field_count(&layout->columns, true);
	struct buffer *text = &translation->clause;

	if (has_separate_sum(query)) {
		const char *key = has_key ? "[$key]" : "";

		if (has_key) {
			buffer_add_text(text, "$key = (");
			add_fields(translation, layout);
			buffer_add_text(text, ");\n");
		}
		buffer_printf(text, MAP_SUM_BESIDE "%" PRIu32 "%s = sum($sum);\n", layout->index,
			      key);
		buffer_printf(text, MAP_TALLY "%" PRIu32 "%s", layout->index, key);
	} else {
		buffer_printf(text, MAP_TALLY "%" PRIu32 "%s", layout->index, has_key ? "[" : "");
		add_fields(translation, layout);
		buffer_add_text(text, has_key ? "]" : "");
	}
	if (query->is_latency)
		buffer_printf(text, " = hist($duration, %d);\n", LATENCY_BITS);
	else if (query->hist)
		buffer_printf(text, " = hist($hist, %d);\n", HIST_BITS);
	else
		buffer_add_text(text, query->sum ? " = sum($sum);\n" : " = count();\n");
}

void translation_add_outcome(struct translation *translation, const struct hit_kind *hit)
{
	const struct layout *layout = translation_layout(translation, hit);
	uint64_t limit = translation->query->event_limit;

	if (!aggregates_in_kernel(translation->query)) {
		add_emit(translation, layout);
		return;
	}
	/* Tickets are drawn atomically, so that exactly `limit` hits count. */
	if (limit)
		buffer_printf(&translation->clause,
			      "$ticket = @__tickets++;\n"
			      "if ($ticket >= %" PRIu64 ") { __emit(%d); }\n"
			      "if ($ticket >= %" PRIu64 ") { " COUNT_SURPLUS
			      " = count(); return; }\n",
			      limit - 1, TAG_LIMIT, limit);
	add_tally(translation, layout);
}

static void write_plain_clause(struct translation *translation, const struct hit_kind *hit)
{
	const struct query *query = translation->query;
	struct buffer *text = &translation->clause;

	if (query->filter)
		buffer_add_text(text, "if (__filter) { } else {\n"
				      "if (__read_failed()) { " COUNT_UNREADABLE " = count(); }\n"
				      "else { " COUNT_FILTERED " = count(); }\n"
				      "return;\n}\n");
	if (query->sum)
		buffer_add_text(text, "$sum = __integer(__sum);\n");
	if (query->hist)
		buffer_add_text(text, "$hist = __integer(__hist);\n");
	if (query->filter || query->sum || query->hist)
		buffer_add_text(text, "if (__read_failed()) { " COUNT_UNREADABLE
				      " = count(); return; }\n");
	translation_add_outcome(translation, hit);
}

static void write_clause(struct translation *translation, const struct choice *choice,
			 bool has_fixed_label)
{
	struct hit_kind hit = { choice->site, choice->site, has_fixed_label };

	translation->clause.length = 0;
	buffer_add_text(&translation->clause, "{\n");
	if (!choice->site->is_silent) {
		if (!translation->query->is_latency)
			write_plain_clause(translation, &hit);
		else if (choice->probe_index == PROBE_START)
			pairing_write_start(translation, choice->site, has_fixed_label);
		else
			pairing_write_end(translation, choice->site);
	}
	buffer_add_text(&translation->clause, "}\n");
}

static int bind_clause(struct translation *translation, struct site *site, struct error *err)
{
	struct buffer *text = &translation->declarations;
	struct table_entry *entry = table_intern(
		&translation->clause_by_text, translation->clause.data, translation->clause.length);

	if (!entry->value) {
		uint32_t clause = script_clause_count(translation->script);
		int result;

		entry->value = arena_copy(&translation->arena, &clause, sizeof(clause));
		buffer_add(text, translation->clause.data, translation->clause.length);
		result = script_parse(translation->script, ORIGIN, text->data, text->length, err);
		text->length = 0;
		if (result)
			return result;
	}
	script_bind(translation->script, *(const uint32_t *)entry->value, site);
	return 0;
}

static bool is_end(const struct translation *translation, const struct choice *choice)
{
	return translation->query->is_latency && choice->probe_index == PROBE_STOP;
}

/* Whether each label is worth a layout of its own, which spares hits a string in their key. */
static bool labels_are_fixed(const struct translation *translation)
{
	const struct selection *selection = translation->selection;
	const struct query *query = translation->query;
	bool is_only_key = query->key_count == 1 && !query->has_stack && !query->is_latency;
	struct table labels = { 0 };
	size_t count;

	for (size_t i = translation->translated; i < selection->choices.count; i++) {
		const struct choice *choice = &selection->choices.items[i];

		if (!is_end(translation, choice) && !choice->site->is_silent)
			table_intern(&labels, choice->site->label, strlen(choice->site->label));
	}
	count = labels.entries.count;
	table_free(&labels);
	return count <= (is_only_key ? MAX_LABELS_WITH_OWN_COUNTER : 1);
}

static int check(struct translation *translation, struct error *err)
{
	int result = script_check(translation->script, err);
	const char *warning;

	if (result)
		return result;
	vec_for_each(action, &translation->script->actions)
		if (strcmp((*action)->span.source->name, ORIGIN) != 0)
			return span_error((*action)->span, err,
					  "an option's expression cannot print or act; a script "
					  "for 'sdtrace run' can");
	while ((warning = script_next_warning(translation->script)))
		if (!translation->is_trial && !has_prefix(warning, ORIGIN))
			notice("%s", warning);
	return 0;
}

int translation_extend(struct translation *translation, struct error *err)
{
	const struct selection *selection = translation->selection;
	bool has_fixed_label = labels_are_fixed(translation);
	int result = 0;

	/* Ends go last, since each must know every kind of start. */
	for (int ends = 0; ends <= 1; ends++) {
		for (size_t i = translation->translated; !result && i < selection->choices.count;
		     i++) {
			const struct choice *choice = &selection->choices.items[i];

			if (is_end(translation, choice) != ends)
				continue;
			write_clause(translation, choice, has_fixed_label);
			result = bind_clause(translation, choice->site, err);
		}
	}
	translation->translated = selection->choices.count;
	if (!selection->times_functions && translation->starts.count > MAX_KINDS_OF_START)
		return error_set(
			err, EINVAL,
			"--latency: the sites of START differ in more than %d ways in their "
			"arguments; name fewer probes",
			MAX_KINDS_OF_START);
	return result ? result : check(translation, err);
}

/* The backend sets up stacks and symbols once, perhaps before any site has asked for them. */
static void expect_late_sites(struct translation *translation)
{
	const struct query *query = translation->query;
	struct script *script = translation->script;

	script->uses_symbols = true;
	if (query->has_stack) {
		script->uses_stacks = true;
		script->stack_frames = query->stack_frames;
		script->stack_modes = 1U << query->stack_mode;
	}
}

static int translate(struct translation *translation, const struct selection *selection,
		     bool is_trial, struct error *err)
{
	const struct query *query = selection->query;
	struct script_options options = { .is_internal = true,
					  .string_capacity = query->string_limit };
	int result;

	*translation = (struct translation){
		.query = query,
		.selection = selection,
		.script = script_new(&options),
		.is_trial = is_trial,
	};
	if (target_options(selection->target)->wait)
		expect_late_sites(translation);
	result = query_define_expressions(query, translation->script, err);
	return result ? result : translation_extend(translation, err);
}

int translation_init(struct translation *translation, const struct selection *selection,
		     struct error *err)
{
	return translate(translation, selection, false, err);
}

int translation_try(const struct translation *translation, struct error *err)
{
	struct selection gained = *translation->selection;
	struct translation trial;
	int result;

	if (gained.choices.count == translation->translated)
		return 0;
	/* The clause of an end depends on all the starts. */
	if (!translation->query->is_latency) {
		gained.choices.items += translation->translated;
		gained.choices.count -= translation->translated;
	}
	result = translate(&trial, &gained, true, err);
	translation_release(&trial);
	return result;
}

void translation_release(struct translation *translation)
{
	script_free(translation->script);
	vec_free(&translation->layouts);
	vec_free(&translation->starts);
	table_free(&translation->layout_by_description);
	table_free(&translation->clause_by_text);
	table_free(&translation->function_starts);
	buffer_free(&translation->declarations);
	buffer_free(&translation->clause);
	arena_free(&translation->arena);
}
