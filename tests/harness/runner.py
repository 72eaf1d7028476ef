"""Build what the chosen tests need, run them on every core, and print one total."""

import argparse
import collections
import concurrent.futures
import fnmatch
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

from . import jobs, suite
from .guest import GUESTS, KERNELS, arch_of
from .jobs import Result
from .machine import ARCH, CPUS, ROOT, built_sdtrace, make


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/run", description=__doc__,
                                     epilog="With no place chosen: the live tests, on the host.")
    parser.add_argument("patterns", nargs="*", metavar="PATTERN",
                        help="part of a test's name, MODULE.TEST, or a glob")
    parser.add_argument("--host", action="store_true", help="the live tests, on this machine")
    parser.add_argument("--guest", action="append", default=[], metavar="NAME",
                        choices=(*KERNELS, "all"),
                        help="the live tests, in one of: %(choices)s")
    parser.add_argument("--unit", action="store_true", help="the unit tests")
    parser.add_argument("--fuzz", action="store_true", help="a short run of each fuzz target")
    parser.add_argument("--all", action="store_true", help="all of the above")
    parser.add_argument("--full", action="store_true", help="the slow tests too")
    parser.add_argument("--fuzz-seconds", type=int, help="fuzz each target for this long")
    parser.add_argument("-j", "--jobs", type=int, default=CPUS)
    parser.add_argument("-v", "--verbose", action="store_true", help="show what passing tests say")
    options = parser.parse_intermixed_args()
    if options.all:
        options.host = options.unit = options.fuzz = True
    if options.all or "all" in options.guest:
        options.guest = list(GUESTS)
    if not (options.host or options.guest or options.unit or options.fuzz):
        options.host = True
    if options.host and os.geteuid() != 0 and f"{ARCH}-6.1" not in options.guest:
        options.guest.append(f"{ARCH}-6.1")
    return options


def chosen(name, options):
    return not options.patterns or any(pattern in name or fnmatch.fnmatchcase(name, pattern)
                                       for pattern in options.patterns)


class Report:
    def __init__(self, verbose):
        self.verbose, self.lock, self.results = verbose, threading.Lock(), []
        self.closed = False

    def add(self, result):
        if result.status == "skip" and os.environ.get("CI"):
            result = result._replace(status="fail", text=f"skipped in CI: {result.text}")
        label = "ok" if result.status == "ok" else result.status.upper()
        lines = [f"{label:4} {result.place:12} {result.name} ({result.seconds:.1f} s)"]
        if result.status != "ok" or self.verbose:
            lines += [f"    {line}" for line in result.text.strip("\n").splitlines()]
        with self.lock:
            self.results.append(result)
            print("\n".join(lines), flush=True)

    def drain(self, place, job):
        try:
            for result in job:
                if self.closed:
                    return
                self.add(result)
        except Exception:
            self.add(Result(place, "set-up", "fail", 0, traceback.format_exc()))

    def finish(self, seconds):
        """Print the total, and return the exit status."""
        counts = collections.Counter(result.status for result in self.results)
        spent = collections.Counter()
        for result in self.results:
            spent[result.place] += result.seconds
        parts = "".join(f", {place} {spent[place]:.0f} s" for place in sorted(spent))
        print(f"\n{seconds:.0f} s in all{parts}")
        for result in self.results:
            if result.status != "ok":
                print(f"{result.status.upper()} {result.place} {result.name}")
        skipped = f", {counts['skip']} skipped" if counts["skip"] else ""
        print(f"{counts['ok']} passed, {counts['fail']} failed{skipped}")
        return 1 if counts["fail"] or not self.results else 0


def live_tests(options, report):
    tests = []
    for module in suite.module_names():
        try:
            tests += [test for test in suite.load(module) if chosen(test.name, options)]
        except Exception:
            name = module.removeprefix("test_")
            if chosen(name, options) or any(p.startswith(f"{name}.") for p in options.patterns):
                report.add(Result("host", name, "fail", 0, traceback.format_exc()))
    return tests


def host_jobs(tests, options, report, scratch):
    # A copy that other users can run, and that a rebuild does not pull away.
    scratch.chmod(0o755)
    sdtrace = Path(shutil.copy(os.environ.get("SDTRACE") or built_sdtrace(ARCH), scratch))
    modules = collections.defaultdict(list)
    for test in tests:
        if not test.applies(ARCH, None, options.full):
            continue
        if os.geteuid() == 0 or test.marks.get("unprivileged"):
            modules[test.module].append(test)
        elif not test.applies(ARCH, f"{ARCH}-6.1", options.full):
            report.add(Result("host", test.name, "skip", 0, "needs root, and cannot use a guest"))
    return [("host", jobs.on_host(tests, sdtrace)) for tests in modules.values()]


def guest_jobs(tests, options):
    for name in options.guest:
        applying = [test for test in tests if test.applies(arch_of(name), name, options.full)]
        if applying:
            built_sdtrace(arch_of(name))
            yield name, jobs.in_guest(name, applying)


def built_sources(kind, suffix, options):
    sources = [path for path in sorted((ROOT / "tests" / kind).glob(f"*_{suffix}.c"))
               if chosen(path.stem, options)]
    if sources:
        make(*(f"build/checked/tests/{kind}/{path.stem}" for path in sources))
    return sources


def plan(options, report, scratch):
    """The jobs, longest first, so that the cores finish together."""
    tests = live_tests(options, report) if options.host or options.guest else []
    planned = list(guest_jobs(tests, options))
    if options.host:
        planned += host_jobs(tests, options, report, scratch)
    if options.unit:
        planned += [("unit", jobs.unit(path)) for path in built_sources("unit", "test", options)]
    if options.fuzz:
        planned += [("fuzz", jobs.fuzz(path, options.fuzz_seconds))
                    for path in built_sources("fuzz", "fuzz", options)]
    return planned


def main():
    options, started = parse_options(), time.monotonic()
    report = Report(options.verbose)
    sys.stdout.reconfigure(errors="backslashreplace")
    with tempfile.TemporaryDirectory(prefix="sdtrace-run-") as scratch:
        try:
            planned = plan(options, report, Path(scratch))
        except RuntimeError as error:
            report.add(Result("build", "make", "fail", 0, str(error)))
            planned = []
        pool = concurrent.futures.ThreadPoolExecutor(options.jobs)
        try:
            concurrent.futures.wait([pool.submit(report.drain, *job) for job in planned])
        except KeyboardInterrupt:
            report.closed = True
            report.add(Result("host", "interrupted", "fail", 0, ""))
        pool.shutdown(cancel_futures=True)
    return report.finish(time.monotonic() - started)
