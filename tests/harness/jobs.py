"""The runner's units of work. Each is a generator of results, and runs on a thread of its own."""

import collections
import contextlib
import json
import os
import re
import select
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import guest, image, worker
from .fixtures import toolchain_name
from .machine import CACHE, ROOT, Skip

Result = collections.namedtuple("Result", "place name status seconds text")

CHECKED = ROOT / "build/checked"
GUEST_CHECKOUT = Path("/checkout")
GUEST_PARTS = ("tests", "examples", "man", "completions", "README.md")
WORKER = "import sys; sys.path[0] = sys.argv.pop(); import harness.worker as w; w.main()"
GRACE_SECONDS = 120
MAX_WORKERS = 3
FUZZ_RUNS = 2000


def unit(source):
    name, started = source.stem.removesuffix("_test"), time.monotonic()
    with subprocess.Popen([CHECKED / "tests/unit" / source.stem], cwd=ROOT, text=True,
                          errors="replace", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        text, failures = "", 0
        for line in process.stdout:
            if match := re.search(r"(ok  |FAIL) (\w+)$", line):
                failures += match[1] == "FAIL"
                yield Result("unit", f"{name}.{match[2]}", match[1].strip().lower(),
                             time.monotonic() - started, text)
                text, started = "", time.monotonic()
            else:
                text += line
    if process.returncode and not failures:
        yield Result("unit", name, "fail", 0, f"{text}status {process.returncode}")


def fuzz(source, seconds=None):
    """A fixed number of runs from a fixed seed; or, given seconds, a search that keeps a corpus."""
    name, started = source.stem.removesuffix("_fuzz"), time.monotonic()
    findings = ROOT / "build/fuzz" / name
    (findings / "corpus").mkdir(parents=True, exist_ok=True)
    seeds, dictionary = source.parent / "seeds" / name, source.with_name(f"{name}.dict")
    with tempfile.TemporaryDirectory(prefix="sdtrace-fuzz-") as scratch:
        if seconds:
            options = [f"-max_total_time={seconds}", findings / "corpus"]
        else:
            options = ["-seed=1", f"-runs={FUZZ_RUNS}", "-max_total_time=10", scratch]
        options += [seeds] * seeds.is_dir() + [f"-dict={dictionary}"] * dictionary.exists()
        done = subprocess.run(
            [CHECKED / "tests/fuzz" / source.stem, "-timeout=30", "-close_fd_mask=3",
             "-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={findings}/", *options],
            cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    yield Result("fuzz", name, "fail" if done.returncode else "ok", time.monotonic() - started,
                 done.stderr[-6000:])


def lines_of(stream, patience):
    """The lines of a pipe, until it closes or is silent for patience() seconds."""
    pending = b""
    while select.select([stream], [], [], patience())[0]:
        chunk = os.read(stream.fileno(), 65536)
        if not chunk:
            break
        *lines, pending = (pending + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in lines)


def supervise(place, tests, start_worker):
    """Collect a worker's results. A test that kills it fails, and the rest get a new one."""
    pending = collections.deque(tests)
    for _ in range(MAX_WORKERS):
        if not pending:
            return
        with start_worker(json.dumps([(test.module, test.name) for test in pending])) as process:
            noise = []
            for line in lines_of(process.stdout, lambda: pending[0].timeout + GRACE_SECONDS):
                if not line.startswith(worker.RESULT):
                    noise += [line] * bool(line)
                    continue
                status, seconds, text = json.loads(line.removeprefix(worker.RESULT))
                yield Result(place, pending.popleft().name, status, seconds,
                             "\n".join([*noise, text]))
                noise = []
                if not pending:
                    return
        yield Result(place, pending.popleft().name, "fail", 0,
                     "\n".join(["the worker died or hung:", *noise[-60:]]))
    for test in pending:
        yield Result(place, test.name, "fail", 0, f"not run: {MAX_WORKERS} workers have died")


def on_host(tests, sdtrace):
    @contextlib.contextmanager
    def start_worker(plan):
        with tempfile.NamedTemporaryFile("w", prefix="sdtrace-plan-") as file:
            print(plan, file=file, flush=True)
            environment = {**os.environ, "SDTRACE": str(sdtrace),
                           "PATH": f"{sdtrace.parent}:{os.environ['PATH']}"}
            with subprocess.Popen([sys.executable, "-c", WORKER, file.name, ROOT / "tests"],
                                  env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                  stderr=subprocess.STDOUT) as process:
                try:
                    yield process
                finally:
                    process.kill()

    return supervise("host", tests, start_worker)


def add_fixtures(test, arch, cache):
    for fixture in test.fixtures():
        folder = fixture.folder(arch)
        if folder and not (cache / folder.relative_to(CACHE)).exists():
            shutil.copytree(folder, cache / folder.relative_to(CACHE), symlinks=True)


def in_guest(name, tests):
    with tempfile.TemporaryDirectory(prefix="sdtrace-payload-") as payload:
        payload, ready = Path(payload), []
        for test in tests:
            try:
                add_fixtures(test, guest.arch_of(name), payload / "cache")
                ready.append(test)
            except (Skip, RuntimeError, OSError) as error:
                yield Result(name, test.name, "skip" if isinstance(error, Skip) else "fail", 0,
                             str(error))
        for part in GUEST_PARTS:
            if (ROOT / part).exists():
                image.put(ROOT / part, guest.inside(payload, GUEST_CHECKOUT) / part)

        def start_worker(plan):
            (payload / "plan").write_text(plan)
            return guest.booted(name, payload, f"""
                export SDTRACE_CACHE=/cache SDTRACE_TOOLCHAIN={toolchain_name()}
                python3 -BSc '{WORKER}' /plan {GUEST_CHECKOUT}/tests""")

        yield from supervise(name, ready, start_worker)
