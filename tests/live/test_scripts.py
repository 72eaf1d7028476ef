"""The language, from the data files in scripts/. script_cases.py describes them."""

from harness import cases, equal, host_only, unprivileged
from harness.machine import peer_command
from script_cases import CASES, SUBJECT


def check(t, case):
    t.copy(SUBJECT, into=".")
    t.write("test.bt", case.script)
    result = t.sdtrace("run", "-q", *case.target, "test.bt", *case.arguments, env=case.env,
                       status=case.status)
    equal(result.stdout.rstrip("\n").split("\n"), case.output.split("\n"), "the output")
    for text in case.errors:
        assert text in result.stderr, f"{text!r} is not on standard error"
    assert case.errors or not result.stderr


@cases({name: case for name, case in CASES.items() if case.needs_guests})
def test_runs(t, case):
    check(t, case)


@host_only
@cases({name: case for name, case in CASES.items() if not (case.needs_guests or case.is_refused)})
def test_runs_on_the_host(t, case):
    check(t, case)


@host_only
@unprivileged
@cases({name: case for name, case in CASES.items() if case.is_refused})
def test_is_refused(t, case):
    check(t, case)


def visible_lines(text):
    """Releases of bpftrace differ in blank lines and in blanks at the end of a line."""
    return [line.rstrip() for line in text.splitlines() if line.strip()]


@host_only
@cases({name: case for name, case in CASES.items() if case.is_as_bpftrace})
def test_bpftrace_agrees(t, case):
    t.copy(SUBJECT, into=".")
    t.write("test.bt", case.script)
    result = t.run(*peer_command("bpftrace"), "-q", *case.target, "test.bt", *case.arguments,
                   env=case.env)
    equal(visible_lines(result.stdout), visible_lines(case.output), "bpftrace's output")
