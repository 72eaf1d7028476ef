"""The backend without BPF."""

from harness import SDTRACE
from measure import Tool
from rows_basics import HITS, HOT, QUERY, TYPED_TICK, prints, tick_event


def beside_perf(b, hot, probe, event, text):
    def note_losses(run):
        run.figures["lost"] = HITS - run.count(text)

    medians = b.compare({
        "sdtrace": Tool([SDTRACE, "attach", "--backend", "tracefs", probe, "--", hot, HITS],
                        check=prints(text, HITS)),
        "perf": b.perf(event, hot, HITS, check=note_losses),
    })
    b.show(medians, "lost")
    b.show(medians, "ns_per_hit")
    ms = b.show(medians, "ms")
    b.target("perf record and script / sdtrace", ms["perf"] / ms["sdtrace"], at_least=2)


def row_tracefs(b):
    """Write 1,000,000 events as text to a file without BPF, losing none"""
    hot = b.copy(HOT)
    beside_perf(b, hot, TYPED_TICK, tick_event(b, hot), QUERY)


def row_numbers(b):
    """The same with three numbers and no string"""
    hot = b.copy(HOT)
    site = b.site(hot, "hot:tick")
    fields = " ".join(f"arg{i}={argument['fetch']}" for i, argument in enumerate(site["args"]))
    beside_perf(b, hot, "hot:tick", b.perf_event(site, fields), "arg2=")
