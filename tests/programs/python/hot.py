"""hot.py HITS FRAMES: times the probe below that many different Python frames."""

import sys
import time

import probe


def f1(hits):
    for _ in range(hits):
        probe.hit(0)


hits, frames = map(int, sys.argv[1:])
# One function calls the next; this module's own frame is the outermost.
exec("".join(f"def f{n}(hits):\n    f{n - 1}(hits)\n" for n in range(2, frames)))
outermost = globals()[f"f{frames - 1}"]
for _ in range(100):
    outermost(1)
started = time.perf_counter_ns()
outermost(hits)
print("ns_per_hit", (time.perf_counter_ns() - started) / hits, file=sys.stderr)
