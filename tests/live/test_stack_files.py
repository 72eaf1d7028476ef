"""Stacks stay right while files and processes come and go, and their frames have names."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import SDTRACE, Program, cases, equal, host_only, wait_until
from stacks import (WHOLE_SHAPES, WITNESS, check_against_witness, functions, probe_of, stop,
                    witnessed)

SHAPES = witnessed("stack/shapes.c")
BUILD_ID = "7e" * 20
STRIPPED = witnessed("stack/shapes.c", flags=f"-O2 -Wl,--build-id=0x{BUILD_ID}", then="""
    ${TOOLS}objcopy --only-keep-debug shapes debuginfo && xz -k debuginfo
    ${TOOLS}strip shapes
    ${TOOLS}objcopy --add-section .gnu_debugdata=debuginfo.xz shapes mini""")
JIT = witnessed("stack/jit.c")
NAMES = {compiler: witnessed("stack/names.cc", compiler=compiler, flags="-O2 -g -static-libstdc++"
                             " -static-libgcc") for compiler in ("g++", "clang++")}
PLUGINS = [witnessed("stack/plugin.c", name=f"{name}.so",
                     flags=f"-O2 -shared -fPIC -DNAME={name} -DFRAME={size}")
           for name, size in (("small", 24), ("large", 88))]
RELOAD = Program("stack/reload.c", needs=[WITNESS, *PLUGINS],
                 flags="-O2 -Wl,--no-as-needed -lwitness")
PROBED = Program(name="libprobed.so", flags="-O2 -shared -fPIC", text="""
#include <sys/sdt.h>
void probed(long value) { DTRACE_PROBE1(stack, busy, value); }
""")
BUSY = Program("stack/busy.c", needs=[PROBED], flags="-O2 -pthread -lprobed")
POINTERS = Program("stack/pointers.c")
SILENT = {"WITNESS_SILENT": "1"}


def mappings(process):
    return Path(f"/proc/{process.pid}/maps").read_text()


def test_library_replaced_at_the_same_address(t):
    program = t.copy(RELOAD)
    names = 3 * ["small", "large"]
    tracer = t.start_attach(probe_of(program), "--stack")
    target = t.start(program, stdin=subprocess.PIPE)
    for count, name in enumerate(names, 1):
        target.send(f"{program.parent}/{name}.so\n")
        tracer.wait_events(count)
    tracer.stop()
    equal(len(set(target.stderr.split()[1:])), 1)
    check_against_witness(tracer.events, target.stdout)
    equal([functions(event)[1] for event in tracer.events], names)


@host_only
def test_library_overwritten_in_place(t):
    program = t.copy(RELOAD)
    library, output = program.parent / "plugin.so", ""
    tracer = t.start_attach(probe_of(program), "--stack")
    for count, name in enumerate(["small", "large"], 1):
        shutil.copyfile(program.parent / f"{name}.so", library)
        output += t.run(program, input=f"{library}\n").stdout
        tracer.wait_events(count)
    tracer.stop()
    check_against_witness(tracer.events, output)
    equal([functions(event)[1] for event in tracer.events], ["small", "large"])


@host_only
def test_file_replaced_before_it_was_seen(t):
    """The new file of that name must not be taken for it."""
    program = t.copy(RELOAD)
    tracer = t.start_attach(probe_of(program), "--stack")
    stop(tracer)
    t.run(program, input=f"{program.parent}/small.so\n")
    os.replace(program.parent / "large.so", program.parent / "small.so")
    os.utime(program.parent / "small.so", (1, 1))
    tracer.signal(signal.SIGCONT)
    tracer.stop()
    [event] = tracer.events
    equal(functions(event), ["witness", None])
    equal(event["stack_end"], "cannot read the file of the last frame")


@host_only
def test_deleted_while_running(t):
    program = t.copy(RELOAD)
    target = t.start(program, stdin=subprocess.PIPE)
    target.send(f"{program.parent}/small.so\n")
    target.wait_until(lambda: target.stdout and "small" not in mappings(target))
    program.unlink()
    tracer = t.start_attach(probe_of(program), "--count-by", "stack", "-p", target.pid)
    stop(tracer)
    target.send(f"{program.parent}/small.so\n")
    target.wait_until(lambda: target.stdout.count("\n") == 2)
    target.popen.stdin.close()
    target.wait()
    tracer.signal(signal.SIGCONT).wait()
    equal([functions(row["key"])[:4] for row in tracer.aggregates],
          [["witness", "small", "plugin", "main"]])


@host_only
def test_first_hit_after_exec(t):
    """Without address randomisation, the programs are also at the same addresses."""
    program = t.copy(SHAPES)
    other = t.copy(RELOAD, into=program.parent)
    script = f"{program} outer; echo {program.parent}/large.so | {other}; exec {program} in_thread"
    result = t.attach(probe_of(program), "--stack", "--", "sh", "-c", script)
    check_against_witness(result.events, result.stdout)


@host_only
def test_counts_are_exact_while_tables_are_missing(t):
    """Each of these hits has other data on its stack, and they must not take a key each."""
    program, hits = t.copy(BUSY), 20000
    tracer = t.start_attach(f"{program.parent}/{PROBED.name}:stack:busy", "--count-by", "stack")
    stop(tracer)
    t.run(program, hits, 0)
    tracer.signal(signal.SIGCONT)
    t.run(program, hits, 0)
    tracer.stop()
    equal(sorted((functions(row["key"])[:3], row["key"]["stack_end"], row["count"])
                 for row in tracer.aggregates),
          [(["probed", name, "main"], "complete", hits) for name in ("even", "odd")])


def test_while_other_threads_change_mappings(t):
    program = t.copy(BUSY)
    result = t.attach(f"{program.parent}/{PROBED.name}:stack:busy", "--count-by", "stack", "--",
                      program, 600, 2)
    equal([(row["key"]["stack_end"], row["count"]) for row in result.aggregates],
          2 * [("complete", 300)])


def check_generated(events):
    equal([functions(event)[:5] for event in events],
          [["witness", "called_back", name, "run_generated", "main"]
           for name in ("JS:first one", "JS:second")])
    equal({event["stack_end"] for event in events}, {"complete"})


def start_generating(t, program, memory):
    target = t.start(program, memory, stdin=subprocess.PIPE, env=SILENT)
    t.defer(Path(f"/tmp/perf-{target.pid}.map").unlink, True)
    return target


@cases(["anonymous", "memfd"])
def test_generated_code(t, memory):
    program = t.copy(JIT)
    tracer = t.start_attach(probe_of(program), "--stack")
    target = start_generating(t, program, memory)
    for count in (1, 2):
        tracer.wait_events(count)
        target.send("\n")
    tracer.stop()
    check_generated(tracer.events)


@host_only
def test_raw_keeps_the_names_of_generated_code(t):
    program = t.copy(JIT)
    recorder = t.start_sdtrace("record", "-o", "raw.sdt", "--stack=raw", probe_of(program))
    recorder.wait_for("attached")
    target = start_generating(t, program, "anonymous")
    for name in (b"JS:first", b"JS:second"):
        wait_until(lambda name=name: name in (t.dir / "raw.sdt").read_bytes())
        target.send("\n")
    target.wait()
    recorder.stop()
    Path(f"/tmp/perf-{target.pid}.map").unlink()
    check_generated(t.sdtrace("report", "-f", "json", "raw.sdt").events)


@host_only
@cases(NAMES)
def test_lines_and_demangling(t, program):
    program = t.copy(program)
    result = t.attach(probe_of(program), "--stack", "--lines", "--", "sh", "-c",
                      f"{program} 2>lines")
    add_line, weigh_line = map(int, (t.dir / "lines").read_text().split())
    [event] = result.events
    equal([(frame["function"], Path(frame["source"]).name, frame["line"], frame.get("inlined"))
           for frame in event["stack"][1:3]],
          [("shop::Basket::weigh(int)", "names.cc", weigh_line, True),
           ("shop::Basket::add(char const*) const", "names.cc", add_line, None)])
    equal(functions(event)[3], "core::ptr::drop_in_place")


@host_only
@cases(["mini", "debuginfod", "nothing"])
def test_names_of_a_stripped_file(t, source):
    program = t.copy(STRIPPED)
    served = t.dir / "buildid" / BUILD_ID / "debuginfo"
    served.parent.mkdir(parents=True)
    os.rename(program.with_name("debuginfo"), served)
    env = {"DEBUGINFOD_CACHE_PATH": str(t.folder()),
           "DEBUGINFOD_URLS": f"file://{t.dir}" if source == "debuginfod" else ""}
    program = program.with_name("mini") if source == "mini" else program
    result = t.sdtrace("attach", "-f", "json", probe_of(program), "--stack", "--", "sh", "-c",
                       f"{program} outer >/dev/null", env=env)
    equal(functions(result.events[0])[1:4],
          3 * [None] if source == "nothing" else ["inner", "outer", "main"])


@host_only
def test_scripts_know_nothing_of_an_unfinished_stack(t):
    """The second run has the tables. A wrong answer from the first would be a second key."""
    program = t.copy(SHAPES)
    body = "@depths[len(ustack)] = count(); @same[@first == ustack] = count(); @first = ustack;"
    tracer = t.start_sdtrace("run", "-f", "json", "-e",
                             f'usdt:{probe_of(program)} {{ {body} printf("%s hit", ustack); }}')
    tracer.wait_until(lambda: "attached_probes" in tracer.stdout)
    stop(tracer)
    depth = len(t.run(program, "outer").stdout.split()) + 1
    tracer.signal(signal.SIGCONT)
    tracer.wait_for(" hit")
    t.run(program, "outer", "outer")
    tracer.stop()
    maps = {name: values for record in tracer.records if record["type"] == "map"
            for name, values in record["data"].items()}
    equal((maps["@depths"], list(maps["@same"].values())), ({str(depth): 2}, [1]))


@host_only
def test_supplementary_debug_file_that_is_a_fifo(t):
    program = t.copy(NAMES["g++"])
    os.mkfifo(t.dir / "fifo")
    link = t.write("link", f"{t.dir}/fifo\0{'i' * 20}")
    t.run("objcopy", f"--add-section=.gnu_debugaltlink={link}", program)
    [event] = t.attach(probe_of(program), "--stack", "--lines", "--", program).events
    equal(functions(event)[1], "shop::Basket::add(char const*) const")


@host_only
def test_symbols_of_a_process_that_is_gone(t):
    program = t.copy(POINTERS)
    tracer = t.start_attach(f"{program}:stack:pointer(to:sym)", "--", "sh", "-c",
                            f"read line; {program}", stdin=subprocess.PIPE)
    stop(tracer)
    tracer.send("\n")
    wait_until(lambda: "exiting" in tracer.stdout)
    tracer.signal(signal.SIGCONT).wait()
    equal([str(args["to"]).partition("+")[0] for args in tracer.args][:3],
          ["main", "initialised", "zeroed"])


@host_only
@cases({"overlay": "mount -t overlay none -o lowerdir={lower}:{empty} {inside}",
        "bind": "mount --bind {lower} {inside}"})
def test_container_that_is_gone(t, mount):
    """The program's path meant something only in a mount namespace that no longer exists."""
    program, inside = t.copy(SHAPES), t.folder()
    mount = mount.format(lower=program.parent, empty=t.folder(), inside=inside)
    tracer = t.start_attach(probe_of(program), "--stack")
    stop(tracer)
    output = t.run("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec",
                   f"{mount}; {inside}/{program.name} with_alloca").stdout
    tracer.signal(signal.SIGCONT)
    tracer.stop()
    check_against_witness(tracer.events, output)


