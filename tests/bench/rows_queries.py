"""Filters, long strings, many keys and latency."""

from harness import SDTRACE, Program
from measure import Tool
from rows_basics import HITS, HOT, QUERY, TYPED_TICK, print_ticks, prints

QUERIES = Program("bench/queries.c")
BEGIN = "work:begin(key, text:str)"


def attach(*words, check):
    return Tool([SDTRACE, "attach", *words], check=check)


def compare_whole_runs(b, tools):
    medians = b.compare(tools, rounds=3)
    ms = b.show(medians, "ms")
    b.show(medians, "ns_per_hit")
    return ms["bpftrace"] / ms["sdtrace"]


def row_filter(b):
    """Turn down 1,000,000 hits by a number, and by a string"""
    hot = b.copy(HOT)
    for ours, theirs in ("i == 7", "arg0 == 7"), ('query == "x" || i == 7',
                                                  'str(arg2) == "x" || arg0 == 7'):
        script = print_ticks(hot).replace("{", f"/{theirs}/ {{", 1)
        b.costs_little(b.compare({
            "sdtrace": attach(TYPED_TICK, "--filter", ours, "--", hot, HITS, check=prints(QUERY)),
            "bpftrace": Tool(b.bpftrace(script, hot, HITS), check=prints(QUERY)),
            "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
        }, rounds=3))


def row_grep(b):
    """Search the strings of 1,000,000 events for a pattern that none has"""
    hot, pattern = b.copy(HOT), r"accounts.*aid = \d{2}"

    def searched_all(run):
        assert f"0 printed, {HITS} filtered, 0 lost" in run.stderr

    ratio = compare_whole_runs(b, {
        "sdtrace": attach(TYPED_TICK, "--grep", pattern, "--", hot, HITS, check=searched_all),
        "bpftrace": ["sh", "-c", '"$@" | grep -P "$0" || :', pattern,
                     *b.bpftrace(print_ticks(hot), hot, HITS)],
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    })
    b.target("bpftrace and grep / sdtrace", ratio, at_least=2)


def row_sum_and_histogram(b):
    """Add up 1,000,000 hits, and make a histogram of them, by 1,024 integers"""
    hot = b.copy(HOT)
    script = f"usdt:{hot}:hot:tick {{ @sum[arg1] = sum(arg0); @hist[arg1] = hist(arg0); }}"
    b.costs_little(b.compare({
        "sdtrace": attach(TYPED_TICK, "--count-by", "slot", "--sum", "i", "--hist", "i", "-f",
                          "json", "--", hot, HITS, check=prints('"buckets"', 1024)),
        "bpftrace": Tool(["env", "BPFTRACE_MAX_MAP_KEYS=16384", *b.bpftrace(script, hot, HITS)],
                         check=prints("@hist[", 1024)),
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    }, rounds=3))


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

    def note_arrivals(run):
        run.figures["lost"] = count - run.count("xEND")

    default = b.compare({"the default buffer": attach(BEGIN, "--", *command, check=note_arrivals)},
                        rounds=3)
    b.target("lost with the default buffer", *b.show(default, "lost").values(), at_most=0)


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


def row_key_growth(b):
    """Count and print 10,000 and 100,000 keys"""
    program = b.copy(QUERIES)
    b.grows("attach", *(attach(BEGIN, "--count-by", "key,text", "--", program, count, 8,
                               check=prints("xEND", count)) for count in (10_000, 100_000)))
    script = f"usdt:{program}:work:begin {{ @[arg0, str(arg1, 16)] = count(); }}"
    b.grows("run", *(Tool(["env", "BPFTRACE_MAX_MAP_KEYS=131072", SDTRACE, "run", "-e", script,
                           "--", program, count, 8], check=prints("xEND", count))
                     for count in (10_000, 100_000)))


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
