"""How a run ends: the COMMAND's fate, signals, other tracers, and files that change."""

import os
import re
import resource
import shutil
import signal
from pathlib import Path

from actors import ACTOR, PROBED, UNTOUCHED, actor_for, expect_hits, launch, start, state_of
from harness import (SDTRACE, Program, alive, cases, equal, full_in_guests, full_only, host_only,
                     unprivileged, wait_until)
from harness.machine import peer_command

OTHER_BUILD = Program("scope/actor.c", flags="-O0 -pthread")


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


@full_in_guests
@cases(["private", "shared"])
def test_several_tracers_on_one_probe(t, route):
    target = start(t, actor_for(t, route), "fire", 10, "say", "fired", "wait", "children", 2, 10,
                   "say", "forked", "wait", "state", "after")
    backends = ["bpf", "tracefs"]
    stopped, killed, staying = (
        [t.start_attach("--backend", backend, "actor:*", "-p", target.pid) for backend in backends]
        for _ in range(3))
    target.send().wait_for("fired")
    for tracer in stopped:
        expect_hits(tracer.stop(), 10)
    for tracer in killed:
        tracer.stop(signal.SIGKILL, -signal.SIGKILL)
    target.send().wait_for("forked")
    for tracer in staying:
        expect_hits(tracer.stop(), 30)
    equal(state_of(target, "after"), UNTOUCHED)


@host_only
def test_beside_bpftrace(t):
    """One sdtrace ends before it and one after, and each sees every hit of its time."""
    actor = actor_for(t, "shared")
    target = start(t, actor, *(word for step in range(3)
                               for word in ("fire", 10, "say", f"step{step}", "wait")),
                   "state", "after")
    peer = t.start(*peer_command("bpftrace"), "-p", target.pid, "-e", f"""
        usdt:{actor}:actor:hit {{ @hits = count(); }}
        interval:ms:50 {{ printf("polling\\n"); }}""").wait_for("polling")
    first, last = (t.start_attach("--backend", backend, "actor:hit", "-p", target.pid)
                   for backend in ("tracefs", "bpf"))
    target.send().wait_for("step0")
    expect_hits(first.stop(), 10)
    target.send().wait_for("step1")
    assert "@hits: 20" in peer.stop().stdout
    target.send().wait_for("step2")
    expect_hits(last.stop(), 30)
    equal(state_of(target, "after"), UNTOUCHED)


@full_in_guests
@cases(["bpf", "tracefs"])
def test_a_file_is_rewritten_before_its_probes_go_in(t, backend):
    """sdtrace has read the file by the time that it opens its output, which here blocks."""
    actor = t.copy(ACTOR)
    os.mkfifo(t.dir / "output")
    tracer = t.start_sdtrace("attach", "--backend", backend, "-o", "output", f"{actor}:actor:*",
                             "--", actor, "fire", 1)
    tracer.wait_until(lambda: "partner" in Path(f"/proc/{tracer.pid}/wchan").read_text())
    actor.write_bytes(t.copy(OTHER_BUILD).read_bytes())
    with open(t.dir / "output") as output:
        equal(output.read(), "")
    assert "changed while it was read" in tracer.wait(1).stderr


@host_only
@unprivileged
@cases({"list": ["list", "-v", "./file"], "functions": ["list", "--functions", "-v", "./file"],
        "explain": ["explain", "./file:actor:hit", "uprobe:./file:main"]})
def test_a_file_is_rewritten_while_it_is_read(t, args):
    """The answer is that for one build or the other, or there is none."""
    builds, answers = [t.copy(ACTOR), t.copy(OTHER_BUILD)], []
    for build in builds:
        shutil.copy(build, t.dir / "file")
        answers.append(t.sdtrace(*args).stdout)
    t.write("file", builds[0].read_bytes()[:-100])
    assert "cut short" in t.sdtrace(*args, status=1).stderr
    t.start("sh", "-c", 'while :; do cat "$0" >file; cat "$1" >file; done', *builds)
    for _ in range(30):
        result = t.sdtrace(*args, status=None)
        if result.status:
            equal(result.status, 1)
            assert re.search("changed while|cut short|not an ELF", result.stderr)
        else:
            assert result.stdout in answers and not result.stderr


@full_only
@host_only
def test_a_name_outlasts_many_later_processes(t):
    """Those that have exited are forgotten in time, but not while a map holds an address."""
    actor = t.copy(ACTOR)
    churn = f"{actor} children 500 0; " * 24
    result = t.sdtrace("run", "-e", f'{actor}:actor:hit {{ @[1, usym(reg("ip"))] = count(); }}',
                       "--", "sh", "-c", f"{actor} fire 3; {churn}")
    equal(result.stdout.strip(), "@[1, fire_times]: 3")


@host_only
def test_long_begin_and_end(t):
    loop = 'for ($i : 0..100000) { printf("%d\\n", $i); }'
    result = t.sdtrace("run", "-q", "-e", f"BEGIN {{ {loop} exit(); }} END {{ {loop} }}")
    assert result.stdout.split() == [str(i) for i in range(100000)] * 2


@host_only
def test_a_replaced_file_is_told_of(t):
    actor = t.copy(ACTOR)
    result = t.attach(f"{actor}:actor:hit", "--", "mv", t.copy(ACTOR), actor)
    assert "deleted or replaced" in result.stderr
