#include "query/replay.h"

#include <errno.h>
#include <inttypes.h>

#include "query/delivery.h"
#include "query/replay_expressions.h"
#include "query/replay_roles.h"
#include "query/replay_spans.h"
#include "query/totals.h"

struct replay {
	const struct query *query;
	struct reader *reader;
	const struct recording *recording;
	struct roles roles;
	VEC(enum role) role_of_probe;
	struct expressions *expressions;
	struct delivery delivery;
	struct spans spans;
	struct buffer pair_key;
	uint64_t interval_ns, last_tick_ns, latest_ns;

	/* Hits that did not reach the delivery. */
	uint64_t filtered, unmatched_ends, lost_unreadable, lost_table;
};

static int bind_new_probes(struct replay *replay, struct error *err)
{
	while (replay->role_of_probe.count < replay->recording->probes.count) {
		struct recorded_probe *probe =
			replay->recording->probes.items[replay->role_of_probe.count];
		enum role role = roles_of(&replay->roles, probe);

		vec_push(&replay->role_of_probe, role);
		roles_note_home(&replay->roles, &probe->site, role);
		if (replay->expressions && role != ROLE_NONE)
			expressions_bind(replay->expressions, probe, role == ROLE_END);
	}
	return replay->expressions ? expressions_check(replay->expressions, err) : 0;
}

int replay_new(const struct replay_options *options, struct reader *reader, struct replay **made,
	       struct error *err)
{
	const struct query *query = options->query;
	const struct recording *recording = reader_recording(reader);
	struct replay *replay = *made = xcalloc(1, sizeof(*replay));
	int result;

	*replay = (struct replay){
		.query = query,
		.reader = reader,
		.recording = recording,
		.roles = { .query = query,
			   .patterns = options->probes,
			   .pattern_count = options->probe_count },
		.spans.limit = query->key_limit,
		.interval_ns = options->interval_ns,
		.last_tick_ns = recording->start_ns,
		.latest_ns = recording->start_ns,
	};
	/* Slow spans show their stacks unasked, if there are any. */
	if (query->has_stack && !query->prints_spans && !recording->has_stacks &&
	    !recording->is_cut)
		return error_set(
			err, ENOENT,
			"the recording has no stacks; record again with --stack, or choose "
			"other keys with --count-by");
	result = roles_check(&replay->roles, recording, err);
	if (!result)
		result = delivery_init(&replay->delivery, query, err);
	if (!result)
		result = expressions_new(query, &replay->expressions, err);
	return result ? result : bind_new_probes(replay, err);
}

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	expressions_free(replay->expressions);
	delivery_release(&replay->delivery);
	spans_release(&replay->spans);
	roles_release(&replay->roles);
	buffer_free(&replay->pair_key);
	vec_free(&replay->role_of_probe);
	free(replay);
}

static int deliver(struct replay *replay, struct event *event,
		   const struct expression_values *values, struct error *err)
{
	bool shows_stack = replay->query->has_stack || !replay->query->aggregates;
	int result = shows_stack && event->sample ? reader_unwind(replay->reader, event, err) : 0;

	return result ? result
		      : delivery_event(&replay->delivery, event, values->sum, values->hist, err);
}

static void make_pair_key(struct replay *replay, const struct event *event,
			  const struct eval_value *pair)
{
	uint64_t frame = replay->roles.times_functions ? event->frame : 0;
	uint64_t task = frame ?: event->task ?: event->tid;
	uint64_t numbers[] = { event->pid, replay->query->pair_by ? pair->bits : task };
	const char *function = replay->roles.times_functions ? event->shape->site->name : "";
	struct buffer *key = &replay->pair_key;

	key->length = 0;
	buffer_add(key, numbers, sizeof(numbers));
	buffer_add(key, function, strlen(function) + 1);
	buffer_add(key, pair->bytes, pair->length);
}

static int take_end(struct replay *replay, const struct event *end,
		    const struct expression_values *values, struct error *err)
{
	struct event span;

	switch (spans_end(&replay->spans, &replay->pair_key, end, &span)) {
	case SPAN_KEPT:
		if (span.duration_ns >= replay->query->slower_than_ns)
			return deliver(replay, &span, values, err);
		/* fall through */
	case SPAN_FILTERED:
		replay->filtered += 2;
		break;
	case SPAN_UNREADABLE:
		replay->lost_unreadable += 2;
		break;
	case SPAN_FORGOTTEN:
		replay->lost_table += 2;
		break;
	case SPAN_UNMATCHED:
		replay->unmatched_ends++;
		break;
	}
	return 0;
}

