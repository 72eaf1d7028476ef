"""Ten minutes, or SOAK_SECONDS, at full rate with process churn: exact counts, and no growth.

Several tracers watch the same processes at once. Each has its own copy of the program, so that a
hit costs what it would with one, and the copies take turns.
"""

import os
import re
import signal
import time
from pathlib import Path

from actors import actor_for, launch
from harness import equal, full_only, host_only, timeout

SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
MARKS = [full_only, host_only, timeout(SECONDS + 300)]

# Four programs are started in each turn, and 45 tasks fire.
TURN = "fire 500 exec $0 children 40 200 exec $0 fork exec $0 threads 3 500"
HITS_PER_TURN = 10000
TRACERS = {
    "events": ("private", ["attach"]),
    "shared": ("shared", ["attach"]),
    "tracefs": ("shared", ["attach", "--backend", "tracefs"]),
    "stacks": ("private", ["attach", "--stack", "--lines"]),
    "aggregate": ("shared", ["attach", "--count-by", "comm,stack", "--hist", "arg1", "-i", "1s"]),
    "recording": ("private", ["record", "--stack"]),
    "late": ("private", ["attach", "--wait"]),
    "script": ("private", ["run", "-e"]),
}
SCRIPT = """{probe} {{ @hits = count(); @[pid, ustack, usym(reg("ip"))] = count(); }}
    interval:ms:500 {{ print(@); clear(@); }}  END {{ clear(@); }}"""
SLACK_KB = 2048  # buffers grow to the largest burst, and exited processes go in batches


def start_tracer(t, args, actor, pid):
    probe = f"{actor}:actor:hit"
    words = [SCRIPT.format(probe=probe)] if args[0] == "run" else [probe, "-o", "/dev/null"]
    return t.start_sdtrace(*args, *words, "-p", pid).wait_for("ttached")


def usage(tracer):
    """Kilobytes of its own memory, its mappings and its descriptors."""
    folder = Path(f"/proc/{tracer.pid}")
    return (int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]),
            (folder / "maps").read_text().count("\n"), len(os.listdir(folder / "fd")))


def least(samples):
    """What is held for a moment does not count."""
    return [min(column) for column in zip(*samples)]


def check_accounting(name, tracer, hits):
    if name == "script":
        assert f"@hits: {hits}\n" in tracer.stdout and "ost" not in tracer.stderr
    else:
        assert re.search(rf" {hits} hits: {hits} \w+, 0 filtered, 0 lost", tracer.stderr), name


def test_soak(t):
    actors = {name: actor_for(t, route) for name, (route, _) in TRACERS.items()}
    turns = "".join(f"{actor} {TURN.replace('$0', str(actor))}; " for actor in actors.values())
    shell = launch(t, "sh", "-ec", f"while read line; do {turns} echo $line; done")
    tracers = {name: start_tracer(t, args, actors[name], shell.pid)
               for name, (_, args) in TRACERS.items()}
    deadline, samples = time.monotonic() + SECONDS, []
    while time.monotonic() < deadline or len(samples) < 24:
        shell.send(f"<{len(samples)}>\n").wait_for(f"<{len(samples)}>")
        samples.append({name: usage(tracer) for name, tracer in tracers.items()})

    warm, grown = len(samples) // 4, []
    for name, tracer in tracers.items():
        early = least(sample[name] for sample in samples[warm:warm + 6])
        late = least(sample[name] for sample in samples[-6:])
        print(f"{name}: (KB, mappings, descriptors) went from {early} to {late}")
        check_accounting(name, tracer.stop(signal.SIGINT), len(samples) * HITS_PER_TURN)
        if late[0] > early[0] + SLACK_KB or late[1] > early[1] + 4 or late[2] > early[2]:
            grown.append(name)
    print(f"{len(samples) * HITS_PER_TURN} hits for each")
    equal(grown, [], "the tracers that grew")