@host_only
def test_sdtrace_in_a_pid_namespace(t):
    """Only its process leads to a deleted file, so the pid must be the one that sdtrace sees."""
    program = t.copy(RELOAD)
    script = f"exec 3<{program}; rm {program}; LD_LIBRARY_PATH={program.parent} /proc/self/fd/3"
    tracer = t.start("unshare", "--pid", "--fork", "--mount-proc", SDTRACE, "attach",
                     probe_of(program), "--stack", "-f", "json", "--", "sh", "-c",
                     f"{script} >/dev/null", stdin=subprocess.PIPE)
    tracer.send(f"{program.parent}/small.so\n").wait_events(1)
    equal(functions(tracer.events[0])[:4], ["witness", "small", "plugin", "main"])


def record_raw(program, *shapes):
    return ["record", "-o", "raw.sdt", "--stack=raw", probe_of(program), "--", program, *shapes]


@host_only
def test_raw(t):
    program = t.copy(SHAPES)
    shapes = [shape for shape in WHOLE_SHAPES if shape != "with_large_frame"]
    output = t.sdtrace(*record_raw(program, *shapes)).stdout
    check_against_witness(t.sdtrace("report", "-f", "json", "raw.sdt").events, output)

    shutil.copyfile(t.copy(JIT), program)
    refusal = t.sdtrace("report", "raw.sdt", status=1)
    assert "is not the file that was traced" in refusal.stderr and "inner" not in refusal.stdout


