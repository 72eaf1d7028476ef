"""How a run ends: the COMMAND's fate, signals, kill -9, and targets that misbehave."""

import itertools
import os
import random
import re
import resource
import signal
import time
from pathlib import Path

from actors import (ACTOR, PROBED, UNTOUCHED, actor_for, defined_events, expect_hits, launch,
                    start, state_of)
from harness import (GUEST, SDTRACE, alive, cases, equal, full_only, guest_only, host_only,
                     timeout, wait_until)

ROUTES = ["private", "shared"]


@host_only
def test_status_of_the_command(t):
    actor = t.copy(ACTOR)
    probe = f"{actor}:actor:hit"
    t.write("plain", "exit 5\n").chmod(0o755)
    t.write("data", "")
    for command, status in [([actor, "exit", 3], 3), ([actor, "die", 9], 137), (["./plain"], 5),
                            (["./data"], 126), (["no-such-program"], 127)]:
        t.sdtrace("attach", probe, "--", *command, status=status)


@host_only
def test_command_inherits_what_sdtrace_got(t):
    def prepare():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    actor = t.copy(ACTOR)
    words = [actor, "inheritance", "exit", 4]
    alone = t.run(*words, preexec_fn=prepare, status=4)
    equal(t.sdtrace("attach", "actor:hit", "--", *words, preexec_fn=prepare, status=4).stdout,
          alone.stdout)


@host_only
def test_command_as_another_user(t):
    actor = actor_for(t, "shared")
    result = t.attach(f"{actor}:actor:hit", "-u", "nobody", "--", "sh", "-c",
                      f"id -u; id -G; {actor} fire 2")
    equal(result.stdout, t.run("sh", "-c", "id -u nobody; id -G nobody").stdout)
    expect_hits(result, 2)
    refused = t.sdtrace("attach", "actor:hit", "-u", "no one", "--", actor, status=1)
    assert "no user" in refused.stderr


@host_only
def test_stopping_first_ends_the_command_and_its_daemons(t):
    actor = t.copy(ACTOR)
    script = f"{actor} daemon resist say daemon fire 1 hang; exec {actor} say main fire 1 hang"
    result = t.sdtrace("attach", "-o", "events", "-n", 2, f"{actor}:actor:hit", "--", "sh", "-c",
                       script, status=128 + signal.SIGTERM)
    equal([alive(int(pid)) for pid in result.stdout.split()[1::2]], [False, False])


@host_only
@cases({"int": signal.SIGINT, "term": signal.SIGTERM, "hup": signal.SIGHUP})
def test_signal_leaves_the_process_as_it_was(t, number):
    target = launch(t, t.copy(ACTOR), "serve")
    equal(state_of(target, "before"), UNTOUCHED)
    tracer = t.start_attach("actor:*", "-p", target.pid)
    equal(state_of(target, "during"), PROBED)
    tracer.wait_events(50)
    tracer.stop(number, 0)
    equal(state_of(target, "after"), UNTOUCHED)
    summary = tracer.summary
    equal((summary["hits"], summary["printed"]), (len(tracer.events),) * 2)


@host_only
def test_second_signal_ends_all_that_the_command_started(t):
    tracer = t.start_attach("actor:hit", "--", t.copy(ACTOR), "resist", "fork", "daemon", "fork",
                            "fork", "say", "deepest", "hang")
    tracer.wait_for("deepest")
    wait_until(lambda: os.kill(tracer.pid, signal.SIGINT) or not alive(tracer.pid))
    tracer.wait(128 + signal.SIGINT)
    assert not alive(int(tracer.stdout.split()[-1]))


@host_only
def test_signal_while_the_reader_is_stalled(t):
    target = start(t, t.copy(ACTOR), "fire", 5000, "say", "fired", "wait", "state", "after")
    reader, writer = os.pipe()
    t.defer(os.close, reader)
    tracer = t.start("sh", "-c", f'exec "$@" >/proc/self/fd/{writer}', "sh", SDTRACE, "attach",
                     "-f", "json", "actor:*", "-p", target.pid, pass_fds=[writer])
    os.close(writer)
    assert b"attached" in os.read(reader, 100)
    target.send("\n")
    target.wait_for("fired")
    tracer.stop(signal.SIGTERM, 0)
    equal(state_of(target, "after"), UNTOUCHED)


@host_only
@cases(ROUTES)
def test_target_stopped_and_killed(t, route):
    target = launch(t, actor_for(t, route), "serve")
    state_of(target, "before")
    target.signal(signal.SIGSTOP)
    tracer = t.start_attach("actor:hit", "-p", target.pid)
    target.signal(signal.SIGCONT)
    tracer.wait_events(30)
    target.signal(signal.SIGKILL)
    tracer.wait(0)
    expect_hits(tracer, len(tracer.events))


@host_only
@cases(ROUTES)
def test_several_tracers_on_one_probe(t, route):
    target = start(t, actor_for(t, route), "fire", 10, "say", "fired", "wait", "children", 2, 10,
                   "say", "forked", "wait", "state", "after")
    first, second, third = (t.start_attach("actor:*", "-p", target.pid) for _ in range(3))
    target.send("\n")
    target.wait_for("fired")
    first.stop(signal.SIGINT, 0)
    second.stop(signal.SIGKILL, -signal.SIGKILL)
    target.send("\n")
    target.wait_for("forked")
    third.stop(signal.SIGINT, 0)
    expect_hits(first, 10)
    expect_hits(third, 30)
    equal(state_of(target, "after"), UNTOUCHED)


