"""Where we are, and where the build, the downloads and each architecture's files are."""

import contextlib
import fcntl
import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARCH = os.uname().machine
GUEST = os.environ.get("SDTRACE_GUEST")
SDTRACE = Path(os.environ.get("SDTRACE", ROOT / "build/sdtrace"))
CACHE = Path(os.environ.get("SDTRACE_CACHE") or
             Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sdtrace")
CPUS = len(os.sched_getaffinity(0))
LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}


class Skip(Exception):
    """This machine lacks something that the test needs. In CI that is a failure."""


def output_of(*command, **options):
    """Run a tool that must succeed; if it fails, what it said is in the exception."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          errors="replace", **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@functools.cache
def fetch(name):
    """The cached folder of one of mk/fetch's downloads."""
    return Path(output_of(ROOT / "mk/fetch", name).strip())


def system_root(arch):
    return Path("/") if arch == ARCH else fetch(f"sysroot-{arch}")


def system_file(arch, name):
    """The library or program of that name (or glob) for arch, or None."""
    triple = f"{arch}-linux-gnu"
    for folder in (f"usr/lib/{triple}", f"lib/{triple}", "usr/bin", "bin", "usr/lib", "lib"):
        folder = system_root(arch) / folder
        found = sorted(folder.glob(name)) if "*" in name else [folder / name]
        if found and found[0].is_file():
            return found[0]
    return None


@contextlib.contextmanager
def locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, fill):
    """The folder `name` in the cache. The first caller makes it with fill(folder)."""
    folder = CACHE / name
    if not folder.exists():
        with locked(Path(f"{folder}.lock")):
            if not folder.exists():
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def make(*goals):
    """Run make on every core, keeping the variables of a make that started us."""
    inherited = re.sub(r"(^| )(-j\d*|--jobserver-\S+)", "", os.environ.get("MAKEFLAGS", ""))
    with locked(ROOT / "build/make.lock"):
        output_of("make", "-s", f"-j{CPUS}", *goals, cwd=ROOT,
                  env={**os.environ, "MAKEFLAGS": inherited})


@functools.cache
def built_sdtrace(arch):
    make(f"ARCH={arch}")
    return ROOT / "build" / ("" if arch == ARCH else arch) / "sdtrace"


def peer_command(name):
    """The words that start Debian 13's bpftrace or perf."""
    tree = fetch("peers")
    libraries = tree / f"usr/lib/{ARCH}-linux-gnu"
    return [libraries / LOADERS[ARCH], "--library-path", libraries, tree / "usr/bin" / name]
