"""The commands that trace nothing: list, explain and doctor."""

import subprocess
from pathlib import Path

from harness import ARCH, SDTRACE, Skip
from measure import Tool, peer
from rows_basics import HOT, prints
from rows_scale import FEW, MANY

LIBRARIES = Path(f"/usr/lib/{ARCH}-linux-gnu")


def large_library():
    """Only read, so it needs no private copy."""
    found = [path for path in sorted(LIBRARIES.glob("libLLVM*.so.*"))
             if path.stat().st_size > 100e6]
    if not found:
        raise Skip(f"there is no libLLVM of 100 MB in {LIBRARIES}; see `make setup bench`")
    return found[0]


def mentions(text):
    def check(run):
        assert run.count(text), f"'{text}' is not in the output"
    return check


def bpftrace_list(*words):
    return [*peer("bpftrace"), "-l", *words]


def row_list_folder(b):
    """List the probes of all files in and below the system's library folder"""
    check = mentions("rethrow")
    ms = b.show(b.compare({
        "sdtrace": Tool([SDTRACE, "list", LIBRARIES], check=check),
        # It fails on each file that is no ELF file, and goes on.
        "readelf": Tool(["sh", "-c", 'find "$0" -type f -exec readelf -n {} + || :', LIBRARIES],
                        check=check),
        "bpftrace, not below": Tool(bpftrace_list(f"usdt:{LIBRARIES}/*:*"), check=check),
    }, rounds=3), "ms")
    b.target("sdtrace / readelf -n", ms["sdtrace"] / ms["readelf"], at_most=1.5)


def row_list_large(b):
    """Look for probes in a library of over 100 MB"""
    library = large_library()
    ms = b.show(b.compare({"sdtrace": [SDTRACE, "list", library],
                           "readelf": ["readelf", "-n", library],
                           "bpftrace": bpftrace_list(f"usdt:{library}:*")}, rounds=11), "ms")
    b.target("sdtrace / readelf -n", ms["sdtrace"] / ms["readelf"], at_most=1.5)


def row_list_functions(b):
    """List the functions of that library, demangled"""
    library, check = large_library(), mentions("llvm::Module::getFunction")
    listing = [SDTRACE, "list", "--functions", library]
    ms = b.show(b.compare({
        "sdtrace": Tool(listing, check=check),
        "as JSON": Tool([*listing, "-f", "json"], check=check),
        "run -l": Tool([SDTRACE, "run", "-l", f"uprobe:{library}:*"], check=mentions("LLVMC")),
        "nm": Tool(["nm", "-DC", "--defined-only", library], check=check),
        "bpftrace": Tool(bpftrace_list(f"uprobe:{library}:cpp:*"), check=check),
    }), "ms")
    b.target("sdtrace / nm -C", ms["sdtrace"] / ms["nm"], at_most=1)
    b.target("bpftrace / sdtrace", ms["bpftrace"] / ms["sdtrace"], at_least=2)


def row_list_process(b):
    """List the probes of a process with dozens of libraries"""
    process = b.start("gdb", "-nx", stdin=subprocess.PIPE)
    process.wait_for("(gdb)")
    check = mentions("rethrow")
    ms = b.show(b.compare({
        "sdtrace": Tool([SDTRACE, "list", "-p", process.pid], check=check),
        "bpftrace": Tool(bpftrace_list("usdt:*", "-p", process.pid), check=check),
    }), "ms")
    b.target("bpftrace / sdtrace", ms["bpftrace"] / ms["sdtrace"], at_least=2)


def row_inspection_growth(b):
    """List and explain 2,000 and 20,000 sites"""
    few, many = b.copy(FEW), b.copy(MANY)
    for what, words in (("list", lambda file: ["list", file]),
                        ("list -f json", lambda file: ["list", "-f", "json", file]),
                        ("list --functions -v", lambda file: ["list", "--functions", "-v", file]),
                        ("explain", lambda file: ["explain", f"{file}:many:*"])):
        b.grows(what, *(Tool([SDTRACE, *words(file)], check=mentions(last))
                        for file, last in ((few, "1999"), (many, "19999"))))
    b.show(b.compare({"readelf -n, once": ["readelf", "-n", few],
                      "ten times": ["readelf", "-n", many]}), "ms")


def row_explain(b):
    """Explain a probe, and a function of that large library"""
    hot, library = b.copy(HOT), large_library()
    for probe, function, file in ((f"{hot}:hot:tick", "leaf", hot),
                                  (f"uprobe:{library}:LLVMContextCreate", "LLVMContextCreate",
                                   library)):
        ms = b.show(b.compare({
            "sdtrace": Tool([SDTRACE, "explain", probe], check=prints("=>")),
            "with the BPF": Tool([SDTRACE, "explain", "-v", probe], check=mentions("exit")),
            "gdb": Tool(["gdb", "-nx", "-batch", "-ex", "info probes",
                         "-ex", f"disassemble {function}", file], check=mentions("<+0>")),
        }, rounds=3), "ms")
        b.target("gdb / sdtrace", ms["gdb"] / ms["sdtrace"], at_least=2)


def row_doctor(b):
    """Say what this machine can do"""
    ms = b.show(b.compare({"sdtrace": [SDTRACE, "doctor"],
                           "bpftrace --info": [*peer("bpftrace"), "--info"]}), "ms")
    b.target("bpftrace / sdtrace", ms["bpftrace --info"] / ms["sdtrace"], at_least=2)
