"""Long strings, many keys and latency."""

from harness import SDTRACE, Program
from measure import Tool
from rows_basics import prints

QUERIES = Program("bench/queries.c")
BEGIN = "work:begin(key, text:str)"


def attach(*words, check):
    return Tool([SDTRACE, "attach", *words], check=check)


def compare_whole_runs(b, tools):
    medians = b.compare(tools)
    ms = b.show(medians, "ms")
    b.show(medians, "ns_per_hit")
    return ms["bpftrace"] / ms["sdtrace"]


def row_long_strings(b):
    """Write 50,000 events with a string of 4,000 bytes to a file, losing none"""
    program, count = b.copy(QUERIES), 50_000
    command, complete = (program, count, 4000), prints("xEND", count)
    script = f"""usdt:{program}:work:begin {{
        printf("%llu %s %d %ld %s\\n", nsecs, comm, pid, arg0, str(arg1)); }}"""
    ratio = compare_whole_runs(b, {
        "sdtrace": attach(BEGIN, "--buffer-size", "256M", "--", *command, check=complete),
        "bpftrace": Tool(["env", "BPFTRACE_MAX_STRLEN=4096", "BPFTRACE_PERF_RB_PAGES=65536",
                          *b.bpftrace(script, *command)], check=complete),
        "floor": b.floor(b.site(program, "work:begin"), *command),
    })
    b.target("bpftrace / sdtrace", ratio, at_least=2)


def row_many_keys(b):
    """Count 300,000 hits under 100,000 keys, and print them"""
    program = b.copy(QUERIES)
    command = (program, 300_000, 8)
    script = f"usdt:{program}:work:begin {{ @[arg0] = count(); }}"
    ratio = compare_whole_runs(b, {
        "sdtrace": attach(BEGIN, "--count-by", "key", "-f", "json", "--", *command,
                          check=prints('"count":3}', 100_000)),
        "bpftrace": Tool(["env", "BPFTRACE_MAX_MAP_KEYS=131072", *b.bpftrace(script, *command)],
                         check=prints("]: 3", 100_000)),
        "floor": b.floor(b.site(program, "work:begin"), *command),
    })
    b.target("bpftrace / sdtrace", ratio, at_least=2)


def row_latency(b):
    """Make a histogram of 200,000 spans"""
    program = b.copy(QUERIES)
    command = (program, 200_000, 8)
    script = f"""usdt:{program}:work:begin {{ @start[tid] = nsecs; }}
        usdt:{program}:work:end {{ $start = @start[tid]; if ($start) {{
            @ns = hist(nsecs - $start, 5); delete(@start, tid); }} }}"""
    ratio = compare_whole_runs(b, {
        "sdtrace": attach("--latency", "work:begin", "work:end", "-f", "json", "--", *command,
                          check=prints('"count":200000,"sum"')),
        "bpftrace": Tool(b.bpftrace(script, *command), check=prints("@ns:")),
    })
    b.target("bpftrace / sdtrace", ratio, at_least=1)
