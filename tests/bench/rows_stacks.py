"""Walking stacks, live and from a recording, and building their tables."""

import shutil
from pathlib import Path

from harness import SDTRACE, Program, Skip, equal
from measure import Tool

OMIT, KEEP = "-O2 -fomit-frame-pointer", "-O2 -fno-omit-frame-pointer"
HOT = {flags: Program("bench/hot.c", flags=flags) for flags in (OMIT, KEEP)}
STACKS = {flags: Program("bench/stacks.c", flags=flags) for flags in (OMIT, KEEP)}
HITS = 1_000_000
LARGE_LIBRARIES = [("/usr/lib/jvm", "*/lib/server/libjvm.so", "JNI_CreateJavaVM"),
                   ("/usr/lib", "*/libLLVM-*.so.1", "LLVMContextCreate")]


def all_complete(run):
    assert run.count('"complete"')
    equal(run.count('"complete"'), run.count('"stack_end"'), "the number of complete stacks")


def added_by_counting(b, programs, probe, *args):
    """bpftrace gets frame pointers, and sdtrace does not. Returns the ratio of what they add."""
    ours, theirs = b.copy(programs[OMIT]), b.copy(programs[KEEP])
    count = f"config = {{ max_map_keys = 16384 }} usdt:{theirs}:{probe} {{ @[ustack] = count(); }}"
    ns = b.show(b.compare({
        "sdtrace": Tool([SDTRACE, "attach", "-f", "json", probe, "--count-by", "stack",
                         "--max-frames", 256, "--", ours, *args], check=all_complete),
        "bpftrace": b.bpftrace(count, theirs, *args),
        "floor": b.floor(b.site(ours, probe), ours, *args),
    }), "ns_per_hit")
    return (ns["sdtrace"] - ns["floor"]) / (ns["bpftrace"] - ns["floor"])


def row_count_by_stack(b):
    """Count by stack, 32 frames deep"""
    b.target("added cost, sdtrace / bpftrace", added_by_counting(b, HOT, "hot:tick", HITS),
             at_most=0.25)


def row_count_by_other_stacks(b):
    """Count by stack: other depths, thousands of distinct stacks, and 8 KB frames"""
    for what, *args in (("4 frames", 4, 1), ("128 frames", 128, 1),
                        ("4,000 stacks of 32 frames", 32, 4000),
                        ("32 frames of 8 KB", 32, 1, "padded")):
        ratio = added_by_counting(b, STACKS, "stacks:hit", HITS // 5, *args)
        print(f"  {what}: added cost, sdtrace / bpftrace: {ratio:.2f}")


def row_print_stacks(b):
    """Print a stack of 32 frames for each hit, without frame pointers"""
    hot, recording = b.copy(HOT[OMIT]), b.dir / "stacks.sdt"
    site = b.site(hot, "hot:tick")

    def milliseconds(hits):
        trace = ["--buffer-size", "128M", "hot:tick", "--", hot, hits]  # as much as perf gets

        def whole(run):
            equal(run.count("down"), 29 * hits, "the number of frames called down")

        def record_and_report(option):
            return Tool(["rm", "-f", recording],
                        [SDTRACE, "record", "-o", recording, option, *trace],
                        [SDTRACE, "report", recording], check=whole)

        return b.show(b.compare({
            "live": Tool([SDTRACE, "attach", "--stack", *trace], check=whole),
            "recorded": record_and_report("--stack"),
            "raw": record_and_report("--stack=raw"),
            "perf": b.perf(b.perf_event(site), hot, hits, record=("--call-graph", "dwarf"),
                           script=("--no-inline",)),
            "floor": b.floor(site, hot, hits),
        }, rounds=3), "ms")

    one, many = milliseconds(1), milliseconds(50_001)
    cost = {name: many[name] - one[name] - (many["floor"] - one["floor"]) for name in many}
    for name in ("live", "recorded", "raw"):
        b.target(f"cost of a stack, perf / {name}", cost["perf"] / max(cost[name], 1), at_least=25)


def table_time(b, probe, *command):
    """What --stack adds to a run with one hit: tables, names and the unwinder's verification."""
    plain = [SDTRACE, "attach", probe, "--", *command]
    ms = b.show(b.compare({"with stacks": [*plain[:2], "--stack", *plain[2:]], "without": plain}),
                "ms")
    return ms["with stacks"] - ms["without"]


def row_tables(b):
    """Have the tables of a program and its libc ready"""
    hot = b.copy(HOT[OMIT])
    b.target("milliseconds more", table_time(b, "hot:tick", hot, 1), at_most=50)


def row_large_tables(b):
    """Have the tables of libjvm.so and libLLVM ready"""
    for folder, pattern, function in LARGE_LIBRARIES:
        found = sorted(Path(folder).glob(pattern))
        if not found:
            raise Skip(f"there is no {pattern} in {folder}; see `make setup bench`")
        library = shutil.copy(found[0], b.dir)
        b.target(f"milliseconds more for {found[0].name}",
                 table_time(b, f"uprobe:{library}:{function}", "true"), at_most=1000)
