"""Scripts: starting, compiling, and the cost of what they do for each hit."""

from harness import SDTRACE
from measure import Tool
from rows_basics import HITS, HOT, QUERY, prints


def long_script(hot, lines):
    """Clauses of ten lines, with what real scripts have in them."""
    return "".join(f"""usdt:{hot}:hot:tick /arg1 != {n + 1}/ {{
        $size = arg0 * {n} + arg1;
        @count{n % 8}[comm, arg1] = count();
        @sizes{n % 8} = hist($size);
        if ($size > {n * 100}) {{
            @large[pid, {n}] += $size;
        }} else {{
            printf("clause {n}: %d %s\\n", $size, str(arg2, 64));
        }}
    }}\n""" for n in range(lines // 10))


def sdtrace(script, *command):
    return [SDTRACE, "run", "-B", "full", "-e", script, "--", *command]


def row_script_start(b):
    """Start a 200-line script, take one hit, exit"""
    hot = b.copy(HOT)
    script, check = long_script(hot, 200), prints(QUERY, 20)
    ms = b.show(b.compare({"sdtrace": Tool(sdtrace(script, hot, 1), check=check),
                           "bpftrace": Tool(b.bpftrace(script, hot, 1), check=check)}), "ms")
    b.target("bpftrace / sdtrace", ms["bpftrace"] / ms["sdtrace"], at_least=20)


def row_script_growth(b):
    """Compile and load scripts of 200 to 2,000 lines"""
    hot = b.copy(HOT)
    scripts = {lines: b.write(f"{lines}.bt", long_script(hot, lines))
               for lines in (200, 1100, 2000)}
    ms = b.show(b.compare({f"{lines} lines": [SDTRACE, "run", "--dry-run", script]
                           for lines, script in scripts.items()}), "ms")
    b.target("the last 900 lines / the 900 before",
             (ms["2000 lines"] - ms["1100 lines"]) / (ms["1100 lines"] - ms["200 lines"]),
             at_most=1.5)


def compare_hits(b, action, check):
    """Only our output is checked: bpftrace may lose lines, which makes its figure no worse."""
    hot = b.copy(HOT)
    script = f"usdt:{hot}:hot:tick {{ {action}; }}"
    b.costs_little(b.compare({
        "sdtrace": Tool(sdtrace(script, hot, HITS), check=check),
        "bpftrace": ["env", "BPFTRACE_PERF_RB_PAGES=16384", *b.bpftrace(script, hot, HITS)],
        "floor": b.floor(b.site(hot, "hot:tick"), hot, HITS),
    }, rounds=3))


def row_script_keyed_count(b):
    """Count 1,000,000 hits by 1,024 integers"""
    compare_hits(b, "@[arg1] = count()", prints("@[", 1024))


def row_script_string_count(b):
    """Count 1,000,000 hits by a string"""
    compare_hits(b, "@[str(arg2)] = count()", prints(f"@[{QUERY}]: {HITS}"))


def row_script_histogram(b):
    """Make a histogram of 1,000,000 hits"""
    compare_hits(b, "@ = hist(arg0)", prints(f" {HITS - 2**19} |"))


def row_script_printf(b):
    """printf() 1,000,000 lines to a file, losing none"""
    compare_hits(b, r'printf("%-6d %ld %s\n", pid, arg0, str(arg2))', prints(QUERY, HITS))
