"""`sdtrace run`: its command line, and what holds under load."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

from harness import ARCH, GUEST, SDTRACE, Program, cases, equal, guest_only, host_only, unprivileged
from script_cases import SUBJECT

TICKS = "usdt::subject:tick { @ = sum(arg0); }"
THREADS, SPINS = 4, 2000 if GUEST else 50000
PC = {"x86_64": "ip", "aarch64": "pc"}[ARCH]
PLUGIN = Program(name="plugin.so", flags="-O2 -shared -fPIC", text="""
#include <sys/sdt.h>
double half = 0.5;
void work(void)
{
    DTRACE_PROBE2(plugin, work, &"late"[0], -7);
    DTRACE_PROBE2(plugin, wide, ~0UL, half * 5);
}
""")
LOADER = Program(name="loader", needs=[PLUGIN], text="""
#include <dlfcn.h>
#include <unistd.h>
int main(void)
{
    for (void (*work)(void) = dlsym(dlopen("plugin.so", RTLD_NOW), "work");; usleep(1000))
        work();
}
""")


MANGLED = Program(name="mangled", suffix=".cc", flags="-O1 -g -Wl,--build-id=0xfeed0123", text="""
namespace ns { __attribute__((noipa)) int leaf(int n) { return n + 1; } }
int main() { return ns::leaf(1) - 2; }
""")
LINES = {level: Program(name="lines", flags=f"{level} -g", text="""\
volatile int total;
static inline __attribute__((always_inline)) void add(int n)
{
    total += n;
}
int main(int argc, char **argv)
{
    add(argc);
    for (volatile int i = 0; i < 5; i++)
        add(i);
    total = 0; total = 1;
    return 0;
}
""") for level in ("-O0", "-O2")}


def run(t, script, *words, **options):
    return t.sdtrace("run", "-q", "-e", script, *words, **options)


def spin(t, script, *words, count=SPINS):
    return run(t, script, *words, "--", t.copy(SUBJECT), THREADS, count)


@host_only
def test_announces_probes(t):
    script = "BEGIN { print(1); } usdt::subject:text { } END { }"
    text = t.sdtrace("run", "-e", script, "--", t.copy(SUBJECT))
    equal((text.stdout, text.stderr), ("1\n", "Attached 3 probes\n"))
    records = t.sdtrace("run", "-f", "json", "-e", script, "--", t.copy(SUBJECT)).records
    equal(records[0], {"type": "attached_probes", "count": 3, "data": {"probes": 3}})


@host_only
def test_ways_to_give_a_script(t):
    subject, expected = t.copy(SUBJECT), "\n\n@: 45\n"
    equal(t.sdtrace("run", "-", "--", subject, input=TICKS).stdout, expected)
    script = t.write("ticks.bt", f"#!/usr/bin/env -S {SDTRACE} run -q\n{TICKS}\n", mode=0o755)
    equal(t.run(script, "-kk", "-B", "full", "-c", subject).stdout, expected)
    saved = t.write("saved.bt", "\ufeff#!/usr/bin/env bpftrace\r\n#define N 0\r\n// a comment\r\n"
                    + TICKS.replace("arg0", "\r\narg0 + N"))
    equal(t.sdtrace("run", saved, "-o", "out", "--", subject).stdout, "")
    equal((t.dir / "out").read_text(), expected)


@host_only
def test_includes(t):
    t.write("headers/a.h", "#define A 40\n")
    t.write("b.h", "enum { B = 2 };\n")
    equal(run(t, "#include <a.h>\nBEGIN { print(A + B); }", "-I", "headers", "--include",
              "b.h").stdout, "42\n")


@host_only
def test_imports(t):
    t.write("tool/parts/a.bt", 'import "b.h";\nmacro size { sizeof(struct b) }\n')
    t.write("tool/parts/b.h", "struct b { int x[3]; };\n")
    t.write("tool/parts/c.bt", 'import "../main.bt"; BEGIN { print("once"); }\n')
    t.write("tool/parts/notes.txt", "no script")
    script = t.write("tool/main.bt",
                     'import "parts"; import "./parts/c.bt"; BEGIN { print(size!()); }')
    equal(t.sdtrace("run", "-q", script).stdout, "once\n12\n")
    (t.dir / "tool/parts").chmod(0o777)
    assert "everyone may write" in t.sdtrace("run", script, status=1).stderr
    t.write("add.bpf.c", "")
    assert "no C compiler" in run(t, 'import "add.bpf.c";', status=1).stderr


@host_only
def test_flags_about_sdtrace_itself(t):
    equal(t.sdtrace("run", "-V").stdout, t.sdtrace("--version").stdout)
    equal(t.sdtrace("run", "--info").stdout, t.sdtrace("doctor").stdout)
    equal(run(t, TICKS, "--no-feature", "kprobe_multi,uprobe_multi", "--dwarf-pid", 1, "--",
              t.copy(SUBJECT)).stdout, "\n\n@: 45\n")
    assert "not 'btf'" in run(t, TICKS, "--no-feature", "btf", status=2).stderr


@host_only
def test_tells_a_service_manager(t):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(t.dir / "notify"))
        run(t, "BEGIN { }", env={"NOTIFY_SOCKET": t.dir / "notify"})
        equal(manager.recv(64, socket.MSG_DONTWAIT), b"READY=1")


@host_only
def test_benchmarks(t):
    script = """bench:short { @rounds++; print("hidden"); return; }
                bench:long { @rounds++; } test:other { @rounds = 0; }"""
    result, rounds = run(t, script, "--bench", "-f", "json").records
    equal((result["type"], list(result["data"])), ("benchmark_result", ["short", "long"]))
    equal(rounds["data"], {"@rounds": 100001})
    cut = "bench:cut { if (*(int64 *)8) { return; } }"
    equal(run(t, cut, "--bench", "-f", "json", status=1).records[0],
          {"type": "benchmark_result", "data": {"cut": None}})


@cases(LINES)
def test_statements(t, program):
    """gcc puts the second statement of line 11 at its = sign, unless it optimises."""
    column = 22 if program is LINES["-O0"] else 16
    script = "".join(f'uprobe:./lines@lines.c:{place} {{ @["{place}"] = count(); }}\n'
                     for place in ("4", "11", f"11:{column}"))
    t.copy(program, into=".")
    equal(run(t, script, "-f", "json", "-c", "./lines").records[0]["data"]["@"],
          {"4": 6, "11": 1, f"11:{column}": 1})
    for place in ("lines.c:1", "ines.c:4", "lines.c:11:3"):
        assert "no statement starts there" in run(t, f"uprobe:./lines@{place} {{ }}", "-c",
                                                  "./lines", status=1).stderr


@host_only
def test_settings_of_stacks(t):
    def first_frame(settings):
        script = f"config = {{ {settings} }} uprobe::ns::leaf {{ print(dw_ustack(1)); }}"
        return run(t, script, "--", program).stdout.strip()
    program = t.copy(MANGLED)
    equal(first_frame(""), "ns::leaf(int)+0")
    equal(first_frame("cpp_demangle = false"), "_ZN2ns4leafEi+0")
    assert re.fullmatch(r"ns::leaf\(int\)\+0@.*mangled.cc:2", first_frame("show_debug_info = true"))
    symbols = t.run("objdump", "-dF", program).stdout
    offset = re.search(r"<_ZN2ns4leafEi> \(File Offset: (\w+)\):", symbols)[1]
    equal(first_frame("stack_mode = build_id"), f"feed0123 {offset}")


@guest_only
def test_writes_to_the_target(t):
    result = run(t, """
        uprobe::integers {
            $number = (uint32)7;
            print((write_user(uaddr("long_text"), "ok", 3),
                   write_user(uaddr("answer"), &$number, 4), write_user(8, "no", 1)));
            _ = write_user(uaddr("answer"), (int8 *)8, 4);
        }
        usdt::subject:long_text { print((str(arg0), *uaddr("answer"))); }""",
                 "--unsafe", "--", t.copy(SUBJECT))
    equal(result.stdout, "(true, true, false)\n(ok, 7)\n")


@host_only
@cases({
    "parameters": (["--", "7", "--name=a"], "7 a\n", 0),
    "negative": (["--", "-7"], "-7 none\n", 0),
    "command": (["7", "--", "sh", "-c", "exit 5"], "7 none\n", 5),
    "mistyped": (["7", "--", "./absent"], "7 none\n", 127),
    "both": (["--", "--name=a", "7", "--", "sh", "-c", "exit 5"], "7 a\n", 5),
    "quoted": (["-c", """sh -c 'exit "$0"' \\6""", "--", "7"], "7 none\n", 6),
})
def test_words_after_dashes(t, case):
    words, output, status = case
    script = 'BEGIN { printf("%d %s\\n", $1, getopt("name", "none", "what it is called")); }'
    equal(run(t, script, *words, status=status).stdout, output)


@host_only
@unprivileged
def test_usage(t):
    for words in ([], ["-e", "BEGIN {}", "-f", "folded"], ["-e", "BEGIN {}", "-B", "some"],
                  ["-e", "BEGIN {}", "-c", "'true"], ["-e", "BEGIN {}", "-c", "true", "--", "true"],
                  ["-e", "BEGIN {}", "--backend", "tracefs"], ["-e", "BEGIN {}", "--stack"]):
        assert "sdtrace run --help" in t.sdtrace("run", *words, status=2).stderr
    assert "absent.bt: No such file" in t.sdtrace("run", "absent.bt", status=1).stderr
    assert "after -e" in t.sdtrace("run", "BEGIN { }", status=1).stderr
    assert "how many" in run(t, 'BEGIN { print(getopt("n", 1, "how many")); }', "--",
                             "--help").stdout


@host_only
@unprivileged
def test_lists_probes(t):
    t.copy(SUBJECT, into=".")
    equal(t.sdtrace("run", "-l", "usdt:./subject:*:tw*").stdout,
          "usdt:./subject:subject:twelve\nusdt:./subject:subject:twice\n")
    equal(t.sdtrace("run", "-lv", "U:./subject:subject:deep").stdout,
          "usdt:./subject:subject:deep\n    int32 arg0\n")
    equal(run(t, "BEGIN { } ur:./subject:add, u:./subject:out* { }", "-l").stdout,
          "uprobe:./subject:outer\nuretprobe:./subject:add\n")
    equal(t.sdtrace("run", "-l", "dee*", "--", "./subject").stdout, "usdt:./subject:subject:deep\n")
    assert "kprobe probes are not" in t.sdtrace("run", "-l", "kprobe:*", status=1).stderr


@host_only
def test_dry_run_runs_nothing(t):
    result = run(t, "BEGIN { print(1); }", "--dry-run", "-o", "out", "--", "touch", "ran")
    equal((result.stdout, os.listdir(t.dir)), ("", []))


@host_only
def test_line_limit_and_closed_reader(t):
    script = 'usdt::subject:spin { printf("%d", arg1); printf("\\n"); }'
    endless = [t.copy(SUBJECT), 1, 10**12]
    equal(run(t, script, "-n", 3, "--", *endless, status=None).stdout, "0\n1\n2\n")
    piped = t.run("sh", "-c", '"$@" | head -n 2', "sh",
                  SDTRACE, "run", "-e", script, "--", *endless)
    equal(piped.stdout, "0\n1\n")


@host_only
def test_running_process_and_interrupt(t):
    subject = t.start(t.copy(SUBJECT), "-", stdin=subprocess.PIPE).wait_for("ready")
    tracer = t.start_sdtrace("run", "-p", subject.pid, "-e", """
        usdt::subject:line { printf("got %s\\n", str(arg0)); @lines++; }
        END { print("end"); }""").wait_for("Attached")
    subject.send("one\n")
    equal(tracer.wait_for("got one").stop(signal.SIGINT).stdout, "got one\nend\n\n\n@lines: 1\n")
    assert subject.status is None


@host_only
def test_waits_for_a_file_that_is_loaded_later(t):
    result = run(t, """
        usdt::plugin:work { @last[str(arg0)] = (arg1, probe != ""); @hidden = arg1; exit(); }
        END { clear(@hidden); print(len(@last)); }""", "--wait", "-d", "60s", "--", t.copy(LOADER))
    equal(result.stdout, "1\n\n\n@last[late]: (-7, true)\n")


@host_only
@cases({"from_the_list": "for ($entry : @seen) { print($entry.0); } clear(@seen);",
        "when_found": "print(@seen); clear(@seen);"})
def test_late_argument_gives_a_map_its_type(t, ending):
    key = "what" if "for" in ending else "(what, n)"
    result = run(t, f"""
        BEGIN {{ print(@seen); zero(@seen); clear(@seen); }}
        plugin:work(what:str, n) {{ @seen[{key}] = count(); exit(); }}
        END {{ {ending} }}""", "--wait", "-d", "60s", "--", t.copy(LOADER))
    equal(result.stdout, "late\n" if "for" in ending else "@seen[late, -7]: 1\n")


@host_only
def test_late_numbers_keep_their_types(t):
    result = run(t, """usdt::plugin:wide { @big[arg0 | 1] = max(arg0); @real = arg1; exit(); }
                       interval:1h { print(@big); clear(@big); }""",
                 "--wait", "-d", "60s", "--", t.copy(LOADER))
    equal(result.stdout, f"\n\n@big[{2**64 - 1}]: {2**64 - 1}\n@real: 2.5\n")
    tracer = t.start_sdtrace("run", "-e", "plugin:wide(n, x) { @x = x; } END { print(@x + 1); }",
                             "--wait", "--", t.copy(LOADER))
    tracer.wait_for("give the argument's type in the probe's list").stop(signal.SIGINT, None)


def test_own_signals_run_their_clauses(t):
    tracer = t.start_sdtrace("run", "-e", """
        self:signal:SIGUSR1 { printf("%s %d\\n", probe, ++@n); }
        self:signal:SIGUSR2 { exit(3); }""").wait_for("Attached")
    for n in (1, 2):
        tracer.signal(signal.SIGUSR1)
        tracer.wait_for(f"SIGUSR1 {n}")
    equal(tracer.stop(signal.SIGUSR2, status=3).stdout,
          "self:signal:SIGUSR1 1\nself:signal:SIGUSR1 2\n\n\n@n: 2\n")


def test_parent_in_a_pid_namespace(t):
    result = t.run("unshare", "-pfm", "sh", "-c", 'mount -t proc proc /proc && exec "$@"', "sh",
                   SDTRACE, "run", "-q", "-e", "usdt::subject:text { print((ppid, comm(1))); }",
                   "--", t.copy(SUBJECT))
    equal(result.stdout, "(1, sdtrace)\n")


def test_series_loses_no_sample_under_threads(t):
    result = spin(t, 'usdt::subject:spin { @ = tseries(1, 200ms, 1000, "sum"); }', "-f", "json")
    points = json.loads(result.stdout)["data"]["@"]
    equal(sum(point["value"] for point in points), THREADS * SPINS)


@host_only
def test_series_keeps_its_latest_intervals(t):
    """Each sample is the number of its own interval, so a slot that was reused would show."""
    result = run(t, """interval:ms:1 {
        $now = nsecs(tai) / 10ms;
        @low = tseries($now, 10ms, 3, "min");
        if (++@hits >= 200) { clear(@hits); exit(); } }""", env={"TZ": "UTC"})
    lines = result.stdout.strip().splitlines()
    equal(lines[2], "hh:mm:ss.ms  |" + "_" * 51 + "|")
    rows = [line for line in lines[3:-2] if "*" in line]
    assert 1 <= len(lines[3:-2]) <= 3 and rows[-1] == lines[-3]
    tai_offset = round(time.clock_gettime(time.CLOCK_TAI) - time.time())
    for row in rows:
        # A preempted hit files its sample late; a stale slot would be four intervals old.
        starts = [divmod(int(row.split()[-1]) + late, 100) for late in range(4)]
        assert row[:12] in [time.strftime("%H:%M:%S", time.gmtime(seconds - tai_offset)) +
                            f".{hundredths:02}0" for seconds, hundredths in starts]


@host_only
def test_prints_maps_at_intervals(t):
    tracer = t.start_sdtrace("run", "-i", "5ms", "-e", "BEGIN { @m = 1; } interval:s:1000 { }")
    tracer.wait_for("@m: 1\n\n\n@m: 1\n").stop()


@host_only
def test_time_is_the_wall_clock(t):
    before = time.time()
    result = run(t, 'BEGIN { print(strftime("%s.%f", nsecs)); time("%s\\n"); time("%Z %%f\\n"); }',
                 env={"TZ": "ABC-3"})
    stamp, seconds, zone = result.stdout.splitlines()
    assert re.fullmatch(r"\d+\.\d{6}", stamp) and before - 0.1 <= float(stamp) <= time.time() + 0.1
    assert int(before) <= int(seconds) <= time.time()
    equal(zone, "ABC %f")


@host_only
def test_literals_keep_their_escapes(t):
    result = run(t, r"""
        BEGIN { @reset = "\033[0m"; }
        usdt::subject:control {
            $colour = arg0 ? "\033[31m" : "";
            $mixed = "\033[1m";
            if (arg0) { $mixed = str(arg0, 4); }
            printf("\033[4m%s%s%s%c\n", $colour, $mixed, @reset, 7);
            clear(@reset);
        }""", "--", t.copy(SUBJECT))
    equal(result.stdout, "\033[4m\033[31m\\x1b[2J\033[0m\a\n")


@host_only
def test_system_takes_traced_strings_as_data(t):
    lines = ["a  b; touch ran", "$(touch ran) `touch ran`", "'; touch ran; '", '"; touch ran; "',
             "\\", "* $HOME", "\033[2J"]
    quotings = ["%s", "'%s'", r"\"%s\"", r"\"$(printf '%%s' %s)\""]
    calls = "".join(rf"""system("printf '<%%s>\\n' {word}", str(arg0));""" for word in quotings)
    calls += """system("sh -c 'echo %s'", str(arg0)); system("%s", "echo $((1 + 1))");"""
    result = run(t, f"usdt::subject:line {{ {calls} }}", "--unsafe", "--", t.copy(SUBJECT), "-",
                 input="\n".join(lines))
    expected = "".join(f"<{line}>\n" * len(quotings) + "2\n" for line in lines)
    equal(result.stdout, "ready\n" + expected.replace("\033", "\\x1b"))
    assert f"{len(lines)} times: the command was not run" in result.stderr
    assert not (t.dir / "ran").exists()


def test_kernel_names(t):
    number = {"x86_64": 257, "aarch64": 56}[ARCH]
    result = run(t, f"BEGIN {{ print((syscall_name({number}), syscall_name(-1))); }}"
                 "BEGIN { print(cgroup_path(cgroup)); print(cgroup); }")
    names, path, cgroup = result.stdout.splitlines()
    equal(names, "(openat, -1)")
    if " cgroup2 " in Path("/proc/self/mounts").read_text():
        assert path.replace("unified:", "0::") in Path("/proc/self/cgroup").read_text().split("\n")
    else:
        equal(path, cgroup)


def test_signal(t):
    run(t, 'usdt::subject:text { signal("SIGUSR1"); }', "--unsafe", "--", t.copy(SUBJECT),
        status=128 + signal.SIGUSR1)


@host_only
def test_stacks_of_several_processes_are_merged(t):
    subject = t.copy(SUBJECT)
    result = run(t, f"""
        usdt:{subject}:subject:deep {{
            @count[ustack(2)] = count(); @added[ustack(2)] += arg0; @most[ustack(2)] = max(pid);
            @perf = ustack(perf, 1); @raw = ustack(raw, 1); @ip = reg("{PC}");
        }}""", "-f", "json", "--", "sh", "-c", f"{subject}; {subject}")
    found = {name: value for record in result.records for name, value in record["data"].items()}
    [stack] = found["@most"]
    assert re.fullmatch(r"\n {8}inner\+\d+\n {8}outer\+\d+\n", stack)
    equal((found["@count"], found["@added"]), ({stack: 6}, {stack: 12}))
    equal(found["@raw"], f"\n{found['@ip']:x}\n")
    assert re.fullmatch(rf"\n\t{found['@ip']:x} inner\+\d+ \({subject}\)\n", found["@perf"])


def test_maps_are_exact_under_threads(t):
    result = spin(t, """usdt::subject:spin {
        @count = count(); @plain++; @added[arg1 % 2] += 2; @sum[arg1 % 2] = sum(arg1);
        @first[arg1 / 16] = count(); @hist = lhist(arg1 % 2, 0, 2, 1);
        @max = max(arg0 * 1000000 + arg1); @min = min(-arg1);
    }""", "-f", "json")
    found = {name: value for record in result.records for name, value in record["data"].items()}
    hits = THREADS * SPINS
    equal(found, {
        "@count": hits, "@plain": hits, "@added": {"0": hits, "1": hits},
        "@sum": {str(odd): THREADS * sum(range(odd, SPINS, 2)) for odd in (0, 1)},
        "@first": {str(key): THREADS * 16 for key in range(SPINS // 16)},
        "@hist": [{"min": n, "max": n, "count": hits // 2} for n in (0, 1)],
        "@max": (THREADS - 1) * 1000000 + SPINS - 1, "@min": 1 - SPINS})


def test_print_then_clear_loses_no_update(t):
    result = spin(t, """
        usdt::subject:spin { @count[arg0] = count(); @plain[arg0]++; @sum = sum(1); }
        interval:ms:2 {
            print(@count); clear(@count); print(@plain); clear(@plain); print(@sum); zero(@sum);
        }""")
    for name in "count", "plain", "sum":
        parts = re.findall(rf"^@{name}.*: (\d+)$", result.stdout, re.MULTILINE)
        assert len(parts) > THREADS or name == "sum"
        equal(sum(map(int, parts)), THREADS * SPINS, name)


def test_threads_never_interleave(t):
    result = spin(t, r'usdt::subject:spin { unroll(20) { printf("%d", arg0); } printf("\n"); }',
                  count=1000)
    equal(sorted(result.stdout.splitlines()),
          [str(thread) * 20 for thread in range(THREADS) for _ in range(1000)])


def test_loss_is_counted_and_clear_is_not_lost(t):
    result = spin(t, r"""
        usdt::subject:spin { printf("%d\n", arg1); @hits = count(); }
        END { printf("%d hits\n", @hits); clear(@hits); }""", "-f", "json", "--buffer-size", "4K")
    *printed, last = result.of_type("printf")
    lost = sum(record["count"] for record in result.of_type("lost_events"))
    equal((len(printed) + lost, last["data"]), (THREADS * SPINS, f"{THREADS * SPINS} hits\n"))
    assert not result.of_type("map")
    assert not lost or f"{lost} events were lost" in result.stderr


@host_only
def test_script_of_2000_lines(t):
    script = t.write("long.bt", "".join(f"""usdt::subject:tick /arg0 == {n % 10}/ {{
        $size = arg0 * {n};
        @count[str(arg1)] = count();
        @sizes = hist($size);
        if ($size < 0) {{
            printf("clause {n}: %d %s\\n", $size, str(arg1));
        }} else {{
            @total += $size;
        }}
    }}\n""" for n in range(200)))
    output = t.sdtrace("run", script, "--", t.copy(SUBJECT)).stdout
    assert "@count[even]: 100\n@count[odd]: 100\n" in output
    assert f"@total: {sum(n % 10 * n for n in range(200))}\n" in output


def test_end_prints_100000_lines(t):
    result = run(t, r'END { @m = 1; for ($i : 0..100000) { printf("%d\n", $i); } clear(@m); }')
    equal(result.stdout.splitlines(), list(map(str, range(100000))))


@host_only
@cases({"plain": "", "crowded": "ustack, probe, func, signal_name(arg1), strlen(strerror(arg1))"})
def test_too_many_maps_on_one_probe(t, others):
    def script(count):
        return "".join(f"usdt::subject:text {{ @m{n}[arg1]++; }}\n" for n in range(count)) + \
            f"usdt::subject:text {{ print(({others})); }}"
    refusal = run(t, script(64), "--", t.copy(SUBJECT), status=1).stderr
    room = int(re.search(r"stdin:1:.* use 64 maps with keys.* room for (\d+)", refusal)[1])
    assert room >= (40 if others else 52)
    equal(run(t, script(room), "--", t.copy(SUBJECT)).stdout.count("[5]: 1"), room)


@host_only
def test_40_maps_with_long_keys_fit_beside_a_stack(t):
    counts = "".join(f"@m{n}[str(arg0)] = count(); " for n in range(39))
    script = f"usdt::subject:text {{ {counts} @stacks[ustack] = count(); }}"
    maps = run(t, script, "-f", "json", "--", t.copy(SUBJECT)).records
    equal(len(maps), 40)


@host_only
def test_a_timer_fires_beside_an_idle_process(t):
    idle = t.start("sleep", "600")
    result = t.sdtrace("run", "-q", "-e", 'interval:ms:10 { print("tick"); exit(); }',
                       "-p", idle.pid)
    equal(result.stdout.split(), ["tick"])
