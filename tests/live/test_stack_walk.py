"""Whole stacks, frame for frame, both from the kernel and finished in user space."""

import itertools
import re
from pathlib import Path

from harness import (ARCH, LIBC, LIBSTDCXX, PROBED_LIBC, Postgres, Program, Recipe, cases, equal,
                     full_only, host_only, only_on)
from stacks import (WHOLE_SHAPES, check_against_witness, functions, places, probe_of,
                    random_chains, trace_twice, witnessed)

BUILDS = list(itertools.product(("gcc", "clang"), ("O0", "O1", "O2", "O3"), ("bfd", "lld")))
CHAINS = {
    f"{compiler}-{level}-{linker}": witnessed(
        text=random_chains(seed), compiler=compiler,
        flags=f"-{level} -fuse-ld={linker} {'' if level == 'O0' else '-fomit-frame-pointer'}")
    for seed, (compiler, level, linker) in enumerate(BUILDS)}
USUAL = ("gcc-O2-bfd", "clang-O3-lld")
USUAL_CHAINS = {name: CHAINS[name] for name in USUAL}
OTHER_CHAINS = {name: CHAINS[name] for name in CHAINS if name not in USUAL}

SHAPES = witnessed("stack/shapes.c", flags="-O2 -fomit-frame-pointer")
SHAPE_BUILDS = {
    "gcc": SHAPES,
    "clang-static-stripped": Program("stack/shapes.c", "stack/witness.c", compiler="clang",
                                     flags="-O2 -static -pthread",
                                     then="${TOOLS}strip -K witness shapes"),
}
NO_TABLES = "-O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables"
WITHOUT_EH_FRAME = {
    "debug-frame": witnessed("stack/shapes.c", flags=f"{NO_TABLES} -g -gz"),
    "zdebug-frame": witnessed("stack/shapes.c", flags=f"{NO_TABLES} -g", then="""
        ${TOOLS}objcopy --compress-debug-sections=zlib-gnu shapes"""),
    "debug-file": witnessed("stack/shapes.c", flags=f"{NO_TABLES} -g", then="""
        ${TOOLS}objcopy --only-keep-debug shapes shapes.debug
        ${TOOLS}objcopy --strip-all --add-gnu-debuglink=shapes.debug shapes"""),
}
WITH_FRAME_POINTERS = witnessed("stack/shapes.c", flags="-O2 -fno-omit-frame-pointer")
MUSL = {name: Program("stack/shapes.c", "stack/witness.c", compiler="musl",
                      flags=f"-O2 {flags} -DWITHOUT_UNWINDER "
                      "-L$($CC -print-sysroot)/lib/$ARCH-linux-musl")
        for name, flags in (("dynamic", ""), ("static", "-static"))}
STEPPING = witnessed("stack/stepping.c", flags="-O2 -Wl,-z,lazy")
STEPPING_LLD = witnessed("stack/stepping.c", flags="-O2 -Wl,-z,lazy -fuse-ld=lld")
I386 = Program("stack/i386.c", flags="-O2 -m32 -nostdlib -static -fno-pic")
STEPPING_I386 = {linker: Recipe("stepping", f"""
    mkdir gnu && touch gnu/stubs-32.h
    $CC -m32 -O2 -I. -fno-pic -no-pie -nostdlib -fuse-ld={linker} -Wl,-z,lazy -o stepping \\
        stack/*.[cS] /usr/lib32/libc.so.6 /usr/lib32/libgcc_s.so.1
    rm -r gnu""", ["stack/start_i386.S", "stack/stepping.c", "stack/witness.c"])
                 for linker in ("bfd", "lld")}
NAMES = witnessed("stack/names.cc")
NAMES.needs = [*NAMES.needs, LIBSTDCXX]
GOROUTINE = Program("stack/goroutine.go")
RETRY = Program("stack/retry.c", needs=[PROBED_LIBC], flags="-O2 -pthread")
SILENT = {"WITNESS_SILENT": "1"}


def named(event):
    """Without libc's internal functions, whose names depend on its debug file."""
    return [name for frame, name in zip(event["stack"], functions(event))
            if "libc.so" not in frame["file"]]


@cases(USUAL_CHAINS)
def test_random_chains(t, program):
    check_against_witness(*trace_twice(t, t.copy(program)))


@full_only
@cases(OTHER_CHAINS)
def test_more_random_chains(t, program):
    check_against_witness(*trace_twice(t, t.copy(program)))


