"""Entry probes move to a cheaper instruction only where nobody can tell."""

import os
import re
import signal

from harness import (ARCH, LIBC, Program, SystemFiles, cases, equal, full_in_guests, full_only,
                     host_only, only_on, unprivileged)

ENTRIES = Program("function/entries.c", "function/entries.S")
VECTOR = Program(text='int main(void) { __asm__("nop; vpor %xmm0, %xmm0, %xmm0"); }', arch="x86_64")
WORKLOAD = Program("function/workload.c", flags="-O2 -fno-builtin", needs=[LIBC])
OPENSSL = SystemFiles("libssl.so.3", "libcrypto.so.3")
TLS_WORKLOAD = Program("function/workload.c", needs=[LIBC, OPENSSL],
                       flags="-O2 -fno-builtin -DTLS -lssl -lcrypto")


def placements(t, *args):
    """Whether each function's probe has moved."""
    text = t.sdtrace("explain", *args).stdout
    return {name: "not" not in how for name, how in re.findall(
        r"^uprobe:[^:]+:(\S+) in .*\n.*\n  entry probe, ([^:]+):", text, re.MULTILINE)}


@unprivileged
def test_which_move(t):
    program = t.copy(ENTRIES)
    expected = {"copies": True, "overwrites": False, "loops": False, "faults": False,
                "lends": False, "awkward": True}
    probes = [f"uprobe:{program}:{name}" for name in expected]
    equal(placements(t, *probes), expected)
    equal(placements(t, "--exact-site", *probes), {name: name == "awkward" for name in expected})
    assert placements(t, probes[1], "--count-by", "arg1")["overwrites"]


def test_values_and_counts(t):
    program = t.copy(ENTRIES)
    names = ["overwrites", "loops", "lends", "awkward"]
    result = t.attach(f"uprobe:{program}:copies(a, b, c, d, e, f, g, h, i)",
                      *(f"uprobe:{program}:{name}(n)" for name in names),
                      f"uretprobe:{program}:lends", "--", program)
    equal(result.args[0], dict(zip("abcdefghi", range(1, 10))))
    equal(sorted((event["probe"].split(":")[2], event["args"]["n"]) for event in result.events[1:]
                 if "retval" not in event), sorted((name, 5) for name in names))
    equal([event["retval"] for event in result.events if "retval" in event], [1])


@full_in_guests
@cases(["bpf", "tracefs"])
def test_constants_are_taken_off_again(t, backend):
    program = t.copy(ENTRIES)
    probe = f"uprobe:{program}:offsets(wide, text:str, zero:s32, negative:s32)"
    assert placements(t, probe)["offsets"]
    assert not placements(t, probe.replace("s32", "s64"))["offsets"]
    equal(t.attach("--backend", backend, probe, "--", program).args,
          [{"wide": -5000000000, "text": "text", "zero": 0, "negative": -4}])


def test_a_round_of_a_loop_is_no_call(t):
    program = t.copy(ENTRIES)
    result = t.attach(f"uprobe:{program}:restarts(n)", "--", program)
    equal((result.args, result.summary["hits"]), ([{"n": 9}, {"n": 2}], 2))
    assert "missing" not in result.stderr
    result = t.attach("--latency", f"uprobe:{program}:restarts", "--", program)
    equal((result.aggregates[0]["count"], result.summary["hits"]), (2, 4))


def test_a_call_that_crashes_is_seen(t):
    program = t.copy(ENTRIES)
    result = t.attach(f"uprobe:{program}:faults(at)", "--", program, "crash",
                      status=128 + signal.SIGSEGV)
    equal(result.args, [{"at": 0}])


def test_registers_keep_the_exact_site(t):
    program = t.copy(ENTRIES)
    first = {"x86_64": "di", "aarch64": "r0"}[ARCH]
    result = t.sdtrace("run", "-q", "-e", f'uprobe:{program}:copies {{ print(reg("{first}")); }}',
                       "--", program)
    equal(result.stdout.strip(), "1")


def test_offsets(t):
    program = t.copy(ENTRIES)
    second = {"x86_64": 3, "aarch64": 4}[ARCH]
    equal(len(t.attach(f"uprobe:{program}:loops+{second}", "--", program).events), 5)
    for place, reason in (("loops+1", "inside the instruction at +0"), ("loops+999", "past")):
        assert reason in t.sdtrace("attach", f"uprobe:{program}:{place}", "--", program,
                                   status=1).stderr


@unprivileged
@only_on("x86_64")
def test_a_vector_instruction_is_not_taken_for_a_jump(t):
    assert "cannot probe the instruction" in t.sdtrace(
        "explain", f"uprobe:{t.copy(VECTOR)}:main+1", status=1).stderr


def compare_placements(t, program, library, least):
    """Two tracers watch one run, so that every register and address must be the same to both."""
    probe, process = f"uprobe:{library}:*", t.start(program)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)
    has_moved = placements(t, probe, "-p", process.pid)
    tracers = [t.start_attach(probe, "--stack", "-p", process.pid, *options)
               for options in ([], ["--exact-site"])]
    process.signal(signal.SIGCONT)
    for each in (process, *tracers):
        each.wait(0)
    moved, exact = (tracer.events for tracer in tracers)
    equal([event["probe"] for event in moved], [event["probe"] for event in exact])
    for ours, theirs in zip(moved, exact):
        equal({**ours, "time_ns": 0}, {**theirs, "time_ns": 0})
    reached = {event["probe"].split(":")[2] for event in moved}
    assert sum(has_moved.get(name, False) for name in reached) >= least


@host_only
def test_both_placements_agree_on_glibc(t):
    compare_placements(t, t.copy(WORKLOAD), "libc", 20)


@full_only
@only_on("aarch64-6.12")
def test_both_placements_agree_on_aarch64(t):
    compare_placements(t, t.copy(WORKLOAD), "libc", 20)


@host_only
def test_both_placements_agree_on_libssl(t):
    compare_placements(t, t.copy(TLS_WORKLOAD), "libssl", 5)
