"""Function probes: what a hit costs, how many can move, and attaching thousands."""

import re
from collections import Counter

from harness import LIBC, SDTRACE, Program, SystemFiles, equal
from measure import Tool

CALLS = Program("bench/calls.c", flags={"x86_64": "-O2 -fcf-protection",
                                        "aarch64": "-O2 -mbranch-protection=standard"})
LIBRARIES = [LIBC, SystemFiles("libssl.so.3"), SystemFiles("libcrypto.so.3")]
HITS = 300_000


def many_functions(count):
    return Program(name="many", flags="-O0", text="".join(
        [*(f"long fn_{n}(long a) {{ return a + {n}; }}\n" for n in range(count)),
         "int main(void) {\n", *(f"fn_{n}(1);\n" for n in range(count)), "return 0; }\n"]))


def counting(count, *words):
    return Tool([SDTRACE, "attach", "-f", "json", "--count-by", "comm", *words],
                check=lambda run: equal(run.count(f'"hits":{count},'), 1, "the right summaries"))


def cost_of_a_hit(b, kind, value):
    program = b.copy(CALLS)
    script = f"{kind}:{program}:callee {{ @ = sum({value}); }}"

    def ours(*options):
        return [SDTRACE, "run", *options, "-e", script, "--", program, HITS]

    ns = b.show(b.compare({"sdtrace": ours(), "--exact-site": ours("--exact-site"),
                           "bpftrace": b.bpftrace(script, program, HITS)}), "ns_per_hit")
    return ns["bpftrace"] / ns["sdtrace"]


def row_movable_entry(b):
    """The entry of a function whose first instruction the kernel steps through"""
    b.target("bpftrace / sdtrace", cost_of_a_hit(b, "uprobe", "arg0"), at_least=3)


def row_function_return(b):
    """The return of the same function"""
    b.target("bpftrace / sdtrace", cost_of_a_hit(b, "uretprobe", "retval"), at_least=2)


def row_share_that_moves(b):
    """Entry probes that move, of those whose first instruction is not emulated anyway"""
    for fixture in LIBRARIES:
        library = b.copy(fixture)
        for what, options in (("all arguments", []), ("none", ["--count-by", "probe"])):
            text = b.run(SDTRACE, "explain", f"uprobe:{library}:*", *options).stdout
            kinds = Counter(re.findall(r"entry probe, (moved|not moved: the kernel emu|not)", text))
            share = kinds["moved"] / (kinds["moved"] + kinds["not"])
            print(f"  {library.name}, reading {what}: {share:.0%} move; of {kinds.total()} "
                  f"functions, {1 - kinds['not'] / kinds.total():.0%} are then emulated")


def row_many_functions(b):
    """Attach to 2,000 and 20,000 functions, count one call of each, and detach"""
    some, more = b.copy(many_functions(2000)), b.copy(many_functions(20_000))
    limited = counting(20_000, f"uprobe:{more}:fn_*", "--", more)
    limited.commands[0][:0] = ["prlimit", "--nofile=1024:1024"]
    script = f"config = {{ max_probes = 4096 }} uprobe:{some}:fn_* {{ @[comm] = count(); }}"
    ms = b.show(b.compare({"sdtrace": counting(2000, f"uprobe:{some}:fn_*", "--", some),
                           "bpftrace": b.bpftrace(script, some), "20,000": limited}), "ms")
    b.target("seconds for 2,000", ms["sdtrace"] / 1000, at_most=0.1)
    b.target("bpftrace / sdtrace", ms["bpftrace"] / ms["sdtrace"], at_least=4)
    b.target("20,000 / 2,000", ms["20,000"] / ms["sdtrace"], at_most=10)
