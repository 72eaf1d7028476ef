#include "output/summary.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/error.h"

#define PATIENCE_MS 2000

void summary_say_attached(size_t sites)
{
	notice("attached to %zu site%s", sites, sites == 1 ? "" : "s");
}

void summary_say(const struct summary *summary, const char *verb)
{
	struct pollfd room = { .fd = STDERR_FILENO, .events = POLLOUT };
	struct buffer line = { 0 };

	/* After 2>&1, this is the stalled pipe that the writer has just given up on. */
	if (!poll(&room, 1, PATIENCE_MS))
		return;
	buffer_printf(&line, "%" PRIu64 " hit%s: %" PRIu64 " %s, ", summary->hits,
		      summary->hits == 1 ? "" : "s", summary->printed, verb);
	buffer_printf(&line, "%" PRIu64 " filtered, %" PRIu64 " lost", summary->filtered,
		      summary->lost);
	if (summary->has_pairs)
		buffer_printf(&line, "; unmatched: %" PRIu64 " start%s, %" PRIu64 " end%s",
			      summary->unmatched_starts, summary->unmatched_starts == 1 ? "" : "s",
			      summary->unmatched_ends, summary->unmatched_ends == 1 ? "" : "s");
	notice("%s", buffer_text(&line));
	buffer_free(&line);
}

struct summary summary_with_dropped(const struct summary *summary, uint64_t dropped)
{
	struct summary exact = *summary;

	if (dropped > exact.printed)
		dropped = exact.printed;
	exact.printed -= dropped;
	exact.lost += dropped;
	return exact;
}
