"""What the stack tests share. witness() prints the stack that libgcc's unwinder finds."""

import os
import random
import signal

from harness import Program, equal

SIGNED_RETURNS = {"x86_64": "", "aarch64": "-mbranch-protection=standard"}
WITNESS = Program("stack/witness.c", name="libwitness.so", flags="-O2 -shared -fPIC -static-libgcc")
WHOLE_SHAPES = ["outer", "with_alloca", "with_realignment", "with_large_frame", "in_signal",
                "on_alternate_stack", "at_first_instruction", "in_callback", "in_thread",
                "after_fork", "at_exit"]


def witnessed(*sources, flags="-O2", **options):
    """A program that calls witness() in a library, so that its own table is not loaded early."""
    return Program(*sources, needs=[WITNESS], **options,
                   flags=lambda arch: f"{flags} {SIGNED_RETURNS[arch]} -pthread -lwitness")


def probe_of(program):
    library = program.parent / WITNESS.name
    return f"{library if library.exists() else program}:stack:witness"


def functions(event):
    return [frame["function"] for frame in event["stack"]]


def places(event):
    return [f"{os.path.basename(frame['file'])}+{frame['offset']}" for frame in event["stack"]]


def check_against_witness(events, output):
    lines = output.splitlines()
    assert lines
    equal(len(events), len(lines))
    for event, line in zip(events, lines):
        equal(places(event)[1:], line.split())
        equal((functions(event)[0], event["stack_end"]), ("witness", "complete"))


def stop(process):
    process.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)


def trace_twice(t, program, *args, options=("--stack",), env=None):
    """Runs it while sdtrace is stopped, so that it is gone before any of its tables is built,
    and then again with the tables in the kernel. Returns the events and the output of both."""
    tracer = t.start_attach(probe_of(program), *options)
    stop(tracer)
    output = t.run(program, *args, env=env or {}).stdout
    tracer.signal(signal.SIGCONT)
    tracer.wait_events(output.count("\n"))
    output += t.run(program, *args, env=env or {}).stdout
    tracer.stop()
    return tracer.events, output


BODIES = [
    "CALL;",
    "volatile char pad[{small}]; pad[0] = 1; CALL; pad[1] = pad[0];",
    "volatile char pad[{large}]; pad[0] = 1; CALL; pad[1] = pad[0];",
    "volatile char *pad = __builtin_alloca(n + {small}); pad[0] = 1; CALL; pad[1] = pad[0];",
    "volatile char pad[64] __attribute__((aligned(256))); pad[0] = 1; CALL; pad[1] = pad[0];",
    "volatile char pad[64] __attribute__((aligned(64))), more[n + 1];"
    "pad[0] = more[0] = 1; CALL; pad[1] = more[0];",
    "long a = seed, b = seed, c = seed, d = seed, e = seed, f = seed, g = seed;"
    "CALL; seed = a; seed = b; seed = c; seed = d; seed = e; seed = f; seed = g;",
    "double a = seed, b = seed; if (seed == 7) return; CALL; seed = a * b;",
    "if (__builtin_expect(seed != 7, 0)) {{ cold(); CALL; }}",
    "if (n & 1) {{ CALL; return; }} CALL; seed = 1;",
]


def random_chains(seed, count=30, chains=12):
    """C text in which main() makes chains of calls through functions with random frames."""
    chance = random.Random(seed)
    lines = ['#include "stack/witness.h"', "static volatile long seed = 1;",
             "typedef void link(const int *, int, long, long, long, long, long, long, long);",
             "extern link *const links[];",
             "#define CALL links[*path](path + 1, n + 1, 1, 2, 3, 4, 5, 6, seed)",
             "#define LINK(name) KEEP void name(const int *path, int n, long p, long q, long r,"
             " long s, long u, long v, long w)",
             "KEEP __attribute__((cold)) void cold(void) { seed = 1; }",
             "LINK(f0) { witness(); NO_TAIL_CALL(); }"]
    for number in range(1, count):
        body = BODIES[number % len(BODIES)].format(small=chance.randrange(2, 400),
                                                   large=chance.randrange(3000, 20000))
        lines.append(f"LINK(f{number}) {{ {body} }}")
    lines.append(f"link *const links[] = {{ {', '.join(f'f{n}' for n in range(count))} }};")
    lines.append("int main(void) { const int *path; int n = 0;")
    for _ in range(chains):
        path = [chance.randrange(1, count) for _ in range(chance.randrange(1, 60))]
        lines.append(f"path = (const int[]){{ {', '.join(map(str, path))}, 0 }}; CALL;")
    return "\n".join([*lines, "return 0; }", ""])
