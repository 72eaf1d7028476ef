"""Guarded probes in lld's files, whose semaphores the kernel raises in the wrong place."""

import signal
from pathlib import Path

from actors import PROBED, UNTOUCHED, expect_hits, start, state_of
from harness import SDTRACE, Program, alive, equal, guest_only, host_only, wait_until
from test_late_files import LLD

TRACEFS = ("--backend", "tracefs")
STATIC_MUSL = Program("scope/plugin.c", compiler="musl",
                      flags="-DAS_PROGRAM -static -fuse-ld=lld -Wl,--no-dynamic-linker")


def test_from_the_first_hit_of_each_load(t):
    actor, static, plugin = (t.copy(LLD[kind]) for kind in ("pie", "static", "library"))
    result = t.attach(*TRACEFS, f"{actor}:actor:hit", f"{plugin}:plugin:hit",
                      f"{static}:plugin:hit", "--", actor, "fire", 2, "children", 2, 1, "exec",
                      actor, "fire", 1, "load", plugin, 4, "end-leader", "exec", static)
    equal([event["probe"] for event in result.events[:5]], ["actor:hit"] * 5)
    equal([args["arg0"] for args in result.args[5:]], [-1, 4, -1, 7])


@host_only
def test_many_execs_at_once_among_readers(t):
    static = t.copy(LLD["static"])
    script = f"for i in $(seq 20); do {static} & cat {static} >/dev/null; done; wait"
    expect_hits(t.attach(*TRACEFS, f"{static}:plugin:hit", "--", "sh", "-c", script), 40)


def test_process_with_its_orphans_and_an_outsider(t):
    actor = t.copy(LLD["pie"])
    outsider = start(t, actor, "exec", actor, "say", "again", "serve")
    target = start(t, actor, "fire", 2, "daemon", "exec", actor, "fire", 3)
    tracer = t.start_attach(*TRACEFS, "actor:*", "-p", target.pid)
    equal(state_of(outsider.send().wait_for("again"), "outside"), UNTOUCHED)
    target.send()
    equal([event["probe"] for event in tracer.wait().events], ["actor:hit"] * 5)


def test_semaphores_return_to_zero_after_a_kill(t):
    actor = t.copy(LLD["pie"])
    target = start(t, actor, "exec", actor, "say", "again", "serve")
    tracer = t.start_attach(*TRACEFS, "actor:*", "-p", target.pid)
    target.send().wait_for("again")
    equal(state_of(target, "during"), PROBED)
    outsider = start(t, actor, "serve").send()
    helpers = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
    tracer.stop(signal.SIGKILL, -signal.SIGKILL)
    wait_until(lambda: not any(alive(int(pid)) for pid in helpers))
    equal(state_of(target, "after"), UNTOUCHED)
    equal(state_of(outsider, "after"), UNTOUCHED)


@guest_only
def test_every_process(t):
    actor = t.copy(LLD["pie"])
    tracer = t.start_attach(*TRACEFS, f"{actor}:actor:hit")
    t.run(actor, "fire", 3)
    expect_hits(tracer.stop(), 3)


@host_only
def test_what_cannot_fire_is_refused(t):
    result = t.sdtrace("attach", *TRACEFS, "plugin:hit", "--", t.copy(STATIC_MUSL), status=1)
    assert "-z norelro" in result.stderr
    result = t.run("setpriv", "--bounding-set", "-sys_admin", SDTRACE, "attach", *TRACEFS,
                   "actor:hit", "--", t.copy(LLD["pie"]), "say", "ran", status=1)
    assert "fanotify" in result.stderr and not result.stdout