def wait_until_untouched(target, number):
    """A call that was under way is finished by a process that outlives the kill."""
    looks = itertools.count()
    wait_until(lambda: state_of(target, f"look{number}.{next(looks)}") == UNTOUCHED,
               f"the probes to go in round {number}")


def kill_at_random_moments(t, route, rounds):
    actor = actor_for(t, route)
    target = launch(t, actor, "serve")
    state_of(target, "before")
    command = ["attach", "-o", "events", "-d", "10ms", "actor:*", "-p", target.pid]
    began = time.monotonic()
    t.sdtrace(*command)
    span, dice = time.monotonic() - began, random.Random(rounds)
    for number in range(rounds):
        tracer = t.start_sdtrace(*command)
        time.sleep(span * dice.random() ** 2)
        tracer.stop(signal.SIGKILL, None)
        wait_until_untouched(target, number)


@cases(ROUTES)
def test_kill_9(t, route):
    kill_at_random_moments(t, route, 2 if GUEST else 10)


def test_kill_9_while_detaching(t):
    """With SIGKILL pending, a process that closes a link cannot take its probes out."""
    target = launch(t, actor_for(t, "private"), "serve")
    state_of(target, "before")
    for milliseconds in (0, 5, 20):
        tracer = t.start_sdtrace("attach", "-o", "events", "-d", "10ms", "actor:*", "-p",
                                 target.pid)
        wait_until(lambda: re.search(r"\d hits?: ", tracer.stderr), "the summary")
        time.sleep(milliseconds / 1000)
        tracer.stop(signal.SIGKILL, None)
        wait_until_untouched(target, milliseconds)


@full_only
@timeout(900)
@cases(ROUTES)
def test_kill_9_many_times(t, route):
    kill_at_random_moments(t, route, 200)


@guest_only
def test_next_run_removes_dead_definitions(t):
    actor = actor_for(t, "shared")
    dead, living = (t.start_attach("actor:hit", "-p", start(t, actor).pid) for _ in range(2))
    equal(len(defined_events()), 2)
    dead.stop(signal.SIGKILL, -signal.SIGKILL)
    expect_hits(t.attach("actor:hit", "--", actor, "fire", 1), 1)
    wait_until(lambda: len(defined_events()) == 1, "the dead and the ended run to be removed")
    living.stop(signal.SIGINT, 0)
    equal(defined_events(), set())


@host_only
def test_low_descriptor_limits(t):
    actor, outcomes = t.copy(ACTOR), set()
    for limit in [*range(5, 30, 3), 64]:
        result = t.run("sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh", SDTRACE, "attach", "-f",
                       "json", "--backend", "bpf", "actor:hit", "--", actor, "fire", 2, status=None)
        outcomes.add(result.status)
        if result.status:
            assert "open files" in result.stderr
        else:
            expect_hits(result, 2)
    equal(outcomes, {0, 1})


@host_only
def test_long_begin_and_end(t):
    loop = 'for ($i : 0..100000) { printf("%d\\n", $i); }'
    result = t.sdtrace("run", "-q", "-e", f"BEGIN {{ {loop} exit(); }} END {{ {loop} }}")
    assert result.stdout.split() == [str(i) for i in range(100000)] * 2


@full_only
@host_only
@timeout(900)
def test_soak(t):
    """Ten minutes, or SOAK_SECONDS, at full rate with process churn."""
    def usage():
        status = Path(f"/proc/{tracer.pid}/status").read_text()
        return (int(status.split("RssAnon:")[1].split()[0]),
                len(os.listdir(f"/proc/{tracer.pid}/fd")))

    actor = t.copy(ACTOR)
    shell = launch(t, "sh", "-c", f"while read line; do {actor} children 20 2000 threads 5 2000; "
                   "echo $line; done")
    tracer = t.start_sdtrace("attach", "-o", "/dev/null", f"{actor}:actor:hit", "-p", shell.pid)
    tracer.wait_until(lambda: "attached" in tracer.stderr)
    deadline = time.monotonic() + int(os.environ.get("SOAK_SECONDS", 600))
    rounds, early = 0, None
    while time.monotonic() < deadline or rounds < 10:
        rounds += 1
        shell.send(f"round{rounds}.\n")
        shell.wait_for(f"round{rounds}.")
        early = usage() if rounds == 5 else early
    memory, descriptors = usage()
    tracer.stop(signal.SIGINT, 0)
    assert f"{rounds * 50000} hits" in tracer.stderr.replace(",", "")
    assert memory < early[0] + 2048 and descriptors == early[1]


@host_only
def test_a_replaced_file_is_told_of(t):
    actor = t.copy(ACTOR)
    result = t.attach(f"{actor}:actor:hit", "--", "mv", t.copy(ACTOR), actor)
    assert "deleted or replaced" in result.stderr
