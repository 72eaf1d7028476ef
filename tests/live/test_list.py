"""`sdtrace list` on files. Expected values come from binutils, or from notes assembled here."""

import os
import random
import re
from pathlib import Path

from elf_writer import BASE, CODE, CODE_OFFSET, DATA, DATA_OFFSET, elf_file, note
from harness import PROBED_LIBC, SDTRACE, Program, cases, equal, host_only, only_on, unprivileged

MARKS = [host_only, unprivileged]

LISTED = Program("listed.c", flags="-O2")
LINKED = {
    "pie": LISTED,
    "fixed": Program("listed.c", flags="-O2 -fno-pie -no-pie"),
    "static-stripped": Program("listed.c", flags="-O2 -static -s"),
    "clang-lld": Program("listed.c", compiler="clang", flags="-O2 -fuse-ld=lld"),
    "high-library": Program("listed.c", flags="-shared -fPIC -Wl,-Ttext-segment=0x34fd200000"),
}
COLLECTED = Program("listed.c", compiler="clang",
                    flags="-O2 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections,--no-rosegment")
ON_PROBED_LIBC = Program("listed.c", needs=[PROBED_LIBC])
STACK_SLOTS = {
    "i386": ("-4@8(%ebp)", "+8(%bp):s32"), "aarch64": ("-4@[sp, 8]", "+8(%sp):s32"),
    "arm": ("-4@[fp, #8]", "+8(%fp):s32"), "riscv64": ("-4@8(s0)", "+8(%s0):s32"),
    "ppc64": ("-4@8(31)", "+8(%r31):s32"), "s390x": ("-4@8(%r15)", "+8(%r15):s32"),
}


def sites(t, *args):
    return t.sdtrace("list", "-f", "json", *args).records


def labels(t, *args):
    return sorted({f"{site['provider']}:{site['name']}" for site in sites(t, *args)})


def noted_by_readelf(t, path):
    found = re.findall(r"Provider: (.*)\n +Name: (.*)\n +Location: (\w+), Base: \w+, "
                       r"Semaphore: (\w+)\n +Arguments: ?(.*)", t.run("readelf", "-n", path).stdout)
    return [(provider, name, int(address, 16), int(semaphore, 16), operands)
            for provider, name, address, semaphore, operands in found]


def offset_by_readelf(t, path, address):
    for row in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", t.run("readelf", "-lW", path).stdout):
        offset, start, size = (int(number, 16) for number in row)
        if start <= address < start + size:
            return address - start + offset


def as_noted(site):
    return (site["provider"], site["name"], site["address"], site["semaphore"],
            " ".join(argument["operand"] for argument in site["args"]))


@cases(LINKED)
def test_agrees_with_readelf(t, program):
    path = t.copy(program)
    listed = sites(t, path)
    equal(len(listed), 5)
    equal([as_noted(site) for site in listed], noted_by_readelf(t, path))
    for site in listed:
        equal(site["offset"], offset_by_readelf(t, path, site["address"]))
        equal(site["semaphore_offset"], offset_by_readelf(t, path, site["semaphore"]))


def test_real_files_are_read_whole_and_named(t):
    libc = Path(t.copy(ON_PROBED_LIBC)).parent / "libc.so.6"
    for name in (libc, "libstdc++", *Path("/usr/lib/postgresql").glob("*/bin/postgres")):
        listed = sites(t, name)
        equal([as_noted(site) for site in listed], noted_by_readelf(t, listed[0]["file"]))
        equal([site["name"] for site in listed if site["args"] and "lll_" not in site["name"]
               and site["args"][0]["name"] == "arg0"], [])


def test_discarded_code_has_no_sites(t):
    path = t.copy(COLLECTED)
    assert "dead" in [noted[1] for noted in noted_by_readelf(t, path)]
    equal(labels(t, path), ["app:counted", "app:put", "app:query__start"])


@cases(list(STACK_SLOTS))
def test_other_machines_prelinked(t, arch):
    operand, fetch = STACK_SLOTS[arch]
    moved = 0x3000
    t.write("lib", elf_file(arch, note(arch, "p", "n", operand, CODE + 8 - moved, DATA + 6 - moved,
                                       BASE - moved)))
    equal(noted_by_readelf(t, "lib"), [("p", "n", CODE + 8 - moved, DATA + 6 - moved, operand)])
    equal(sites(t, "lib"), [{
        "file": "lib", "arch": arch, "provider": "p", "name": "n", "address": CODE + 8,
        "offset": CODE_OFFSET + 8, "semaphore": DATA + 6, "semaphore_offset": DATA_OFFSET + 6,
        "args": [{"operand": operand, "size": 4, "signed": True, "float": False, "fetch": fetch,
                  "unavailable": None, "name": "arg0", "type": "s32"}]}])


def test_unknown_machine_is_still_listed(t):
    t.write("lib", elf_file("mips", note("mips", "p", "n", "4@$4")))
    [site] = sites(t, "lib")
    assert site["offset"] == CODE_OFFSET and "architecture" in site["args"][0]["unavailable"]


def test_text_and_filters(t):
    path = t.copy(LISTED)
    equal(t.sdtrace("list", path).stdout,
          "app:counted         1 site   (s32, s32)\n"
          "app:dead            1 site   ()\n"
          "app:put             2 sites  (u64, s32|u8)\n"
          "app:query__start    1 site   ()\n")
    verbose = t.sdtrace("list", "-v", path).stdout
    for site in sites(t, path):
        assert f"site {site['address']:#x}" in verbose and f"{site['semaphore']:#x}" in verbose
        assert all(arg["operand"] in verbose and arg["fetch"] in verbose for arg in site["args"])
    equal(labels(t, path, "-m", "query-*", "-m", "app:p?t"), ["app:put", "app:query__start"])
    equal(labels(t, path, "--regex", r":(?!dead)\w+d$"), ["app:counted"])
    assert "no probe that matches" in t.sdtrace("list", path, "-m", "x").stderr


