"""attach gives each argument's true value, or marks it."""

import itertools

from harness import (LIBSTDCXX, PROBED_LIBC, PYTHON, Postgres, Program, cases, equal, full_only,
                     host_only, only_on)
from probe_generator import Generated, as_float32

VALUES = Program("attach/values.c")
LAYOUTS = {
    "no-pie": Program("attach/values.c", flags="-O2 -no-pie -fno-pie"),
    "static-pie": Program("attach/values.c", flags="-O2 -static-pie"),
    "lld-gc": Program("attach/values.c", flags="-O2 -fuse-ld=lld -Wl,--gc-sections"),
    "high": Program("attach/values.c", flags="-O2 -Wl,-Ttext-segment=0x34fd200000"),
}
BY_VALUE = Program(flags="-O2", text="""
    #include <sys/sdt.h>
    struct { long x, y; } pair = { 3, 4 };
    int main(void) { __asm__ volatile(STAP_PROBE_ASM(t, pair, 16@pair(%rip) -4@$7)); }""",
                   arch="x86_64")
STRINGS = Program("attach/strings.c")
MIXED = Program("attach/mixed.c")
SPELLED = Program("attach/spelled.c")
I386 = Program("attach/i386.c", compiler="clang",
               flags="-m32 -O2 -nostdlib -static -fno-pie -ffreestanding")
ALLOCATOR = Program("attach/allocator.c", flags="-O2 -pthread", needs=[PROBED_LIBC])
THROWS = Program("attach/throws.cc", needs=[LIBSTDCXX])

KNOWN_VALUES = [
    ("t:floats", [3.5, -0.25]),
    ("t:twelve", list(range(1, 13))),
    ("t:widths", [-1, -2, -3, -4, 255, 4294967295]),
    ("t:globals", [42, 33]),
    ("t:indexed", [33]),
    ("t:cold", ["never-touched"]),
    ("t:constants", [-5, 0x123456789abcdef, 0xf7f6f5f4f3f2f1f0]),
    ("t:two", [1]),
    ("t:two", [2]),
    ("t:typed", ["x", 0xfffffffe, "indexed", "array+0x4"]),
]
TYPED = ["t:*", "t:cold(text:str)", "t:typed(letter:char, flags:hex, code:sym, data:sym)"]


def listed(result):
    return [(event["probe"], list(event["args"].values())) for event in result.events]


def test_values(t):
    result = t.attach(*TYPED, "--", t.copy(VALUES))
    equal(listed(result), KNOWN_VALUES)
    equal(result.records[0], {"type": "attached", "sites": 10})
    equal(result.summary, {"type": "summary", "hits": 10, "printed": 10, "filtered": 0, "lost": 0})
    assert all(event["comm"] == "values" and event["pid"] == event["tid"]
               for event in result.events)


@host_only
@cases(LAYOUTS)
def test_file_layouts(t, program):
    equal(listed(t.attach(*TYPED, "--", t.copy(program))), KNOWN_VALUES)


@host_only
def test_types_override_the_note(t):
    result = t.attach("t:widths(a:u8, b:u16, c:s8, d:u64, e:s8)", "--", t.copy(VALUES))
    equal(result.args, [{"a": 255, "b": 65534, "c": -3, "d": 2**64 - 4, "e": -1,
                         "arg5": 4294967295}])


@host_only
def test_a_site_named_twice_is_one_probe(t):
    program = t.copy(VALUES)
    result = t.attach("t:two", "t:tw*", f"{program}:t:two", f"usdt:{program}:two", "--", program)
    equal([probe for probe, _ in listed(result)], ["t:twelve", "t:two", "t:two"])
    equal(result.records[0]["sites"], 3)


def marked(event):
    return event["args"]["s"], "errors" in event, "truncated" in event


def test_strings(t):
    result = t.attach("t:text(s:str)", "t:sized(s:str[n], n)", "--", t.copy(STRINGS))
    equal([marked(event) for event in result.events], [
        ('a\033[31mred\nline2\t"q"\\', False, False),
        ("bad\ufffd\ufffd\ufffd", False, False),
        ("café", False, False),
        ("x" * 4093 + "END", False, False),
        ("x" * 4094 + "EN", False, True),
        ("x" * 4096, False, True),
        (None, False, False),
        ("", False, False),
        (None, True, False),
        ("edge", False, False),

        ("abc", False, False),
        ("a\0b", False, False),
        ("", False, False),
        ("last", False, False),
        (None, True, False),
        (None, False, False),
    ])


def test_longest_strings_and_buffers(t):
    result = t.attach("--max-string", "64K", "t:text(s:str)", "t:sized(s:buf[n], n)",
                      "--", t.copy(STRINGS))
    equal(marked(result.events[5]), ("x" * 65533 + "END", False, False))
    equal([args["s"] for args in result.args[10:12]], ["616263", "610062"])


@host_only
def test_text_is_one_harmless_line_an_event(t):
    result = t.sdtrace("attach", "t:text(s:str)", "--max-string", "24", "--", t.copy(STRINGS))
    lines = result.stdout_bytes.decode().splitlines()
    equal(len(lines), 10)
    assert "\033" not in result.stdout and 's="café"' in lines[2]
    assert all("t:text" in line and "strings" in line for line in lines)
    null, empty, unreadable = (line.partition("s=")[2] for line in lines[6:9])
    equal(len({null, empty, unreadable}), 3)
    assert "10 hits" in result.stderr


def test_a_bad_operand_costs_only_itself(t):
    result = t.attach("t:pointed", "t:vector", "--", t.copy(MIXED))
    equal([(list(event["args"].values()), list(event.get("errors", ())))
           for event in result.events],
          [([0, 7], []), ([5, 7], []), ([None, 7], ["arg0"]), ([None, 7], ["arg0"]),
           ([1, None, 3], ["arg1"])])


