#include "query/delivery.h"

#include <errno.h>
#include <inttypes.h>

int delivery_init(struct delivery *delivery, const struct query *query, struct error *err)
{
	*delivery = (struct delivery){ .query = query };
	if (query->aggregates)
		delivery->rows = rows_new(query);
	return query->grep ? grep_new("--grep", query->grep, &delivery->grep, err) : 0;
}

void delivery_release(struct delivery *delivery)
{
	grep_free(delivery->grep);
	rows_free(delivery->rows);
}

int delivery_outcome(int sink_result)
{
	return sink_result == -EPIPE ? DELIVERY_DONE : sink_result;
}

static bool passes_grep(struct delivery *delivery, const struct event *event, struct error *err)
{
	int match = grep_values(delivery->grep, event->values, event->shape->value_count, err);

	if (match < 0 && !delivery->lost_grep++)
		notice("%s", err->message);
	delivery->filtered += match == 0;
	return match > 0;
}

static bool is_at_limit(const struct delivery *delivery)
{
	return delivery->query->event_limit && delivery->printed == delivery->query->event_limit;
}

int delivery_event(struct delivery *delivery, const struct event *event, struct sample sum,
		   struct sample hist, struct error *err)
{
	int result = 0;

	if (is_at_limit(delivery)) {
		delivery->surplus++;
		return DELIVERY_DONE;
	}
	if (delivery->grep && !passes_grep(delivery, event, err))
		return 0;
	if (!delivery->rows) {
		/* If this fails, the sink itself moves the event to the lost ones. */
		result = delivery_outcome(delivery->sink->event(delivery->sink, event, err));
	} else if (!rows_add_event(delivery->rows, event, sum, hist)) {
		delivery->lost_keys++;
		return 0;
	}
	delivery->printed++;
	return !result && is_at_limit(delivery) ? DELIVERY_DONE : result;
}

int delivery_show(struct delivery *delivery, struct rows *rows, uint64_t time_ns, uint64_t lost,
		  bool is_final, struct error *err)
{
	struct aggregate aggregate = rows_aggregate(rows);
	struct sink *sink = delivery->sink;
	int result;

	aggregate.time_ns = time_ns;
	aggregate.lost = lost;
	aggregate.is_final = is_final;
	result = sink->aggregate(sink, &aggregate, err);
	return delivery_outcome(result ? result : sink->flush(sink, err));
}

int delivery_finish(struct delivery *delivery, const struct summary *summary, int result,
		    struct error *err)
{
	struct sink *sink = delivery->sink;
	struct error later;
	int closing = delivery_outcome(sink->finish(sink, summary, result < 0 ? &later : err));

	return result < 0 ? result : closing < 0 ? closing : 0;
}

void delivery_account(const struct delivery *delivery, unsigned int weight, struct summary *summary)
{
	uint64_t lost = delivery->lost_keys + delivery->lost_grep;

	summary->printed += weight * delivery->printed;
	summary->filtered += weight * delivery->filtered;
	summary->lost += weight * lost;
	summary->hits += weight * (delivery->printed + delivery->filtered + lost);
}

void explain_full_table(const struct query *query, uint64_t lost)
{
	if (lost)
		notice("lost %" PRIu64 " of the hits because a table of %" PRIu32 " keys was full; "
		       "raise --max-keys, or use coarser keys or a --filter",
		       lost, query->key_limit);
}

void delivery_explain_losses(const struct delivery *delivery, unsigned int weight)
{
	explain_full_table(delivery->query, weight * delivery->lost_keys);
	if (delivery->lost_grep)
		notice("lost %" PRIu64 " of the hits because --grep could not decide on them; "
		       "simplify the pattern",
		       weight * delivery->lost_grep);
}
