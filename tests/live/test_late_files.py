"""Libraries and programs that are mapped after tracing began."""

import signal
from subprocess import PIPE

from actors import ACTOR, PLUGIN, UNTOUCHED, expect_hits, launch, start, state_of
from harness import LIBC, Program, cases, equal, host_only, wait_until

# --wait probes the loader and libc, so these must be private too.
HOST = Program("scope/actor.c", flags="-O1 -pthread", needs=[LIBC])
PROGRAMS = {"dynamic": Program("scope/plugin.c", flags="-DAS_PROGRAM", needs=[LIBC]),
            "static": Program("scope/plugin.c", flags="-DAS_PROGRAM -static")}
LLD = {"pie": Program("scope/actor.c", compiler="clang", flags="-O1 -pthread -fuse-ld=lld"),
       "static": Program("scope/plugin.c", compiler="clang",
                         flags="-DAS_PROGRAM -static -fuse-ld=lld"),
       "library": Program("scope/plugin.c", name="plugin.so", compiler="clang",
                          flags="-shared -fPIC -fuse-ld=lld")}


def numbers(result):
    return [args["arg0"] for args in result.args]


@host_only
def test_named_library_from_its_first_hit(t):
    plugin = t.copy(PLUGIN)
    result = t.attach(f"{plugin}:plugin:hit", "--", t.copy(ACTOR), "fork", "load", plugin, 5)
    equal(numbers(result), [-1, 5])


def test_waiting_command_misses_nothing(t):
    first, second, third = t.copy(PLUGIN), t.copy(PLUGIN), t.copy(PLUGIN)
    result = t.attach("--wait", "plugin:hit", "--", t.copy(HOST), "load", first, 1, "fork", "memfd",
                      second, 2, "end-leader", "load", third, 3)
    equal(numbers(result), [-1, 1, -1, 2, -1, 3])
    assert "miss" not in result.stderr


@host_only
@cases(PROGRAMS)
def test_waiting_for_a_program(t, program):
    script = t.write("script", f"#! {t.copy(program)}\n")
    script.chmod(0o755)
    result = t.attach("--wait", "plugin:hit", "--", t.copy(HOST), "fork", "exec", "./script")
    equal(numbers(result), [-1, 7])
    assert "miss" not in result.stderr


@host_only
def test_waiting_binds_a_known_file_once(t):
    actor = t.copy(HOST)
    result = t.attach("--wait", "actor:hit", "--", actor, "fire", 2, "exec", actor, "fire", 1)
    expect_hits(result, 3)


@host_only
def test_waiting_on_a_process_reports_the_gap(t):
    plugin = t.copy(PLUGIN)
    target = start(t, t.copy(ACTOR), "daemon", "load", plugin, 0, "wait", "call", 8)
    tracer = t.start_attach("--wait", "plugin:hit", "-p", target.pid)
    target.send("\n")
    tracer.wait_until(lambda: "were missed" in tracer.stderr)
    target.send("\n")
    tracer.wait(0)
    equal(numbers(tracer)[-1:], [8])


@host_only
def test_held_process_outlives_sdtrace(t):
    tracer = t.start_attach("--wait", "plugin:hit", "--", t.copy(HOST), "say", "ready", "wait",
                            "say", "loading", "load", t.copy(PLUGIN), 1, "say", "loaded",
                            stdin=PIPE)
    tracer.wait_for("ready")
    tracer.signal(signal.SIGSTOP)
    tracer.send("\n")
    tracer.wait_for("loading")
    tracer.signal(signal.SIGKILL)
    tracer.wait(-signal.SIGKILL)
    wait_until(lambda: "loaded" in tracer.stdout)


def test_semaphores_of_lld(t):
    actor, static, plugin = (t.copy(LLD[kind]) for kind in ("pie", "static", "library"))
    result = t.attach(f"{actor}:actor:hit", f"{plugin}:plugin:hit", f"{static}:plugin:hit", "--",
                      actor, "fire", 2, "load", plugin, 4, "exec", static)
    equal([event["probe"] for event in result.events[:2]], ["actor:hit"] * 2)
    equal(numbers(result)[2:], [-1, 4, -1, 7])


@host_only
def test_semaphores_of_lld_return_to_zero(t):
    actor = t.copy(LLD["pie"])
    tracer = t.start_attach(f"{actor}:actor:*")
    target = launch(t, actor, "serve")
    tracer.wait_events(1)
    tracer.stop(signal.SIGKILL, -signal.SIGKILL)
    equal(state_of(target, "after"), UNTOUCHED)
