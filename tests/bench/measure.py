"""What a file of rows uses: the tools to compare, and running them in turn.

A row is a function `row_NAME(b)` in a file `rows_AREA.py`. It gives b.compare() a command for each
tool, shows figures with b.show(), and holds their ratios against a target with b.target().
b.grows() does all three for one job at two sizes.
"""

import functools
import os
import re
import shutil
import statistics
import sys
import time
from pathlib import Path

from harness import SDTRACE, Context, Program
from harness.machine import output_of, peer_command

FLOOR = Program("bench/floor.c")
TRACEFS = Path("/sys/kernel/tracing")
UNITS = {"ms": "ms", "ns_per_hit": "ns a hit", "peak_mb": "MB at peak",
         "ns_per_event": "ns an event"}


@functools.cache
def peer(name):
    """The words that start Debian 13's bpftrace or perf, or else the system's."""
    try:
        words = peer_command(name)
    except RuntimeError as error:
        print(f"using the system's {name}: {error}", file=sys.stderr)
        words = [name]
    print(f"  (with {output_of(*words, '--version').splitlines()[0]})")
    return words


class Tool:
    """Commands that are timed together. check(run) asserts that they did the job.

    It may add to run.figures.
    """

    def __init__(self, *commands, check=None):
        self.commands = [[str(word) for word in command] for command in commands]
        self.check = check


class Run:
    """One timed run. `figures` has ms, and each `NAME NUMBER` line of standard error."""

    def __init__(self, tool, folder, prefix):
        self.output, errors = folder / "stdout", folder / "stderr"
        flags, seconds = os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0
        files = [(os.POSIX_SPAWN_OPEN, 1, self.output, flags, 0o644),
                 (os.POSIX_SPAWN_OPEN, 2, errors, flags, 0o644)]
        for command in tool.commands:
            command, environment = prefix + command, dict(os.environ)
            program = shutil.which(command[0]) or command[0]
            started = time.perf_counter()
            status = os.waitpid(os.posix_spawn(program, command, environment, file_actions=files),
                                0)[1]
            seconds += time.perf_counter() - started
            self.stderr = errors.read_text(errors="replace")
            assert status == 0, f"{' '.join(command)} failed:\n{self.stderr}"
        lines = re.findall(r"^(\w+) ([\d.]+)$", self.stderr, re.MULTILINE)
        self.figures = {"ms": seconds * 1000, **{name: float(value) for name, value in lines}}
        if "peak_kb" in self.figures:
            self.figures["peak_mb"] = self.figures["peak_kb"] / 1024

    def count(self, text):
        """How often text is in the output."""
        return self.output.read_bytes().count(text.encode())