@only_on("x86_64")
def test_a_struct_by_value_is_marked(t):
    [event] = t.attach("t:pair", "--", t.copy(BY_VALUE)).events
    equal(event["args"], {"arg0": None, "arg1": 7})
    assert "16-byte" in event["errors"]["arg0"]


def test_spelled_operand_forms(t):
    result = t.attach("t:*", "--", t.copy(SPELLED))
    equal(len(result.events), 10)
    for probe, (value, right) in listed(result):
        equal(value, right, probe)


@only_on("x86_64")
def test_32_bit_program(t):
    equal(t.attach("t:p(a, b, s:str)", "--", t.copy(I386)).args, [{"a": 7, "b": -9, "s": "hi32"}])


def generated(seed, compiler, optimize, pie, linker, extra=""):
    source = Generated(seed, float_constants=not extra)
    flags = f"{optimize} {'-pie -fpie' if pie else '-no-pie -fno-pie'} -fuse-ld={linker} {extra}"
    protection = " -mbranch-protection=standard" if seed % 2 else ""
    program = Program(text=source.text, compiler=compiler,
                      flags={"x86_64": flags, "aarch64": flags + protection})
    return program, source.expected


BUILDS = list(itertools.product(("gcc", "clang"), ("-O0", "-O2"), (True, False), ("bfd", "lld")))
ANY_OPERAND = "-DSTAP_SDT_ARG_CONSTRAINT=g"
# Half of the builds, in which every two choices still meet.
GENERATED = {str(seed): generated(seed, *BUILDS[seed]) for seed in (0, 3, 5, 6, 9, 10, 12, 15)}
GENERATED["any-operand"] = generated(16, "gcc", "-O2", False, "bfd", ANY_OPERAND)
MORE_GENERATED = {str(seed): generated(seed, *BUILDS[seed % 16], ANY_OPERAND * (seed >= 132))
                  for seed in range(100, 148)}


def is_beyond_reach(operand):
    """The assembler drops local labels, and the kernel saves no vector registers."""
    return any(mark in operand for mark in (".L", "xmm", "@v"))


def check_generated_events(t, path, events, expected, may_be_unavailable):
    operands = {site["name"]: [argument["operand"] for argument in site["args"]]
                for site in t.sdtrace("list", "-f", "json", path).records}
    equal([event["probe"] for event in events], [f"t:p{i}" for i in range(len(expected))])
    for event, arguments in zip(events, expected):
        equal(len(event["args"]), len(arguments))
        for (name, value), (kind, right), operand in zip(event["args"].items(), arguments,
                                                         operands[event["probe"][2:]]):
            if name in event.get("errors", ()):
                assert may_be_unavailable(operand), (operand, event)
                equal(value, None)
            else:
                equal(as_float32(value) if kind == "float" else value, right, f"{kind} {operand}")


def check_generated(t, program, expected):
    path = t.copy(program)
    check_generated_events(t, path, t.attach("t:*", "--", path).events, expected, is_beyond_reach)


@cases(GENERATED)
def test_generated(t, case):
    check_generated(t, *case)


@full_only
@cases(MORE_GENERATED)
def test_more_generated(t, case):
    check_generated(t, *case)


def test_glibc(t):
    result = t.attach("libc:memory_malloc_retry", "libc:memory_mallopt_mmap_threshold",
                      "libc:memory_mallopt_perturb", "--", t.copy(ALLOCATOR))
    equal(listed(result), [
        ("libc:memory_mallopt_mmap_threshold", [200000, 131072, 0]),
        ("libc:memory_mallopt_mmap_threshold", [300000, 200000, 1]),
        ("libc:memory_mallopt_perturb", [7, 0]),
        ("libc:memory_mallopt_perturb", [9, 7]),
        ("libc:memory_malloc_retry", [1 << 50]),
    ])


def test_libstdcxx(t):
    result = t.attach("libstdcxx:throw(object:u64, type:u64)", "--", t.copy(THROWS))
    equal([f"{args['object']} {args['type']}" for args in result.args], result.stdout.splitlines())
    equal(len(result.args), 3)


@host_only
def test_python(t):
    script = t.write("calls.py", "import gc\n"
                                 "gc.disable()\n"
                                 "def inner():\n"
                                 "    gc.collect(1)\n"
                                 "for _ in range(5):\n"
                                 "    inner()\n")
    result = t.attach("python:function__entry(file:str, function:str, line)",
                      "--filter", 'function == "inner"', "--", t.copy(PYTHON), "-IS", script)
    equal(result.args, [{"file": str(script), "function": "inner", "line": 3}] * 5)


@host_only
def test_postgresql_under_pgbench(t):
    server = Postgres(t)
    script = t.write("two.sql", "SELECT :client_id AS client;\nSELECT 'naïve';\n")
    probe = ("postgresql:query__start", "-p", server.pid)
    stream, counts = t.start_attach(*probe), t.start_attach(*probe, "--count-by", "query")
    server.pgbench("-n", "-c", 4, "-j", 2, "-t", 100, "-f", script)
    expected = {"SELECT 'naïve';": 400, **{f"SELECT {i} AS client;": 100 for i in range(4)}}
    equal({row["key"]["query"]: row["count"] for row in counts.stop().aggregates}, expected)
    equal(sorted(args["query"] for args in stream.stop().args),
          sorted(query for query, count in expected.items() for _ in range(count)))
    equal(len({event["pid"] for event in stream.events}), 4)