static int take_half(struct replay *replay, struct event *event, enum role role,
		     const struct expression_values *values, struct error *err)
{
	enum span_fate fate = values->passes ? SPAN_KEPT : SPAN_FILTERED;

	if (values->is_pair_unreadable) {
		replay->lost_unreadable++;
		return 0;
	}
	make_pair_key(replay, event, &values->pair);
	if (replay->query->pair_by || !roles_share_home(&replay->roles, event->shape->site))
		event->frame = 0;
	if (role == ROLE_END)
		return take_end(replay, event, values, err);
	if (!spans_start(&replay->spans, &replay->pair_key, event,
			 values->is_unreadable ? SPAN_UNREADABLE : fate))
		replay->lost_table++;
	return 0;
}

static int take_event(struct replay *replay, struct event *event, struct error *err)
{
	struct expression_values values = { .passes = true };
	enum role role;
	int result = 0;

	if (event->shape->index >= replay->role_of_probe.count)
		result = bind_new_probes(replay, err);
	role = replay->role_of_probe.items[event->shape->index];
	if (!result && role != ROLE_NONE && replay->expressions)
		result = expressions_evaluate(replay->expressions, event, &values, err);
	if (result)
		return result;
	if (role != ROLE_NONE && replay->query->is_latency)
		return take_half(replay, event, role, &values, err);
	if (values.is_unreadable)
		replay->lost_unreadable++;
	else if (role == ROLE_NONE || !values.passes)
		replay->filtered++;
	else
		return deliver(replay, event, &values, err);
	return 0;
}

static struct summary summarize(const struct replay *replay)
{
	const struct recording *recording = replay->recording;
	struct summary summary = {
		.filtered = recording->filtered + replay->filtered + replay->spans.open_count +
			    replay->unmatched_ends,
		.lost = recording->lost + replay->lost_unreadable + replay->lost_table,
		.has_pairs = replay->query->is_latency,
		.unmatched_starts = replay->spans.open_count,
		.unmatched_ends = replay->unmatched_ends,
		.is_cut = recording->is_cut,
	};

	summary.hits = summary.filtered + summary.lost;
	delivery_account(&replay->delivery, hits_per_count(replay->query), &summary);
	return summary;
}

static int show(struct replay *replay, uint64_t time_ns, bool is_final, struct error *err)
{
	return delivery_show(&replay->delivery, replay->delivery.rows, time_ns,
			     summarize(replay).lost, is_final, err);
}

/* Of several intervals in a row without an event, only the first is shown. */
static int pass_time(struct replay *replay, uint64_t time_ns, struct error *err)
{
	uint64_t tick_ns = replay->last_tick_ns + replay->interval_ns;

	if (time_ns <= replay->latest_ns)
		return 0;
	replay->latest_ns = time_ns;
	if (!replay->interval_ns || time_ns - replay->last_tick_ns < replay->interval_ns)
		return 0;
	replay->last_tick_ns = time_ns - (time_ns - tick_ns) % replay->interval_ns;
	return show(replay, tick_ns, false, err);
}

/* 0 at the end of the recording, DELIVERY_DONE before it, or an error. */
static int take_events(struct replay *replay, struct error *err)
{
	struct sink *sink = replay->delivery.sink;
	int result = delivery_outcome(sink->attached(sink, replay->recording->sites, err));
	struct event event;

	while (!result && (result = reader_next(replay->reader, &event, err)) > 0) {
		result = pass_time(replay, event.time_ns, err);
		if (!result)
			result = take_event(replay, &event, err);
		if (!result && reader_has_caught_up(replay->reader))
			result = delivery_outcome(sink->flush(sink, err));
	}
	return result ? result : pass_time(replay, replay->recording->end_ns, err);
}

static void explain_losses(const struct replay *replay)
{
	const struct recording *recording = replay->recording;

	if (recording->is_cut)
		notice("the recording was cut short, as by kill -9 or a full disk; every whole "
		       "event is reported, but not how many hits were filtered or lost");
	if (recording->lost)
		notice("lost %" PRIu64 " of the hits while recording%s; record again with a larger "
		       "--buffer-size, or a --filter",
		       recording->lost,
		       replay->query->is_latency ? ", so spans may be missing or wrongly paired"
						 : "");
	if (replay->lost_unreadable)
		notice("lost %" PRIu64 " of the hits because an expression needs an argument that "
		       "could not be read; print the events to see which",
		       replay->lost_unreadable);
	explain_full_table(replay->query, replay->lost_table);
	delivery_explain_losses(&replay->delivery, hits_per_count(replay->query));
}

int replay_run(struct replay *replay, struct sink *sink, struct error *err)
{
	struct summary summary;
	struct error later;
	int result, closing = 0;

	replay->delivery.sink = sink;
	result = take_events(replay, err);
	if (replay->query->aggregates)
		closing = show(replay, replay->latest_ns, true, result < 0 ? &later : err);
	if (result >= 0)
		result = closing;
	explain_losses(replay);
	summary = summarize(replay);
	/* What follows a fault is not in the figures, just as if the file ended there. */
	summary.is_cut |= result < 0;
	return delivery_finish(&replay->delivery, &summary, result, err);
}
