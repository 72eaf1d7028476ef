"""Python frames."""

import sys

from harness import PYTHON, SDTRACE, Program, Recipe
from measure import Tool

HOT = Recipe("python/hot.py", "true", ["python/hot.py"])
PROBE = Program("python/probe.c", name="probe.so", flags="-O2 -shared -fPIC -nostdlib")
HITS, FRAMES = 300_000, 20


def unreadable_copy(b):
    """The same interpreter with a version that sdtrace does not know: it gives native frames."""
    python = b.copy(PYTHON)
    python.write_bytes(python.read_bytes().replace(sys.hexversion.to_bytes(8, "little"),
                                                   (0x036300f0).to_bytes(8, "little")))
    return python


def row_python_frames(b):
    """Count by stack, with 20 Python frames"""
    python, script = b.copy(PYTHON), b.copy(HOT)
    module, arguments = b.copy(PROBE, into=script.parent), ["-S", script, HITS, FRAMES]
    count = [SDTRACE, "attach", "-f", "json", f"{module}:probe:hit", "--count-by", "stack", "--"]

    def has_all_frames(run):
        assert run.count('"python"') == FRAMES * run.count('"complete"') > 0

    ns = b.show(b.compare({
        "sdtrace": Tool([*count, python, *arguments], check=has_all_frames),
        "native only": [*count, unreadable_copy(b), *arguments],
        # It finds no USDT probe in a file that is loaded later. This is the same instruction.
        "bpftrace": b.bpftrace(f"uprobe:{module}:fire {{ @[ustack] = count(); }}", python,
                               *arguments),
        "floor": b.floor(b.site(module, "probe:hit"), python, *arguments),
    }), "ns_per_hit")
    theirs = ns["bpftrace"] - ns["floor"]
    print(f"  all frames, sdtrace / bpftrace: {(ns['sdtrace'] - ns['floor']) / theirs:.2f}")
    b.target("cost of the Python frames / bpftrace's native ones",
             (ns["sdtrace"] - ns["native only"]) / theirs, at_most=1)
