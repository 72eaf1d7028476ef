"""doctor tells the truth, and sdtrace makes do with what the machine allows."""

import errno
import os
import re
from pathlib import Path

from harness import GUEST, NOBODY, SDTRACE, Program, cases, equal, host_only, unprivileged

HELLO = Program("hello.c")
REFUSE = Program("tracefs/refuse.c")
CAPABLE = Program("tracefs/capable.c")
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
CAP_DAC_OVERRIDE, CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF = 1, 21, 38, 39


def greet(t, sdtrace, *options, status=0):
    result = t.run(*sdtrace, "attach", *options, "hello:greet(n, name:str)", "--", t.copy(HELLO),
                   status=status)
    equal(result.stdout.count('n=42 name="world"'), 0 if status else 1, "events")
    return result.stderr


def verdicts(result):
    rows = re.findall(r"^  (yes|no|unknown) +(.{1,25})", result.stdout, re.MULTILINE)
    return {name.strip(): verdict for verdict, name in rows}


def flowed(result):
    return " ".join(result.stdout.split())


def public_copy(t):
    return t.write("sdtrace", Path(SDTRACE).read_bytes(), mode=0o755)


def test_as_root(t):
    result = t.sdtrace("doctor")
    found = verdicts(result)
    equal([found[name] for name in ("CAP_BPF", "uprobe events", "bpf", "tracefs")], ["yes"] * 4)
    assert os.uname().release in result.stdout and "would use the bpf backend" in result.stdout
    assert "unknown" not in found.values()
    if GUEST:
        is_new = "yes" if GUEST.endswith("6.12") else "no"
        equal((found["multi-uprobe links"], found["separate perf contexts"]), (is_new, is_new))


@unprivileged
def test_without_privileges(t):
    result = t.run(public_copy(t), "doctor", user=NOBODY, status=1)
    found = verdicts(result)
    equal([found[name] for name in ("CAP_PERFMON", "multi-uprobe links", "bpf", "tracefs")],
          ["no", "unknown", "no", "no"])
    assert "sudo" in result.stdout and "cannot trace here" in result.stdout


@unprivileged
def test_usage(t):
    assert "Usage: sdtrace doctor" in t.sdtrace("doctor", "--help").stdout
    assert "'now'" in t.sdtrace("doctor", "now", status=2).stderr


@cases({"denied": (errno.EPERM, "seccomp"), "missing": (errno.ENOSYS, "missing")})
def test_without_bpf(t, case):
    code, cause = case
    sdtrace = t.copy(REFUSE), "bpf", code, SDTRACE
    report = t.run(*sdtrace, "doctor")
    equal((verdicts(report)["bpf"], verdicts(report)["tracefs"]), ("no", "yes"))
    assert cause in report.stdout and "would use the tracefs backend" in report.stdout
    message = greet(t, sdtrace)
    assert "using the tracefs backend" in message and cause in message
    assert cause in greet(t, sdtrace, "--backend", "bpf", status=1)
    assert "--stack" in greet(t, sdtrace, "--stack", status=1)


@host_only
def test_without_either_backend(t):
    sdtrace = t.copy(REFUSE), "both", errno.EPERM, SDTRACE
    assert "perf_event_open fails" in flowed(t.run(*sdtrace, "doctor", status=1))
    message = greet(t, sdtrace, status=1)
    assert "bpf system call" in message and "perf_event_open" in message


@cases({"bpf": ("bpf", CAP_BPF), "tracefs": ("tracefs", CAP_DAC_OVERRIDE)})
def test_two_capabilities_are_enough(t, case):
    backend, capability = case
    sdtrace = t.copy(CAPABLE), 1 << CAP_PERFMON | 1 << capability, public_copy(t)
    paranoia = PARANOID.read_text()
    if int(paranoia) > 2:
        assert "perf_event_paranoid" in t.run(*sdtrace, "doctor", status=None).stdout
        if not GUEST:
            return
        PARANOID.write_text("2")
        t.defer(PARANOID.write_text, paranoia)
    report = t.run(*sdtrace, "doctor", status=None)
    if backend == "bpf" and "only for CAP_SYS_ADMIN" in flowed(report):
        assert "CAP_SYS_ADMIN" in greet(t, sdtrace, status=1)
        greet(t, (sdtrace[0], 1 << CAP_SYS_ADMIN, sdtrace[2]), "--backend", "bpf")
        return
    equal(list(verdicts(report).values())[:8].count("yes"), 2)
    assert f"as uid {NOBODY}" in report.stdout and f"use the {backend} backend" in report.stdout
    greet(t, sdtrace)