def test_names_stay_text(t):
    name = "a\x1b[2J\n\udcff"
    t.write("lib", elf_file("x86_64", note("x86_64", "p", name, "8@\x1b]0;\x07")))
    shown = t.sdtrace("list", "-v", "lib").stdout_bytes
    assert not re.search(rb"[\x1b\x07\xff]", shown) and shown.count(b"\n") == 4
    equal(sites(t, "lib")[0]["name"], "a\x1b[2J\n\ufffd")


@only_on("x86_64")
def test_symbols_come_from_matching_debug_files(t):
    def counter():
        first, second = sites(t, "app", "-m", "counted")[0]["args"]
        equal(second["unavailable"], None)
        return first["fetch"] or first["unavailable"]

    path = t.copy(LINKED["fixed"])
    address = re.search(r"(\w+) b counter", t.run("nm", path).stdout)[1]
    found = f"@{int(address, 16):#x}:s32"
    t.run("objcopy", "--only-keep-debug", path, "app.debug")
    t.run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", path, "app")
    equal(counter(), found)
    assert "debug file" in t.sdtrace("list", "app.debug").stderr

    t.run("xz", "app.debug")
    t.run("objcopy", "--only-keep-debug", t.copy(LISTED), "app.debug")
    assert "install its debug symbols" in counter()

    t.run("objcopy", "--add-section", ".gnu_debugdata=app.debug.xz", "app")
    equal(counter(), found)

    t.run("objcopy", "--add-symbol", "counter=.data:0,local", path, "app")
    assert "ambiguous" in counter()


def test_bad_files(t):
    whole = Path(t.copy(LISTED)).read_bytes()
    good = note("x86_64", "p", "n", "")
    os.mkfifo(Path(t.dir) / "fifo")
    for name, content, cause in [
            ("empty", b"", "not an ELF file"), ("script", b"#!/bin/sh\n", "not an ELF file"),
            ("header", whole[:30], "cut short"), ("half", whole[:len(whole) // 2], "cut short"),
            ("almost", whole[:-1], "cut short"),
            ("overrun", elf_file("x86_64", good + good[:-8]), "past the end"),
            ("unended", elf_file("x86_64", good.replace(b"p\0n\0\0", b"pxnxx")), "incomplete"),
            ("fifo", None, "not a regular file"), ("gone", None, "does not exist")]:
        if content is not None:
            t.write(name, content)
        result = t.sdtrace("list", f"./{name}", status=1)
        assert cause in result.stderr and name in result.stderr and not result.stdout
    assert "libstdcxx:throw" in t.sdtrace("list", "./half", "libstdc++", status=1).stdout
    assert "has no USDT probes" in t.sdtrace("list", "true").stderr


def test_random_damage_never_crashes(t):
    whole, numbers = Path(t.copy(LISTED)).read_bytes(), random.Random(1)
    folder = Path(t.folder())
    for i in range(300):
        damaged = bytearray(whole)
        for _ in range(8):
            damaged[numbers.randrange(-4096, 800)] = numbers.choice([0, 1, 0x7f, 0xff])
        (folder / str(i)).write_bytes(damaged)
    assert "app:put" in t.sdtrace("list", "-v", folder, status=1).stdout


def test_folders_and_many_files(t):
    folder = Path(t.folder())
    (folder / "deep").mkdir()
    for i in range(100):
        (folder / "deep" / f"{i:02}").write_bytes(
            elf_file("s390x", note("s390x", "p", f"n{i:02}", "")))
    (folder / "alias").symlink_to("deep/07")
    (folder / "circle").symlink_to(".")
    (folder / "readme").write_text("not a program")
    os.mkfifo(folder / "fifo")
    files = sorted(str(path) for path in (folder / "deep").iterdir())
    for names in ([folder], files):
        listed = t.run("prlimit", "--nofile=20", SDTRACE, "list", "-f", "json", *names).records
        equal([site["file"] for site in listed], files)


def test_usage_and_output_errors(t):
    assert "Examples:" in t.sdtrace("list", "--help").stdout
    for words in ([], ["-x", "libc"], ["-f", "svg", "libc"], ["--regex", "(", "libc"], ["-p", "x"]):
        assert "--help" in t.sdtrace("list", *words, status=2).stderr
    assert "No space" in t.run("sh", "-c", f"{SDTRACE} list libstdc++ >/dev/full", status=1).stderr
    assert "no process" in t.sdtrace("list", "-p", "4194303", status=1).stderr


def test_provider_file_applies_only_where_it_fits(t):
    t.write("app.d", "provider app { probe put(char key[n], int n); "
                     "probe counted(char *text, int n); probe dead(int extra); };")
    result = t.sdtrace("list", "--provider-file", "app.d", t.copy(LISTED))
    assert "(key:str[n], n:s32|u8)" in result.stdout and "(s32, s32)" in result.stdout
    assert "app:counted" in result.stderr and "app:dead" in result.stderr
    t.write("app.d", "provider app {\nprobe put(int;")
    assert "app.d:2" in t.sdtrace("list", "--provider-file", "app.d", "libc", status=1).stderr
