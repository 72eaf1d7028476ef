"""Each limit can be reached, and past it comes a clear refusal, under a cap on time and memory."""

import os
import resource
import struct

from actors import ACTOR
from elf_writer import elf_file
from harness import cases, host_only

MARKS = [host_only]

MIB = 1 << 20
CPU_SECONDS, MEMORY_BYTES = 20, 1024 * MIB


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2)


def each(count, text, separator=""):
    """The text so many times, with each # replaced by its number."""
    return separator.join(text.replace("#", str(number)) for number in range(count))


def script(text_of):
    return lambda t, n: ["run", "--dry-run", t.write("a.bt", text_of(n)), "--", "./actor"]


def clause(text_of):
    return script(lambda n: f"actor:hit {{ {text_of(n)} }}")


def attach(words_of):
    return lambda t, n: ["attach", "--dry-run", *words_of(n), "--", "./actor"]


def option(name, *more):
    return attach(lambda n: ["actor:hit", name, n, *more])


def headers(t, depth):
    for level in range(depth):
        t.write(f"{level}.h", f'#include "{level + 1}.h"' * (level + 1 < depth))
    return script(lambda _: '#include "0.h"\nBEGIN {}')(t, depth)


def provider_file(text_of):
    return lambda t, n: ["list", "--provider-file", t.write("a.d", text_of(n)), "./actor"]


def sparse_file(t, size):
    os.truncate(t.write("large", elf_file("x86_64", b"")), size)
    return ["list", "./large"]


def folders(t, count):
    t.folder("top")
    for number in range(int(count ** 0.5)):
        t.folder(f"top/{number}")
    return ["list", "./top/*/../*/../../actor"]


def long_record(t, size):
    length = bytes(size >> 7 * i & 0x7f | 0x80 * (i < 4) for i in range(5))
    return ["report", t.write("a.sdt", b"\x89SDTRACE\1\0" + length + struct.pack("64x"))]