@host_only
def test_raw_stacks_that_differ_only_in_a_caller(t):
    program = t.copy(BUSY)
    t.sdtrace("record", "-o", "raw.sdt", "--stack=raw",
              f"{program.parent}/{PROBED.name}:stack:busy", "--", program, 6, 0)
    callers = [functions(event)[1] for event in t.sdtrace("report", "-f", "json", "raw.sdt").events]
    assert callers in (3 * ["even", "odd"], 3 * ["odd", "even"])


@host_only
def test_raw_says_where_its_bytes_end(t):
    t.sdtrace(*record_raw(t.copy(SHAPES), "with_large_frame"))
    [event] = t.sdtrace("report", "-f", "json", "raw.sdt").events
    equal(functions(event)[:5], ["witness", "inner", "outer", "with_alloca", "with_large_frame"])
    equal(event["stack_end"], "past the stack bytes that were kept")


RAW_SHAPES = "with_realignment on_alternate_stack in_thread in_callback"


@host_only
def test_recorded_on_aarch64_and_unwound_here(t):
    command = (f"sdtrace record -o raw.sdt --stack=raw ./{WITNESS.name}:stack:witness -- "
               f"./shapes {RAW_SHAPES}")
    guest = t.guest("aarch64-6.12", command, files=[SHAPES], bring_back=["raw.sdt"])
    report = t.sdtrace("report", "-f", "json", "--sysroot", guest.root, guest.dir / "raw.sdt")
    check_against_witness(report.events, guest.stdout)


@host_only
def test_recorded_here_and_unwound_on_aarch64(t):
    program, root = t.copy(SHAPES), t.dir / "root"
    output = t.sdtrace(*record_raw(program, *RAW_SHAPES.split())).stdout
    events = t.sdtrace("report", "-f", "json", "raw.sdt").events
    for path in {frame["file"] for event in events for frame in event["stack"]} - {"[vdso]"}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    guest = t.guest("aarch64-6.1", "sdtrace report -f json --sysroot root raw.sdt",
                    files=[root, t.dir / "raw.sdt"])
    check_against_witness(guest.events, output)