class Bench(Context):
    """A test's context (b.copy, b.run, b.dir), and the means to measure."""

    def __init__(self, rounds):
        super().__init__()
        self.rounds, self.missed = rounds, []

    def compare(self, tools, rounds=5, memory=False, pause=0):
        """Run the tools in turn, after a round to warm up. Returns medians[figure][tool]."""
        # Peak memory is inherited across exec, so a small program must be the parent.
        prefix = ["time", "-f", "peak_kb %M"] if memory else []
        runs = {name: [] for name in tools}
        for _ in range(1 + (self.rounds or rounds)):
            for name, tool in tools.items():
                tool, folder = tool if isinstance(tool, Tool) else Tool(tool), self.folder()
                time.sleep(pause)
                run = Run(tool, folder, prefix)
                if tool.check:
                    try:
                        tool.check(run)
                    except AssertionError as error:
                        raise AssertionError(f"{name}: {error}\n{run.stderr[-1000:]}") from None
                runs[name].append(run.figures)
                shutil.rmtree(folder)
        medians = {}
        for name, (_, *timed) in runs.items():
            for figure in timed[0]:
                medians.setdefault(figure, {})[name] = statistics.median(
                    figures[figure] for figures in timed)
        return medians

    def show(self, medians, figure):
        """Print one figure of each tool, and return them."""
        parts = (f"{name} {value:,.{1 if value < 100 else 0}f}"
                 for name, value in medians[figure].items())
        print(f"  {UNITS.get(figure, figure):12}{'   '.join(parts)}")
        return medians[figure]

    def target(self, what, ratio, at_least=None, at_most=None):
        met = ratio >= at_least if at_most is None else ratio <= at_most
        goal = f"at least {at_least}" if at_most is None else f"at most {at_most}"
        print(f"  {'met' if met else 'MISSED':12}{what}: {ratio:.2f} ({goal})")
        self.missed += [] if met else [what]

    def costs_little(self, medians):
        """Hold a hit's cost against the floor, or else what it adds against what bpftrace adds."""
        ns = self.show(medians, "ns_per_hit")
        if ns["sdtrace"] <= 1.05 * ns["floor"] or ns["bpftrace"] <= ns["floor"]:
            self.target("sdtrace / floor", ns["sdtrace"] / ns["floor"], at_most=1.05)
        else:
            self.target("added cost, sdtrace / bpftrace",
                        (ns["sdtrace"] - ns["floor"]) / (ns["bpftrace"] - ns["floor"]), at_most=0.5)

    def grows(self, what, once, ten_times, streams=False, rounds=3):
        """Hold a job against the same at ten times the size. One that streams has flat memory."""
        medians = self.compare({f"{what}, once": once, "ten times": ten_times}, rounds, memory=True)
        for figure, label, limit in (("ms", "time", 11),
                                     ("peak_mb", "memory", 1.2 if streams else 10)):
            small, large = self.show(medians, figure).values()
            self.target(f"{label}, ten times / once", large / small, at_most=limit)

    def site(self, file, probe):
        """The one site of PROVIDER:NAME, as `sdtrace list -f json` gives it."""
        [site] = [site for site in self.run(SDTRACE, "list", "-f", "json", file).records
                  if f"{site['provider']}:{site['name']}" == probe]
        return site

    def floor(self, site, *command):
        """The command under an empty BPF program. A site needs only `file` and `offset`."""
        return [self.copy(FLOOR), site["file"], site["offset"], site.get("semaphore", 0), *command]

    def bpftrace(self, script, *command, options=()):
        return [*peer("bpftrace"), "-B", "full", *options, "-e", script,
                "-c", " ".join(map(str, command))]

    def perf_event(self, site, fetch_args=""):
        """Define an event for `perf record -e` until the row ends, and return its name."""
        def write(line):
            # Opening it the way Python appends would seek, and truncating removes every probe.
            fd = os.open(TRACEFS / "uprobe_events", os.O_WRONLY | os.O_APPEND)
            try:
                os.write(fd, line.encode())
            finally:
                os.close(fd)

        group, name = f"bench_{os.getpid()}", f"site{next(self._numbers)}"
        semaphore = f"({site['semaphore']:#x})" if site.get("semaphore") else ""
        write(f"p:{group}/{name} {site['file']}:{site['offset']:#x}{semaphore} {fetch_args}")
        self.defer(write, f"-:{group}/{name}")
        return f"{group}:{name}"

    def perf(self, event, *command, record=(), script=(), check=None):
        """`perf record` with large buffers, and then `perf script`."""
        data = self.dir / "perf.data"
        return Tool(["rm", "-f", data],
                    [*peer("perf"), "record", "-q", "-B", "-N", "--no-bpf-event", "-m", "128M",
                     "-e", event, *record, "-o", data, "--", *command],
                    [*peer("perf"), "script", "-i", data, *script], check=check)

    def perf_script(self, *args, check=None, **options):
        """Record now, and return only the `perf script`."""
        *preparations, script = self.perf(*args, **options).commands
        for command in preparations:
            self.run(*command)
        return Tool(script, check=check)
