"""JSON, the exports, and recordings."""

from harness import SDTRACE, Program, equal
from measure import Tool
from rows_basics import HITS, HOT, QUERY, TYPED_TICK, note_losses, print_ticks, prints, tick_event

TREE = Program("bench/tree.c")
GIGABYTE = 1 << 30


def row_json(b):
    """Write 1,000,000 events as JSON to a file, and as a recording"""
    hot = b.copy(HOT)
    medians = b.compare({
        "sdtrace": Tool([SDTRACE, "attach", "-f", "json", TYPED_TICK, "--", hot, HITS],
                        check=prints(QUERY, HITS)),
        "record": Tool([SDTRACE, "record", "-o", "-", TYPED_TICK, "--", hot, HITS],
                       check=prints(QUERY, HITS)),
        "bpftrace": Tool(b.bpftrace(print_ticks(hot), hot, HITS, options=["-f", "json"]),
                         check=note_losses),
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    }, rounds=3)
    b.show(medians, "lost")
    ms = b.show(medians, "ms")
    b.target("bpftrace / sdtrace", ms["bpftrace"] / ms["sdtrace"], at_least=2)


def record(b, name, *args):
    path = b.dir / name
    assert ", 0 lost" in b.run(SDTRACE, "record", "-o", path, "--buffer-size", "256M", *args).stderr
    return path


def row_report(b):
    """Report 1,000,000 events"""
    hot = b.copy(HOT)
    path = record(b, "hot.sdt", TYPED_TICK, "--", hot, HITS)
    event = tick_event(b, hot)
    *preparations, perf_script = b.perf(event, hot, HITS).commands
    for command in preparations:
        b.run(*command)
    report = [SDTRACE, "report", path]
    ms = b.show(b.compare({
        "text": Tool(report, check=prints(QUERY, HITS)),
        "json": Tool([*report, "-f", "json"], check=prints(QUERY, HITS)),
        "perfetto": Tool([*report, "-f", "perfetto"], check=prints(QUERY, HITS)),
        "count-by": Tool([*report, "--count-by", "slot,query"], check=prints(QUERY, 1024)),
        "filter": Tool([*report, "--filter", "i % 1000 == 0"], check=prints(QUERY, HITS // 1000)),
        "perf script": Tool(perf_script, check=note_losses),
    }, rounds=3), "ms")
    b.target("perf script / text", ms["perf script"] / ms["text"], at_least=2)


def row_exports(b):
    """Export 16,384 distinct stacks of 20 frames"""
    path = record(b, "tree.sdt", "--stack", "tree:leaf", "--", b.copy(TREE), 14)
    report = [SDTRACE, "report", path, "--count-by", "stack", "-f"]
    forms = "text", "json", "flamegraph", "pprof", "openmetrics"
    tools = {form: [*report, form] for form in forms}
    tools["folded"] = Tool([*report, "folded"], check=prints(" 1\n", 1 << 14))
    tools["reading alone"] = [SDTRACE, "report", path, "--count-by", "probe"]
    b.show(b.compare(tools), "ms")


def row_large_report(b):
    """Count the events of a 1 GB recording, and of one a tenth its size"""
    hot, hits, tools = b.copy(HOT), GIGABYTE // 64, {}
    for name, count in ("100 MB", hits // 10), ("1 GB", hits):
        path = record(b, name, TYPED_TICK, "--", hot, count)
        tools[name] = Tool([SDTRACE, "report", path, "--count-by", "query"],
                           check=prints(f"{count}  {QUERY}"))
    equal(path.stat().st_size >= 10 ** 9, True, "whether the recording has 1 GB")
    tools["cksum 1 GB"] = ["cksum", path]
    medians = b.compare(tools, rounds=1, memory=True)
    ms, peak = b.show(medians, "ms"), b.show(medians, "peak_mb")
    b.target("time, 1 GB / 100 MB", ms["1 GB"] / ms["100 MB"], at_most=12)
    b.target("memory, 1 GB / 100 MB", peak["1 GB"] / peak["100 MB"], at_most=1.2)