# What is taken (None: too slow to try), what is refused, part of the refusal, and the command.
SCRIPTS = {
    "text": (16 * MIB, 16 * MIB + 1, "16 MiB", script(lambda n: "BEGIN {}".ljust(n))),
    "expressions": (1000, 1025, "1024 deep", clause(lambda n: f"@ = {'(' * n}arg0{')' * n}")),
    "blocks": (500, 1025, "1024 deep", clause(lambda n: "{" * n + "@++" + "}" * n)),
    "macros": (64, 65, "64 deep", script(lambda n: "macro m0() { 1 }" + "".join(
        f"macro m{i + 1}() {{ m{i}() }}" for i in range(n - 1)) + f"BEGIN {{ @ = m{n - 1}() }}")),
    "operations": (1000, 10**6, "1000000 operations", clause(lambda n: "@++;" * n)),
    "unrolled": (2, 1000, "too large", clause(lambda n: f"unroll({n}) {{" * 3 + "@++ }}}")),
    "unroll": (1024, 1025, "1024", clause(lambda n: f"unroll({n}) {{ @++ }}")),
    "loops": (4, 5, "loops are nested too deeply", clause(
        lambda n: each(n, "for ($i# : 0..arg0) {") + "@++" + "}" * n)),
    "maps": (4096, 4097, "4096 maps", clause(lambda n: each(n, "@m# = 1;"))),
    "keyed maps": (52, 65, "maps with keys", clause(lambda n: each(n, "@m#[arg0] = 1;"))),
    "timers": (100, 1025, "1024 BEGIN", script(lambda n: "interval:1s {}" * n)),
    "hist": (5, 6, "to 5", clause(lambda n: f"@ = hist(arg0, {n})")),
    "lhist": (1000, 1001, "1000", clause(lambda n: f"@ = lhist(arg0, 0, {n}, 1)")),
    "tseries": (1000, 1001, "1000", clause(lambda n: f"@ = tseries(arg0, 1s, {n})")),
    "types": (60, 65, "64 deep", clause(lambda n: f"$t = {'(1, ' * n}1{')' * n}")),
    "headers": (32, 33, "32 deep", headers),
    "includes": (4096, 4097, "4096", script(lambda n: "#include <stddef.h>\n" * n + "BEGIN {}")),
    "defines": (64, 65, "64 deep", script(lambda n: "".join(
        f"#define D{i} D{i + 1}\n" for i in range(n - 1))
        + f"#define D{n - 1} 1\nBEGIN {{ @ = D0 }}")),
    "pasting": (4, 60, "1000000 tokens", script(
        lambda n: "#define C(a) a##a\n#define D(a) C(a)\n"
                  f"struct {'D(' * n}x{')' * n} {{ int a; }} BEGIN {{}}")),
    "string": (65536, 65537, "65536", script(
        lambda n: f"config = {{ max_strlen = {n} }} actor:hit {{ print(str(arg0)) }}")),
    "literal": (65535, 65537, "65536", clause(lambda n: f'printf("{"a" * n}")')),
    "value": (8, 17, "1024 KiB", clause(lambda n: f"$t = ({each(n, 'buf(arg0, 65536)', ',')})")),
    "printf": (64, 65, "64", clause(lambda n: f'printf("{"%d" * n}"{", arg0" * n})')),
    "width": (65536, 65537, "65536", clause(lambda n: f'printf("%{n}d", arg0)')),
    "precision": (65536, 65537, "65536", clause(lambda n: f'printf("%.{n}s", comm)')),
    "frames": (1024, 1025, "1024", clause(lambda n: f"print(ustack({n}))")),
    "max_probes": (2, 1, "max_probes", script(
        lambda n: f"config = {{ max_probes = {n} }} actor:* {{ @++ }}")),
}
OPTIONS = {
    "max-string": (65536, 65537, "to 65536", option("--max-string")),
    "max-frames": (1024, 1025, "to 1024", option("--max-frames", "--stack")),
    "max-keys": (MIB, 64 * MIB + 1, "to 67108864", option("--max-keys", "--count-by", "pid")),
    "buffer-size": (64 * MIB, 1024 * MIB + 1, "to 1073741824", option("--buffer-size")),
    "duration": (10**9, 10**30, "a duration", option("-d")),
    "keys": (6, 9, "at most 8", attach(lambda n: ["uprobe:./actor:main", "--count-by",
                                                  each(n, "arg#", ",")])),
    "arguments": (12, 13, "12", attach(lambda n: [f"uprobe:./actor:main({each(n, 'a#', ',')})"])),
    "length": (65536, 65537, "65536", attach(lambda n: [f"actor:hit(a:buf[{n}])"])),
    "probe": (8192, 8193, "8192", attach(lambda n: ["actor:hit".ljust(n, "*")])),
    "filter": (1000, 60000, "1024 deep", attach(
        lambda n: ["actor:hit", "--filter", "(" * n + "arg0" + ")" * n])),
    "grep": (200, 50000, "deeply nested", attach(
        lambda n: ["actor:hit(a:str)", "--grep", "(" * n + "a" + ")" * n])),
}
FILES = {
    "provider": (4 * MIB, 4 * MIB + 1, "4 MiB", provider_file(
        lambda n: "provider a { probe b(); };".ljust(n))),
    "probes": (65536, 65537, "65536", provider_file(
        lambda n: f"provider a {{ {each(n, 'probe p#();')} }};")),
    "elf": (256 * MIB, (64 << 30) + 1, "64 GiB", sparse_file),
    "glob": (100, 20000, "16384 folders", folders),
    "record": (None, 4 * MIB + 1, "damaged", long_record),
    "endless script": (None, 0, "16 MiB", lambda *_: ["run", "/dev/zero"]),
    "endless provider": (None, 0, "4 MiB", lambda *_: ["list", "--provider-file", "/dev/zero",
                                                       "./actor"]),
    "endless recording": (None, 0, "not a recording", lambda *_: ["report", "/dev/zero"]),
}


@cases({**SCRIPTS, **OPTIONS, **FILES})
def test_limit(t, row):
    taken, refused, refusal, command = row
    t.copy(ACTOR, into=t.dir)
    if taken is not None:
        t.sdtrace(*command(t, taken), preexec_fn=capped)
    result = t.sdtrace(*command(t, refused), preexec_fn=capped, status=None)
    assert result.status in (1, 2) and refusal in result.stderr and len(result.stderr) < 5000


def test_turns_of_a_loop(t):
    result = t.sdtrace("run", "-e", "BEGIN { $n = 0; while (nsecs) { $n++ } print($n) }",
                       preexec_fn=capped)
    assert str(1 << 23) in result.stdout and "loop" in result.stderr