@cases(SHAPE_BUILDS)
def test_shapes(t, program):
    check_against_witness(*trace_twice(t, t.copy(program), *WHOLE_SHAPES))


def test_vdso(t):
    events, _ = trace_twice(t, t.copy(SHAPES), "in_vdso", env=SILENT)
    equal(len(events), 2)
    for event in events:
        interrupted = event["stack"][functions(event).index("handler") + 2]
        equal(interrupted["file"], "[vdso]")
        equal((named(event)[-3:], event["stack_end"]), (["in_vdso", "main", "_start"], "complete"))


@host_only
@only_on("x86_64")
@cases({"x86_64": STEPPING, "i386": STEPPING_I386["bfd"]})
def test_at_every_instruction(t, program):
    events, output = trace_twice(t, t.copy(program))
    check_against_witness(events, output)
    assert "[vdso]" in output and "ld-linux" in output


@host_only
@only_on("x86_64")
@cases({"x86_64": STEPPING_LLD, "i386": STEPPING_I386["lld"]})
def test_plt_without_cfi(t, program):
    events, _ = trace_twice(t, t.copy(program), env=SILENT)
    in_plt = [event for event in events if (None, "stepped") in itertools.pairwise(named(event))]
    assert len(in_plt) >= 10
    equal({(*named(event)[-2:], event["stack_end"]) for event in events},
          {("main", "_start", "complete")})


@host_only
@cases(WITHOUT_EH_FRAME)
def test_debug_frame(t, program):
    events, _ = trace_twice(t, t.copy(program), "with_realignment", env=SILENT)
    equal([named(event) for event in events],
          2 * [["witness", "inner", "outer", "with_alloca", "realigned", "with_realignment", "main",
                "_start"]])


@cases(list(MUSL))
def test_musl(t, linking):
    """musl has no CFI, so libgcc is no witness here."""
    callers = {"outer": ["main"], "in_callback": ["compare", "in_callback", "main"],
               "in_signal": ["handler", "in_signal", "main"], "in_thread": ["thread_main"],
               "after_fork": ["after_fork", "main"], "at_exit": ["at_exit", "main"]}
    ours = {"witness", "inner", "outer", *itertools.chain(*callers.values())}
    events, _ = trace_twice(t, t.copy(MUSL[linking]), *callers, env=SILENT)
    for event, names in zip(events, 2 * list(callers.values()), strict=True):
        equal([name for name in functions(event) if name in ours],
              ["witness", "inner", "outer", *names])
        # musl's caller of it, and then __clone or _start; aarch64's _start only jumps.
        below = event["stack"][functions(event).index(names[-1]) + 1:]
        equal(len(below), 1 if (ARCH, names[-1]) == ("aarch64", "main") else 2)
        equal(below[0]["file"] == event["stack"][0]["file"], linking == "static")
        equal(event["stack_end"], "complete")


@only_on("x86_64")
def test_32_bit(t):
    program = t.copy(I386)
    events = t.attach(probe_of(program), "--stack", "--", program).events
    interrupted = ["call_kernel", "signal_self", "run", "_start"]
    equal([functions(event) for event in events],
          [["leaf", "handler", "run", "_start"],
           ["leaf", "handler", "__kernel_sigreturn", *interrupted],
           ["leaf", "handler", "__kernel_rt_sigreturn", *interrupted]])


def test_goroutine(t):
    program = t.copy(GOROUTINE)
    result = t.attach(f"uprobe:{program}:main.leaf", "--stack", "--", program)
    [event] = result.events
    equal([name.removesuffix(".abi0") for name in functions(event)],
          ["main.leaf", *result.stdout.split()])
    equal(event["stack_end"], "complete")


@host_only
def test_frame_limit(t):
    program = t.copy(SHAPES)
    events, output = trace_twice(t, program, "deeply")
    for event, line in zip(events, output.splitlines(), strict=True):
        equal((places(event)[1:], event["stack_end"]), (line.split()[:127], "frame limit reached"))
    check_against_witness(*trace_twice(t, program, "deeply",
                                       options=("--stack", "--max-frames", 400)))


@host_only
def test_no_frame_is_invented(t):
    events, _ = trace_twice(t, t.copy(SHAPES), "corrupted", env=SILENT)
    equal([(functions(event), event["stack_end"]) for event in events],
          2 * [(["witness", "inner", "outer", "corrupted"], "the next address is not in code")])


