#include "runtime/trials.h"

#include <inttypes.h>
#include <string.h>

#include "base/escape.h"

#define RESULT_WIDTH 11
#define MOST_OUTPUT_KEPT (16 << 20)

static void end_trial(struct trials *trials, bool has_failed, struct buffer *out)
{
	trials->is_running = false;
	vec_last(&trials->list)->has_failed = has_failed;
	trials->failed += has_failed;
	if (has_failed)
		buffer_add(out, trials->output.data, trials->output.length);
}

void trials_take(struct trials *trials, const struct action_record *record, struct buffer *out)
{
	struct datum result = record->fields[0];

	if (record->action->kind == ACTION_TRIAL_BEGIN) {
		if (trials->is_running)
			end_trial(trials, true, out);
		vec_push(&trials->list, { .name = record->action->text });
		trials->are_benchmarks = datum_bits(result);
		trials->is_running = true;
		trials->has_error = false;
		trials->output.length = 0;
	} else if (trials->is_running && record->action->kind == ACTION_TEST_END) {
		end_trial(trials, trials->has_error || result.is_unreadable || datum_bits(result),
			  out);
	} else if (trials->is_running) {
		vec_last(&trials->list)->nanoseconds = (int64_t)datum_bits(result);
		end_trial(trials, false, out);
	}
}

void trials_withhold(struct trials *trials, struct buffer *out)
{
	if (trials->output.length < MOST_OUTPUT_KEPT)
		buffer_add(&trials->output, out->data, out->length);
	out->length = 0;
}

static void print_json(const struct trials *trials, struct buffer *out)
{
	buffer_printf(out, "{\"type\": \"%s_result\", \"data\": {",
		      trials->are_benchmarks ? "benchmark" : "test");
	vec_for_each(trial, &trials->list) {
		buffer_add_text(out, trial == trials->list.items ? "" : ", ");
		escape_json_text(out, trial->name);
		if (!trials->are_benchmarks)
			buffer_add_text(out, trial->has_failed ? ": false" : ": true");
		else if (trial->has_failed)
			buffer_add_text(out, ": null");
		else
			buffer_printf(out, ": %" PRId64, trial->nanoseconds);
	}
	buffer_add_text(out, "}}\n");
}

static void print_rule(int width, struct buffer *out)
{
	buffer_add_byte(out, '+');
	buffer_add_repeated(out, '-', width + 2);
	buffer_add_byte(out, '+');
	buffer_add_repeated(out, '-', RESULT_WIDTH + 2);
	buffer_add_text(out, "+\n");
}

static void print_table(const struct trials *trials, struct buffer *out)
{
	const char *heading = trials->are_benchmarks ? "BENCHMARK" : "TEST";
	int width = (int)strlen(heading);

	vec_for_each(trial, &trials->list)
		if ((int)strlen(trial->name) > width)
			width = (int)strlen(trial->name);
	print_rule(width, out);
	buffer_printf(out, "| %-*s | %-*s |\n", width, heading, RESULT_WIDTH,
		      trials->are_benchmarks ? "NANOSECONDS" : "RESULT");
	print_rule(width, out);
	vec_for_each(trial, &trials->list) {
		buffer_printf(out, "| %-*s | ", width, trial->name);
		if (trials->are_benchmarks && !trial->has_failed)
			buffer_printf(out, "%-*" PRId64 " |\n", RESULT_WIDTH, trial->nanoseconds);
		else
			buffer_printf(out, "%-*s |\n", RESULT_WIDTH,
				      trial->has_failed ? "failed" : "passed");
	}
	print_rule(width, out);
}

void trials_print(struct trials *trials, bool is_json, struct buffer *out)
{
	if (trials->is_running)
		end_trial(trials, true, out);
	if (trials->list.count)
		(is_json ? print_json : print_table)(trials, out);
}

void trials_free(struct trials *trials)
{
	vec_free(&trials->list);
	buffer_free(&trials->output);
}
