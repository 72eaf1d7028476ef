"""What the other tests take for granted about their fixtures and guests."""

from harness import (ARCH, LIBC, LIBSTDCXX, NOBODY, PROBED_LIBC, PYTHON, SDTRACE, Postgres, Program,
                     cases, equal, full_only, host_only, unprivileged)

MARKS = [unprivileged]

HELLOS = {compiler: Program("hello.c", compiler=compiler) for compiler in ("gcc", "clang", "musl")}
HELLOS["gcc-lld"] = Program("hello.c", flags="-O2 -fuse-ld=lld")
HELLOS["clang-lld"] = Program("hello.c", compiler="clang", flags="-O2 -fuse-ld=lld")
HELLOS["go"] = Program(text='package main\nimport "os"\nfunc main() { os.Stdout.WriteString('
                            '"hello\\n") }', suffix=".go")
ON_LIBRARIES = {
    "libc": Program("hello.c", needs=[LIBC]),
    "probed-libc": Program("hello.c", needs=[PROBED_LIBC]),
    "libstdc++": Program("hello.c", compiler="g++", flags="-Wl,--no-as-needed", needs=[LIBSTDCXX]),
}


@full_only
@cases(HELLOS)
def test_compiler(t, program):
    equal(t.run(t.copy(program)).stdout, "hello\n")


@cases(ON_LIBRARIES)
def test_program_maps_its_private_library(t, program):
    path = t.copy(program)
    assert str(path.parent / program.needs[0].name) in t.run(path, "maps").stdout


def test_probed_libc_has_probes(t):
    assert b"memory_malloc_retry" in t.copy(PROBED_LIBC).read_bytes()


@full_only
def test_private_python(t):
    equal(t.run(t.copy(PYTHON), "-c", "import json; print(json.dumps([1]))").stdout, "[1]\n")


def test_sdtrace_runs_as_another_user(t):
    assert "sdtrace" in t.run(SDTRACE, "--version", user=NOBODY).stdout


@full_only
@host_only
def test_postgres(t):
    equal(Postgres(t).psql("SELECT 6 * 7"), "42\n")


@full_only
@host_only
def test_files_go_to_a_guest_and_back(t):
    other = "x86_64" if ARCH == "aarch64" else "aarch64"
    given = t.write("given", bytes(range(256)))
    result = t.guest(f"{other}-6.1", "cat given given >doubled; ./hello; uname -m; exit 3",
                     files=[given, ON_LIBRARIES["libc"]], bring_back=["doubled"], status=3)
    equal(result.stdout, f"hello\n{other}\n")
    equal((result.dir / "doubled").read_bytes(), bytes(range(256)) * 2)
    assert (result.root / f"lib/{other}-linux-gnu/libc.so.6").exists()
