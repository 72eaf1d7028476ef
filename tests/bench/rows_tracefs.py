"""The backend without BPF."""

from harness import SDTRACE
from measure import Tool
from rows_basics import HITS, HOT, QUERY, TYPED_TICK, note_losses, prints, tick_event


def row_tracefs(b):
    """Write 1,000,000 events as text to a file without BPF, losing none"""
    hot = b.copy(HOT)
    medians = b.compare({
        "sdtrace": Tool([SDTRACE, "attach", "--backend", "tracefs", TYPED_TICK, "--", hot, HITS],
                        check=prints(QUERY, HITS)),
        "perf": b.perf(tick_event(b, hot), hot, HITS, check=note_losses),
    })
    b.show(medians, "lost")
    b.show(medians, "ns_per_hit")
    ms = b.show(medians, "ms")
    b.target("perf record and script / sdtrace", ms["perf"] / ms["sdtrace"], at_least=2)
