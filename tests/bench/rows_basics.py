"""Starting, listing, counting and streaming."""

import shutil
from pathlib import Path

from harness import SDTRACE, Program, Skip, equal
from measure import Tool, peer

HOT = Program("bench/hot.c")
HITS = 1_000_000
QUERY = "SELECT abalance FROM accounts WHERE aid = 1"
TYPED_TICK = "hot:tick(i, slot, query:str)"


def print_ticks(hot):
    return f"""usdt:{hot}:hot:tick {{
        printf("%llu %s %d %ld %ld %s\\n", nsecs, comm, pid, arg0, arg1, str(arg2)); }}"""


def tick_event(b, hot):
    site = b.site(hot, "hot:tick")
    i, slot, query = (argument["fetch"] for argument in site["args"])
    return b.perf_event(site, f"i={i} slot={slot} query=+0({query.rpartition(':')[0]}):string")


def prints(text, times=1):
    return lambda run: equal(run.count(text), times, f"the number of '{text}' in the output")


def note_losses(run):
    run.figures["lost"] = HITS - run.count(QUERY)
    assert run.figures["lost"] < HITS, "nothing was printed"
    run.figures["ns_per_event"] = run.figures["ms"] * 1e6 / (HITS - run.figures["lost"])


def row_start(b):
    """Start, print one hit, exit"""
    hot = b.copy(HOT)
    tools = {"sdtrace": Tool([SDTRACE, "attach", TYPED_TICK, "--", hot, 1], check=prints(QUERY)),
             "bpftrace": Tool(b.bpftrace(print_ticks(hot), hot, 1), check=prints(QUERY)),
             "floor": b.floor(b.site(hot, "hot:tick"), hot, 1)}
    ms = b.show(b.compare(tools, rounds=11), "ms")
    b.target("bpftrace / sdtrace", ms["bpftrace"] / ms["sdtrace"], at_least=20)
    peak = b.show(b.compare(tools, rounds=3, memory=True), "peak_mb")
    b.target("bpftrace / sdtrace", peak["bpftrace"] / peak["sdtrace"], at_least=10)


def row_list(b):
    """List the probes of libjvm.so"""
    found = sorted(Path("/usr/lib/jvm").glob("*/lib/server/libjvm.so"))
    if not found:
        raise Skip("no Java runtime is installed; see `make setup bench`")
    library = shutil.copy(found[0], b.dir)
    check = prints("gc__begin", times=2)
    ms = b.show(b.compare({"sdtrace": Tool([SDTRACE, "list", library], check=check),
                           "readelf": ["readelf", "-n", library],
                           "bpftrace": [*peer("bpftrace"), "-l", f"usdt:{library}:*"]},
                          rounds=31), "ms")
    b.target("sdtrace / readelf -n", ms["sdtrace"] / ms["readelf"], at_most=1.5)


def row_count(b):
    """Count 1,000,000 hits in the kernel"""
    hot = b.copy(HOT)
    counted = prints(str(HITS))
    ns = b.show(b.compare({
        "sdtrace": Tool([SDTRACE, "attach", "-f", "json", "hot:tick", "--count-by", "probe",
                         "--", hot, HITS], check=prints(f'"count":{HITS}')),
        "bpftrace": Tool(b.bpftrace(f"usdt:{hot}:hot:tick {{ @ = count(); }}", hot, HITS),
                         check=counted),
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    }, rounds=7), "ns_per_hit")
    b.target("sdtrace / floor", ns["sdtrace"] / ns["floor"], at_most=1.05)


def row_stream(b):
    """Write 1,000,000 events as text to a file, losing none"""
    hot = b.copy(HOT)
    site = b.site(hot, "hot:tick")
    event = tick_event(b, hot)
    medians = b.compare({
        "sdtrace": Tool([SDTRACE, "attach", TYPED_TICK, "--", hot, HITS],
                        check=prints(QUERY, HITS)),
        # A larger ring makes bpftrace slower, and it then leaves more unprinted when it exits.
        "bpftrace": Tool(b.bpftrace(print_ticks(hot), hot, HITS), check=note_losses),
        "perf": b.perf(event, hot, HITS, check=note_losses),
        "floor": b.floor(site, hot, HITS),
    })
    b.show(medians, "lost")
    ms, ns = b.show(medians, "ms"), b.show(medians, "ns_per_hit")
    b.target("best peer / sdtrace", min(ms["bpftrace"], ms["perf"]) / ms["sdtrace"], at_least=2)
    b.target("added cost, sdtrace / best peer",
             (ns["sdtrace"] - ns["floor"]) / (min(ns["bpftrace"], ns["perf"]) - ns["floor"]),
             at_most=0.5)


def row_stream_growth(b):
    """Write 200,000 and 2,000,000 events as text"""
    hot = b.copy(HOT)
    b.grows("attach", *(Tool([SDTRACE, "attach", TYPED_TICK, "--", hot, hits],
                             check=prints(QUERY, hits)) for hits in (HITS // 5, 2 * HITS)),
            streams=True, rounds=1)
