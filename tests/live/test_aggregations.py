"""Aggregations that are kept in parts: see lanes.h and short_keys.h in src/codegen."""

import re
from collections import Counter

from harness import GUEST, Program, cases, equal, full_in_guests

THREADS, HITS = 4, 1000 if GUEST else 40_000
# Half of the hits go to three keys; the others have more keys than a lane has cells for them.
SPREAD = Program(name="spread", flags="-O2 -pthread", text="""
#include <pthread.h>
#include <stdlib.h>
#include <sys/sdt.h>
static void *fire(void *hits) {
    for (long i = 0; i < (long)hits; i++)
        STAP_PROBE2(t, hit, i % 2 ? i % 3 : i % 5000, i - 300);
    return 0;
}
int main(int argc, char **argv) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], 0, fire, (void *)atol(argv[1]));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
}
""")
SAMPLES = [(i % 3 if i % 2 else i % 5000, i - 300) for i in range(HITS)] * THREADS


def run(t, script):
    """What was printed, as (map, key, value)."""
    text = t.sdtrace("run", "-q", "-e", script, "--", t.copy(SPREAD), HITS).stdout
    return [(name, int(key) if key else None, int(value)) for name, key, value
            in re.findall(r"^@(\w+)(?:\[(\d+)\])?: (-?\d+)$", text, re.MULTILINE)]


def test_every_kind_is_exact(t):
    printed = run(t, """usdt::t:hit { @n[arg0] = count(); @sum[arg0] = sum(arg1);
        @min[arg0] = min(arg1); @max[arg0] = max(arg1); @all = count(); @least = min(arg1); }""")
    by_key = {}
    for key, sample in SAMPLES:
        by_key.setdefault(key, []).append(sample)
    kinds = {"n": len, "sum": sum, "min": min, "max": max}
    equal(Counter(printed),
          Counter([("all", None, len(SAMPLES)), ("least", None, -300)] +
                  [(name, key, kind(samples)) for name, kind in kinds.items()
                   for key, samples in by_key.items()]))


def test_clearing_loses_and_repeats_nothing(t):
    totals = Counter()
    for name, key, value in run(t, """usdt::t:hit { @n[arg0 % 4] = count(); @all = count(); }
            interval:ms:2 { print(@n); zero(@n); print(@all); clear(@all); }"""):
        totals[name, key] += value
    equal(totals, Counter([("n", key % 4) for key, _ in SAMPLES] + [("all", None)] * len(SAMPLES)))


@full_in_guests
def test_resets_at_the_end(t):
    equal(run(t, """usdt::t:hit { @a = count(); @b = count(); @c[1] = count(); @d[1] = count(); }
                    END { zero(@a); clear(@b); zero(@c); clear(@d); }"""),
          [("a", None, 0), ("c", 1, 0)])


@full_in_guests
def test_a_script_reads_whole_values(t):
    equal(run(t, """usdt::t:hit { @a = count(); @b[1] = count(); }
                    END { @both = (int64)@a + (int64)@b[1]; clear(@a); clear(@b); }"""),
          [("both", None, 2 * len(SAMPLES))])


@full_in_guests
@cases({"too large": (f"(int64)arg0 + {2**61}", None),
        "unsigned": (f"(uint64){2**61}", None),
        "there and back": (f"(int64)(arg1 + 300 < {HITS // 2} ? {2**61 + 1} : -{2**61})",
                           len(SAMPLES) // 2)})
def test_a_sum_never_wraps(t, case):
    expression, total = case
    [row] = t.attach("t:hit", "--sum", expression, "--", t.copy(SPREAD), HITS).aggregates
    equal((row["count"], row["sum"]), (len(SAMPLES), total))


LENGTHS = [1, 383, 384, 385, 386, 1000]
TEXTS = Program(name="texts", flags="-O0", text="""
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>
int main(int argc, char **argv) {
    for (int round = 0; round < 6; round++)
        for (int i = 1; i < argc; i++) {
            char *text = memset(calloc(1, 1001), 'a', atoi(argv[i]));
            text[atoi(argv[i]) - 1] = 'x' + round % 2;
            STAP_PROBE1(t, text, text);
            usleep(1000);
        }
}
""")


@cases({"kept": "", "cleared": "interval:ms:5 { print(@); clear(@); }",
        "zeroed": "interval:ms:5 { print(@); zero(@); }"})
def test_keys_on_either_side_of_what_an_entry_keeps(t, resetting):
    script = 'usdt::t:text { @[str(arg0, 1002), 7, str(arg0, 1002)] = count(); }' + resetting
    text = t.sdtrace("run", "-q", "-e", script, "--", t.copy(TEXTS), *LENGTHS).stdout
    totals = Counter()
    for key, count in re.findall(r"^@\[(.*)\]: (\d+)$", text, re.MULTILINE):
        totals[key] += int(count)
    keys = ["a" * (length - 1) + last for length in LENGTHS for last in "xy"]
    equal(dict(totals), {f"{key}, 7, {key}": 3 for key in keys})
