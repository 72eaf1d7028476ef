"""Filters and aggregates are exact, and every hit is accounted for."""

import json
import signal
import subprocess

from actors import PLUGIN
from harness import GUEST, LIBC, Program, cases, equal, host_only

FLOOD = Program("attach/flood.c", flags="-O2 -pthread")
MIXED = Program("attach/mixed.c")
STRINGS = Program("attach/strings.c")
VALUES = Program("attach/values.c")
LOADER = Program("scope/actor.c", flags="-O1 -pthread", needs=[LIBC])
MANY_PROBES = Program(name="many", text="#include <sys/sdt.h>\nint main(void) {\n" + "".join(
    f"for (volatile int i = 0; i <= {n % 3}; i++) STAP_PROBE(t, p{n});\n" for n in range(100))
    + "return 0; }\n")

N = "t:n(i, slot, name:str)"
MANY = 2000 if GUEST else 50000


def fates(summary):
    equal(summary["hits"], summary["printed"] + summary["filtered"] + summary["lost"], "hits")
    return summary["printed"], summary["filtered"], summary["lost"]


def counts(result):
    rows = {tuple(row["key"].values()): row["count"] for row in result.aggregates}
    equal(len(rows), len(result.aggregates), "distinct keys")
    return rows


def test_filter(t):
    result = t.attach(N, "--filter", 'name == "odd" && i >= 90 && arg1 != 3 && comm == "flood"',
                      "--", t.copy(FLOOD), 100)
    equal([args["i"] for args in result.args], [93, 97])
    equal(fates(result.summary), (2, 98, 0))


@host_only
def test_filter_does_not_take_an_unreadable_string_for_empty(t):
    result = t.attach("t:text(s:str)", "--filter", 's == ""', "--", t.copy(STRINGS))
    equal(result.args, [{"s": None}, {"s": ""}])
    assert not any("errors" in event for event in result.events)
    equal(fates(result.summary), (2, 7, 1))


@host_only
def test_filter_on_a_float(t):
    program = t.copy(MIXED)
    equal(t.attach("t:real", "--filter", "arg0 > 1", "--", program).args, [{"arg0": 1.5}])
    equal(t.attach("t:real", "--filter", "arg0 > 2", "--", program).args, [])


@host_only
@cases({"filter": ("--filter", "arg0 < 3", (1, 1, 2)), "sum": ("--sum", "arg0", (2, 0, 2)),
        "hist": ("--hist", "arg0", (2, 0, 2))})
def test_an_unreadable_operand_is_not_zero(t, case):
    option, expression, expected = case
    result = t.attach("t:pointed", option, expression, "--", t.copy(MIXED))
    equal(fates(result.summary), expected)
    assert "could not be read" in result.stderr


@host_only
def test_grep(t):
    program = t.copy(FLOOD)
    result = t.attach(N, "--grep", "^o.d$", "--filter", "i < 6", "--", program, 10)
    equal([args["i"] for args in result.args], [1, 3, 5])
    equal(fates(result.summary), (3, 7, 0))
    result = t.attach(N, "--grep", "odd", "--count-by", "slot", "--sum", "i", "--", program, 8)
    equal([(row["key"], row["count"], row["sum"]) for row in result.aggregates],
          [({"slot": 3}, 2, 10), ({"slot": 1}, 2, 6)])
    equal(fates(result.summary), (4, 4, 0))


def test_counts_are_exact_under_threads(t):
    result = t.attach(N, "--count-by", "slot,name,comm", "--sum", "i", "--", t.copy(FLOOD), MANY, 4)
    equal({(*row["key"].values(), row["count"], row["sum"]) for row in result.aggregates},
          {(slot, "odd" if slot % 2 else "even", "flood", MANY, 4 * sum(range(slot, MANY, 4)))
           for slot in range(4)})
    equal(fates(result.summary), (4 * MANY, 0, 0))


@host_only
def test_count_by_thread_and_probe(t):
    result = t.attach(N, "--count-by", "probe, pid, tid", "--", t.copy(FLOOD), 100, 3)
    rows = counts(result)
    equal(list(rows.values()), [100] * 3)
    equal({(probe, pid != tid) for probe, pid, tid in rows}, {("t:n", True)})


@host_only
@cases({"few": ("t:p1?", range(10, 20)), "many": ("t:*", range(100))})
def test_count_by_probe(t, case):
    result = t.attach(case[0], "--count-by", "probe", "--", t.copy(MANY_PROBES))
    equal(counts(result), {(f"t:p{n}",): n % 3 + 1 for n in case[1]})


def test_histogram_beside_a_sum(t):
    result = t.attach(N, "--hist", "i - 3", "--sum", "slot", "--", t.copy(FLOOD), 12)
    [row] = result.aggregates
    equal((row["count"], row["sum"]), (12, 18))
    equal([(bucket["min"], bucket["max"], bucket["count"]) for bucket in row["buckets"]],
          [(-2**63, -1, 3), (0, 0, 1), (1, 1, 1), (2, 3, 2), (4, 7, 4), (8, 15, 1)])


@host_only
def test_sites_keep_their_types(t):
    program = t.copy(MIXED)
    equal(counts(t.attach("t:key", "t:real", "--count-by", "arg0", "--", program)),
          {(-1,): 2, (2**64 - 1,): 1, (255,): 1, (1.5,): 1})
    [row] = t.attach("t:key", "--sum", "arg0", "--filter", "arg0 <= 255", "--", program).aggregates
    equal((row["count"], row["sum"]), (3, 253))
    equal(t.attach("t:key", "--sum", "arg0", "--filter", "arg0 > 255", "--", program)
          .aggregates[0]["sum"], 2**64 - 1)
    [row] = t.attach("t:key", "--hist", "arg0", "--", program).aggregates
    equal([tuple(bucket.values()) for bucket in row["buckets"]],
          [(-2**63, -1, 2), (128, 255, 1), (2**63, 2**64 - 1, 1)])