def test_frame_pointers(t):
    events, output = trace_twice(t, t.copy(WITH_FRAME_POINTERS), "with_alloca",
                                 options=("--stack=fp",))
    for event, line in zip(events, output.splitlines(), strict=True):
        equal(functions(event)[:5], ["witness", "inner", "outer", "with_alloca", "main"])
        equal(places(event)[1:], line.split()[:len(event["stack"]) - 1])


@cases({"moved": (), "exact": ("--exact-site",)})
def test_entries_and_returns(t, options):
    """The caller is there at the first instruction, and under return probes."""
    program = t.copy(SHAPES)
    probes = [f"{kind}:{program}:{name}" for kind in ("uprobe", "uretprobe")
              for name in ("with_alloca", "outer")]
    events = t.attach(*probes, probe_of(program), "--stack", *options, "--", program,
                      "with_alloca", env=SILENT).events
    whole = ["witness", "inner", "outer", "with_alloca", "main", "_start"]
    equal([named(event) for event in events], [whole[at:] for at in (3, 2, 0, 2, 3)])
    text = t.sdtrace("attach", probes[0], "--stack", *options, "--", program, "with_alloca").stdout
    assert "with_alloca+0x0 " in text


@host_only
def test_libstdcxx(t):
    program = t.copy(NAMES)
    [event] = t.attach(f"{program.parent}/libstdc++.so.6:libstdcxx:throw", "--stack", "--",
                       program).events
    names = [name.partition("(")[0] for name in named(event) if name]
    equal((names[0], names[-3:]), ("__cxa_throw", ["element", "main", "_start"]))
    equal(event["stack_end"], "complete")


def test_glibc(t):
    program = t.copy(RETRY)
    [event] = t.attach(f"{program.parent}/{LIBC.name}:libc:memory_malloc_retry", "--stack", "--",
                       program).events
    equal(named(event), ["allocate", "caller", "main", "_start"])
    equal((places(event)[0].partition("+")[0], event["stack_end"]), (LIBC.name, "complete"))


@host_only
def test_postgres(t):
    """The server logs glibc's backtrace() from inside errfinish()."""
    server = Postgres(t, backtrace_functions="int4div")
    tracer = t.start_attach(f"uprobe:{server.binary}:errfinish", "--stack", "-p", server.pid)
    server.psql("DO $$ BEGIN PERFORM 1; END $$")
    t.run(server.tools / "psql", "-Xc", "SELECT 1 / (SELECT count(*)::int - 1)", env=server.env,
          status=1)
    server.server.wait_for("STATEMENT")
    tracer.stop()

    def place(address):
        for line in Path(f"/proc/{server.pid}/maps").read_text().splitlines():
            span, _, offset, *_, path = line.split()
            start, end = (int(number, 16) for number in span.split("-"))
            if start <= address < end:
                return f"{Path(path).name}+{address - start + int(offset, 16)}"
        return None

    logged = re.findall(r"\[(0x[0-9a-f]+)\]$", server.server.stderr, re.MULTILINE)
    assert len(logged) > 10
    equal(places(tracer.events[-1])[1:], [place(int(address, 16)) for address in logged])


def test_in_a_script_loop(t):
    """The deepest place from which the unwinder can be called, with run-time addresses."""
    program = t.copy(SHAPES)
    body = 'for ($i : 0..2) { print(ustack(perf, 3)); } printf("=%d", len(ustack(raw, 1)));'
    script = f"usdt:{probe_of(program)} {{ {body} }}"
    output = t.sdtrace("run", "-e", script, "--", program, "outer", env=SILENT).stdout
    frames = re.findall(r"^\s+([0-9a-f]{9,}) (\w+)\+", output, re.MULTILINE)
    equal([name for _, name in frames], 2 * ["witness", "inner", "outer"])
    assert "=1" in output
    equal(len({address for address, _ in frames}), 3)


@full_only
@host_only
def test_thousands_of_stacks_while_large_tables_are_built(t):
    libc = t.copy(LIBC)
    result = t.attach(f"uprobe:{libc}:malloc", "--count-by", "stack", "--", "env",
                      f"LD_LIBRARY_PATH={libc.parent}", "clang", "--version")
    assert len(result.aggregates) > 1000
    equal({row["key"]["stack_end"] for row in result.aggregates}, {"complete"})
