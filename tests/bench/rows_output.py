"""JSON, the exports, and recordings."""

from harness import SDTRACE, Program, equal
from measure import Tool
from rows_basics import HITS, HOT, QUERY, TYPED_TICK, note_losses, print_ticks, prints, tick_event

TREE = Program("bench/tree.c", flags="-O2 -fno-omit-frame-pointer")
STACKS = Program("bench/stacks.c")
GIGABYTE = 1 << 30
EXPORTS = "text", "json", "folded", "flamegraph", "pprof", "openmetrics"


def loses_none(run):
    note_losses(run)
    equal(run.figures["lost"], 0, "the number of lost events")


def row_json(b):
    """Write 1,000,000 events as JSON to a file, losing none"""
    hot = b.copy(HOT)
    bpftrace = b.bpftrace(print_ticks(hot), hot, HITS, options=["-f", "json"])
    medians = b.compare({
        "sdtrace": Tool([SDTRACE, "attach", "-f", "json", TYPED_TICK, "--", hot, HITS],
                        check=loses_none),
        "bpftrace": Tool(bpftrace, check=note_losses),
        "with a large ring": Tool(["env", "BPFTRACE_PERF_RB_PAGES=65536", *bpftrace],
                                  check=note_losses),
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    }, rounds=3)
    for figure in "lost", "ms", "ns_per_hit":
        b.show(medians, figure)
    ours, *theirs = b.show(medians, "ns_per_event").values()
    b.target("time for an event that arrives, bpftrace / sdtrace", min(theirs) / ours, at_least=2)


def row_record(b):
    """Record 1,000,000 events, losing none"""
    hot = b.copy(HOT)
    medians = b.compare({
        "sdtrace": Tool([SDTRACE, "record", "-o", "-", TYPED_TICK, "--", hot, HITS],
                        check=loses_none),
        "perf record": Tool(*b.perf(tick_event(b, hot), hot, HITS).commands[:-1]),
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    }, rounds=3)
    b.show(medians, "ms")
    ns = b.show(medians, "ns_per_hit")
    b.target("added cost, sdtrace / perf",
             (ns["sdtrace"] - ns["floor"]) / (ns["perf record"] - ns["floor"]), at_most=0.5)


def record(b, name, *args):
    path = b.dir / name
    assert ", 0 lost" in b.run(SDTRACE, "record", "-o", path, "--buffer-size", "256M", *args).stderr
    return path


def row_report(b):
    """Report 1,000,000 events"""
    hot = b.copy(HOT)
    path = record(b, "hot.sdt", TYPED_TICK, "--", hot, HITS)
    report = [SDTRACE, "report", path]
    ms = b.show(b.compare({
        "text": Tool(report, check=prints(QUERY, HITS)),
        "json": Tool([*report, "-f", "json"], check=prints(QUERY, HITS)),
        "perfetto": Tool([*report, "-f", "perfetto"], check=prints(QUERY, HITS)),
        "count-by": Tool([*report, "--count-by", "slot,query"], check=prints(QUERY, 1024)),
        "filter": Tool([*report, "--filter", "i % 1000 == 0"], check=prints(QUERY, HITS // 1000)),
        "grep": Tool([*report, "--grep", r"aid = \d"], check=prints(QUERY, HITS)),
        "perf script": b.perf_script(tick_event(b, hot), hot, HITS, check=note_losses),
    }, rounds=3), "ms")
    b.target("perf script / the slowest", ms.pop("perf script") / max(ms.values()), at_least=2)


def export(path, form):
    return [SDTRACE, "report", path, "--count-by", "stack", "-f", form]


def row_exports(b):
    """Export 16,384 distinct stacks of 20 frames"""
    tree = b.copy(TREE)
    path = record(b, "tree.sdt", "--stack", "tree:leaf", "--", tree, 14)
    tools = {form: export(path, form) for form in EXPORTS}
    tools["folded"] = Tool(tools["folded"], check=prints(" 1\n", 1 << 14))
    tools["perfetto"] = [SDTRACE, "report", path, "-f", "perfetto"]
    tools["reading alone"] = [SDTRACE, "report", path, "--count-by", "probe"]
    # The scripts that make each of these formats from perf's data come on top of this.
    tools["perf script"] = b.perf_script(b.perf_event(b.site(tree, "tree:leaf")), tree, 14,
                                         record=["-g"], script=["--no-inline"],
                                         check=prints(" main+", 1 << 14))
    ms = b.show(b.compare(tools), "ms")
    b.target("perf script / the slowest", ms.pop("perf script") / max(ms.values()), at_least=2)


def row_export_growth(b):
    """Export 1,500 and 15,000 distinct stacks of 32 frames"""
    program = b.copy(STACKS)
    paths = [record(b, f"{count}.sdt", "--stack", "stacks:hit", "--", program, count, 32, count)
             for count in (1500, 15_000)]
    for form in EXPORTS:
        b.grows(form, *(export(path, form) for path in paths))


def row_large_report(b):
    """Report a recording of 100 MB, and one of 1 GB"""
    hot = b.copy(HOT)
    paths = {hits: record(b, f"{hits}.sdt", TYPED_TICK, "--", hot, hits)
             for hits in (GIGABYTE // 640, GIGABYTE // 64)}
    large = paths[GIGABYTE // 64]
    equal(large.stat().st_size >= 10 ** 9, True, "whether the recording has 1 GB")
    b.grows("count-by", *(Tool([SDTRACE, "report", path, "--count-by", "query"],
                               check=prints(f"{hits}  {QUERY}")) for hits, path in paths.items()),
            streams=True, rounds=1)
    for form in "json", "perfetto":
        b.grows(form, *([SDTRACE, "report", path, "-f", form, "-o", "/dev/null"]
                        for path in paths.values()), streams=True, rounds=1)
    b.show(b.compare({"cksum of 1 GB": ["cksum", large]}, rounds=1), "ms")