@host_only
def test_keys_that_cannot_be_read(t):
    result = t.attach("t:pointed", "t:bare", "--count-by", "arg0", "--", t.copy(MIXED))
    equal([(row["key"]["arg0"], row["count"], "errors" in row) for row in result.aggregates],
          [(None, 2, True), (0, 1, False), (5, 1, False), (None, 1, True)])


def test_string_keys_keep_their_marks(t):
    result = t.attach("t:text(s:str)", "--count-by", "s", "--max-string", 4, "--", t.copy(STRINGS))
    rows = {(row["key"]["s"], "errors" in row, "truncated" in row): row["count"]
            for row in result.aggregates}
    for key in [(None, False, False), (None, True, False), ("", False, False),
                ("edge", False, False)]:
        equal(rows[key], 1, str(key))
    equal(rows["xxxx", False, True], 3)


@host_only
def test_typed_keys(t):
    result = t.attach("t:typed(letter:char, flags:hex, code:sym)", "--count-by",
                      "letter,flags,code", "--", t.copy(VALUES))
    equal(counts(result), {("x", 0xfffffffe, "indexed"): 1})


@host_only
def test_files_loaded_later_join_the_same_rows(t):
    words = "plugin:hit", "--wait", "--", t.copy(LOADER), "load", t.copy(PLUGIN), 5, "load"
    result = t.attach("--count-by", "probe,arg0", *words, t.copy(PLUGIN), 6)
    equal(counts(result), {("plugin:hit", -1): 2, ("plugin:hit", 5): 1, ("plugin:hit", 6): 1})
    result = t.attach("--count-by", "stack", "--filter", "arg0 > 0", *words, t.copy(PLUGIN), 6)
    equal([(row["key"]["stack"][0]["function"], row["key"]["stack_end"])
           for row in result.aggregates], [("plugin_call", "complete")] * 2)


@host_only
def test_many_keys(t):
    result = t.attach(N, "--count-by", "i", "--", t.copy(FLOOD), MANY)
    equal(counts(result), {(i,): 1 for i in range(MANY)})


@cases({"kernel": (), "user space": ("--grep", ".")})
def test_a_full_table_is_loss(t, options):
    result = t.attach(N, "--count-by", "i", "--max-keys", 100, *options, "--", t.copy(FLOOD), 1000)
    equal(counts(result), {(i,): 1 for i in range(100)})
    equal(fates(result.summary), (100, 0, 900))
    assert "--max-keys" in result.stderr


@cases({"events": (), "grep": ("--grep", "odd"), "filter": ("--filter", "slot == 1"),
        "aggregate": ("--count-by", "slot")})
def test_stop_after_a_count(t, options):
    result = t.attach(N, "-n", 7, *options, "--", t.copy(FLOOD), 10**12, 2,
                      status=128 + signal.SIGTERM)
    equal(len(result.events) + sum(counts(result).values()), 7)
    equal(fates(result.summary)[0], 7)


@host_only
def test_intervals_show_running_totals(t):
    tracer = t.start_attach(N, "--count-by", "probe", "-i", "20ms", "--", t.copy(FLOOD), 10**12)
    tracer.wait_until(lambda: len(tracer.aggregates) >= 3)
    rows = tracer.stop(status=None).aggregates
    totals = [row["count"] for row in rows]
    equal(totals, sorted(totals))
    equal([row["final"] for row in rows], [False] * (len(rows) - 1) + [True])
    equal(fates(tracer.summary), (totals[-1], 0, 0))


@host_only
def test_each_thread_keeps_its_order(t):
    count = MANY // 5
    result = t.attach("t:n", "--", t.copy(FLOOD), count, 3)
    threads = {}
    for event in result.events:
        threads.setdefault(event["tid"], []).append(event["args"]["arg0"])
    equal(list(threads.values()), [list(range(count))] * 3)


def piped(t, *words):
    return t.start_sdtrace("attach", "-f", "json", N, *words, stdout=subprocess.PIPE)


def test_a_stalled_reader(t):
    tracer = piped(t, "--buffer-size", "64K", "--", t.copy(FLOOD), 3 * MANY).wait_for("done")
    _, *events, summary = map(json.loads, tracer.popen.stdout)
    tracer.wait()
    numbers = [event["args"]["i"] for event in events]
    equal(numbers, sorted(set(numbers)))
    equal(fates(summary), (len(events), 0, 3 * MANY - len(events)))
    assert summary["lost"] and "--buffer-size" in tracer.stderr


@host_only
def test_a_closed_pipe_ends_the_run(t):
    flood = t.copy(FLOOD)
    target = t.start(flood, 10**12)
    tracer = piped(t, "-p", target.pid)
    assert b"attached" in tracer.popen.stdout.readline()
    tracer.popen.stdout.close()
    tracer.wait()
    assert target.status is None


@host_only
def test_a_full_disk_is_an_error(t):
    result = t.sdtrace("attach", N, "-o", "/dev/full", "--", t.copy(FLOOD), 100, status=1)
    assert "space" in result.stderr and "0 printed" in result.stderr


@host_only
@cases([signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_with_an_exact_summary(t, number):
    target = t.start(t.copy(FLOOD), 10**12)
    tracer = t.start_attach(N, "--filter", "i % 64 == 0", "-p", target.pid).wait_events(1)
    printed, filtered, lost = fates(tracer.stop(number).summary)
    equal((printed, lost), (len(tracer.events), 0))
    assert abs(filtered - 63 * printed) < 64 and target.status is None
