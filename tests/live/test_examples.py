"""Each script in examples/, on the real software that it is for."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import (LIBSTDCXX, PROBED_LIBC, PYTHON, ROOT, Postgres, Program, Skip, equal,
                     host_only, wait_until)

MARKS = [host_only]
EXAMPLES = ROOT / "examples"

ALLOCATOR = Program(name="allocator", flags="-O0", needs=[PROBED_LIBC], text="""
#include <stdlib.h>
void *large(void) { return malloc(3000000); }
int main(void)
{
    for (int i = 0; i < 1000; i++)
        if (!malloc(600))
            return 1;
    return !large() || !large();
}
""")

THROWER = Program(name="thrower", suffix=".cc", needs=[LIBSTDCXX], text="""
#include <stdexcept>
__attribute__((noipa)) void parse() { throw std::runtime_error("bad"); }
int main()
{
    for (int i = 0; i < 3; i++)
        try { parse(); } catch (const std::exception &) {}
}
""")


def arguments(name, *words):
    return "run", "-f", "json", "-o", "out.json", EXAMPLES / name, *words


def run(t, name, *words, **options):
    return t.sdtrace(*arguments(name, *words), data=t.dir / "out.json", **options)


def start(t, name, *words):
    return t.start_sdtrace(*arguments(name, *words), data=t.dir / "out.json").wait_attached()


def maps(result):
    return {name: value for record in result.records if record["type"] in ("map", "hist", "stats")
            for name, value in record["data"].items()}


def lines(result):
    return [record["data"] for record in result.of_type("printf")]


def samples(histogram, least=0):
    return sum(bucket["count"] for bucket in histogram if bucket["min"] >= least)


def test_malloc(t):
    found = maps(run(t, "malloc.bt", "--", t.copy(ALLOCATOR)))
    assert {"min": 512, "max": 1023, "count": 1000} in found["@request_bytes"]
    equal(sum(found["@large_bytes"].values()), 6000000)
    assert all(re.search(r"large\+\d+\s+main\+", stack) for stack in found["@large_bytes"])
    assert found["@heap"]["bytes taken with sbrk"] >= 600000


def test_cxx_exceptions(t):
    found = maps(run(t, "cxx-exceptions.bt", "--", t.copy(THROWER)))
    [(key, count)] = found["@throws"].items()
    assert re.match(r"St13runtime_error,\s+__cxa_throw\+\d+\s+parse\(\)", key)
    equal((count, samples(found["@unwind_us"])), (3, 3))


def test_python_collections(t):
    program = """if True:
        import gc, os
        for _ in range(500):
            cycle = []; cycle.append(cycle)
        gc.collect(); gc.collect(); gc.collect(1)
        print([(s["collections"], s["collected"]) for s in gc.get_stats()[1:]], flush=True)
        os._exit(0)"""
    result = run(t, "python-gc.bt", "--", t.copy(PYTHON), "-c", program,
                 env={"PYTHONHOME": "/usr"})
    found = maps(result)
    equal(str([(samples(found["@pause_us"][generation]), found["@unreachable_objects"][generation])
               for generation in "12"]), result.stdout.strip())


def test_postgres_queries_and_locks(t):
    server = Postgres(t)
    tracer = start(t, "postgres-queries.bt", "-p", server.pid, "--", "--slow_ms=200")
    server.psql("CREATE TABLE accounts (id int)")
    server.psql("SELECT pg_sleep(0.2)")
    assert lines(tracer.stop())[-1].endswith(" ms  SELECT pg_sleep(0.2)\n")
    equal(samples(maps(tracer)["@latency_us"]), 2)

    (t.dir / "out.json").unlink()
    table = server.psql("SELECT 'accounts'::regclass::oid").strip()
    tracer = start(t, "postgres-locks.bt", "-p", server.pid)
    psql = server.tools / "psql"
    holder = t.start(psql, "-X", env=server.env, stdin=subprocess.PIPE)
    holder.send("BEGIN; LOCK accounts;\n").wait_for("LOCK TABLE")
    reader = t.start(psql, "-Xc", "TABLE accounts", env=server.env)
    wait_until(lambda: server.psql("SELECT 1 FROM pg_locks WHERE NOT granted"), "a lock wait")
    holder.send("COMMIT;\n")
    reader.wait()
    [line] = lines(tracer.stop())
    assert re.search(rf"waited \d+ ms for AccessShare on \d+/{table}: TABLE accounts\n", line)
    equal(samples(maps(tracer)["@lock_wait_us"]["1"]), 1)


def test_jvm_collections(t):
    found = sorted(Path("/usr/lib/jvm").glob("*/lib/server/libjvm.so"))
    if not found:
        raise Skip("no Java runtime is installed")
    # The launcher and the library find the rest of the runtime from their own real paths.
    home = t.dir / "java"
    shutil.copytree(found[0].parents[2], home, symlinks=True,
                    copy_function=lambda source, copy: Path(copy).symlink_to(source))
    for part in "bin/java", "lib/libjli.so", "lib/server/libjvm.so":
        (home / part).unlink()
        shutil.copy(found[0].parents[2] / part, home / part)
    for link in home.rglob("*"):
        original = found[0].parents[2] / link.relative_to(home)
        if link.is_symlink() and not link.exists() and original.exists():
            link.unlink()
            link.symlink_to(original.resolve())

    java = t.start(home / "bin/java", "-XX:+UseSerialGC", "-Xmn2m", "-Xlog:gc",
                   "-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup",
                   "sun.security.tools.keytool.Main", "-showinfo", "-tls")
    paused = t.dir / f"vm.paused.{java.pid}"
    java.wait_until(paused.exists, "the JVM to pause")
    result = start(t, "jvm-gc.bt", "-p", java.pid)
    paused.unlink()
    pauses = java.wait().stdout.count("Pause Young")
    result.wait()
    assert pauses
    equal(samples(maps(result)["@pause_us"]["Copy"]), pauses)
    assert any("Eden Space" in line for line in lines(result))
