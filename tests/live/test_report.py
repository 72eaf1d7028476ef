"""record and report."""

import json
import os
import resource
import signal
import subprocess

from harness import NOBODY, SDTRACE, equal, host_only, unprivileged
from ledger import BEGIN, END, ENTRY, LEDGER, MARKUP, VERSION_1, callers, entries, functions


def record(t, *args, name="made.sdt", **options):
    t.sdtrace("record", "-o", name, *args, **options)
    return t.dir / name


def report(t, path, *args, **options):
    return t.sdtrace("report", "-f", "json", path, *args, **options)


def totals(result):
    summary = result.summary
    equal(summary["hits"], summary["printed"] + summary["filtered"] + summary["lost"], "hits")
    return summary["printed"], summary["filtered"], summary["lost"]


def test_needs_no_root_and_no_binary(t):
    ledger = t.copy(LEDGER)
    path = record(t, "--stack", "--filter", "amount < 100", ENTRY, "--", ledger, 30)
    equal(path.stat().st_mode & 0o777, 0o600)
    ledger.unlink()
    os.chown(path, NOBODY, NOBODY)
    result = report(t, path, user=NOBODY)
    equal(result.args, entries(18))
    equal([functions(event) for event in result.events], callers(18))
    equal(totals(result), (18, 12, 0))


def timeless(result):
    """The records, without what differs from run to run."""
    varying = {"time_ns", "pid", "tid", "duration_ns"}
    if any("p50" in row for row in result.aggregates):
        varying |= {"sum", "p50", "p90", "p99", "max", "buckets"}
    return sorted(json.dumps({name: value for name, value in each.items() if name not in varying})
                  for each in result.records)


def compare_with_attach(t, probes, *queries):
    ledger = t.copy(LEDGER)
    path = record(t, *probes, "--", ledger, 40, name=t.folder() / "made.sdt")
    for query in queries:
        live = t.attach(*query, *probes, "--", ledger, 40)
        assert live.summary["printed"] > 0
        equal(timeless(report(t, path, *query)), timeless(live), " ".join(query))


def test_agrees_with_attach(t):
    compare_with_attach(t, [ENTRY], ["--filter", 'name == "rent" || (amount < 0 && rate > -2.0)'],
                        ["--count-by", "name", "--sum", "amount * 2", "--hist", "amount"])


@host_only
def test_agrees_on_spans_and_odd_values(t):
    compare_with_attach(t, [BEGIN, END], ["--latency", "--pair-by", "id"],
                        ["--latency", "--count-by", "name", "--filter", "id % 2 == 0"])
    compare_with_attach(t, [ENTRY], ["--filter", "name != 0"], ["--hist", "(uint64)amount"],
                        ["--grep", "^caf.*;", "--count-by", "name,comm"])
    compare_with_attach(t, ["ledger:entry(amount:hex, name:str)"], ["--filter", "amount > 1000"])
    compare_with_attach(t, ["ledger:entry(amount:char)"], ["--sum", "amount"])
    compare_with_attach(t, ["ledger:entry(wild:str, name:str)"], ["--filter", "wild != 0"],
                        ["--filter", 'name == 0 || wild == "x"'], ["--count-by", "wild"])


@host_only
def test_latency_of_a_function_under_threads(t):
    ledger = t.copy(LEDGER)
    path = record(t, f"uprobe:{ledger}:post(amount:s64)", f"uretprobe:{ledger}:post",
                  "--", ledger, 300, 3)
    result = report(t, path, "--latency", "--slower-than", "1ns")
    equal(sorted(event["args"]["amount"] for event in result.events),
          sorted(entry["amount"] for entry in entries(300) * 3))
    assert all(event["retval"] == event["args"]["amount"] for event in result.events)
    equal(totals(result), (1800, 0, 0))


@host_only
def test_raw_stacks(t):
    path = record(t, "--stack=raw", ENTRY, "--", t.copy(LEDGER), 6)
    equal([functions(event) for event in report(t, path).events], callers(6))


@host_only
def test_is_not_overwritten_unasked(t):
    ledger = t.copy(LEDGER)
    path = record(t, ENTRY, "--", ledger, 2)
    assert "--force" in t.sdtrace("record", "-o", path, ENTRY, "--", ledger, 3, status=1).stderr
    t.sdtrace("record", "--force", "-o", path, "ledger:typo", "--", ledger, 3, status=1)
    t.sdtrace("report", path, "-o", path, status=1)
    equal(report(t, path).args, entries(2))
    record(t, "--force", ENTRY, "--", ledger, 3)
    equal(report(t, path).args, entries(3))


@host_only
def test_output_files_and_other_users(t):
    precious, link = t.write("precious", "kept"), t.dir / "link"
    link.symlink_to(precious)
    os.lchown(link, NOBODY, NOBODY)
    assert "another user" in t.sdtrace("report", VERSION_1, "-o", link, status=1).stderr
    equal(precious.read_text(), "kept")
    t.sdtrace("report", VERSION_1, "-o", "new", env={"SUDO_UID": NOBODY, "SUDO_GID": NOBODY})
    status = (t.dir / "new").stat()
    equal((status.st_uid, status.st_mode & 0o777), (NOBODY, 0o600))


def assert_cut(result):
    assert result.events and result.summary["cut"] and "cut short" in result.stderr
    equal(result.args, entries(len(result.events)))


@host_only
def test_killed(t):
    path = t.dir / "made.sdt"
    recorder = t.start_sdtrace("record", "-o", path, ENTRY, "--", t.copy(LEDGER), 0)
    recorder.wait_until(lambda: path.exists() and path.stat().st_size > 4096)
    recorder.stop(signal.SIGKILL, status=-signal.SIGKILL)
    assert_cut(report(t, path))


@host_only
def test_full_disk(t):
    full = t.sdtrace("record", "-o", "made.sdt", ENTRY, "--", t.copy(LEDGER), 0, status=1,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)))
    result = report(t, "made.sdt")
    assert_cut(result)
    assert "free some space" in full.stderr and f" {len(result.events)} recorded" in full.stderr


@host_only
def test_loss_carries_over(t):
    ledger = t.copy(LEDGER)
    recorder = t.start_sdtrace("record", "-o", "-", "--buffer-size", "64K", f"{ledger}:{ENTRY}",
                               "--", "sh", "-c", f"{ledger} 50000; echo over >&2",
                               stdout=subprocess.PIPE)
    recorder.wait_for("over")
    result = report(t, "-", "--count-by", "probe", input=recorder.popen.stdout.read())
    recorder.wait()
    counted, _, lost = totals(result)
    assert counted + lost == 50000 and lost > 0 and "while recording" in result.stderr


@unprivileged
def test_version_1(t):
    result = report(t, VERSION_1, "ledger:entry")
    equal(result.args, entries(12))
    equal([functions(event) for event in result.events], callers(12))
    equal(totals(result), (12, 31, 0))


@unprivileged
def test_raw_version_1(t):
    """Its program is long gone, so each stack ends at its first frame."""
    events = report(t, VERSION_1.with_name("version-1-raw.sdt"), "--sysroot", t.folder()).events
    equal([(event["args"]["arg0"], [frame["file"] for frame in event["stack"]], event["stack_end"])
           for event in events],
          [(count, ["/tmp/hot"], "cannot read the file of the last frame") for count in range(2)])


@host_only
@unprivileged
def test_spans_and_intervals(t):
    events = report(t, VERSION_1).events
    starts = {e["args"]["id"]: e["time_ns"] for e in events if e["probe"] == "ledger:begin"}
    times = {e["args"]["id"]: e["time_ns"] - starts[e["args"]["id"]]
             for e in events if e["probe"] == "ledger:end"}
    latency = [VERSION_1, "--latency", "ledger:begin", "ledger:end"]
    for pairing in [], ["--pair-by", "id"]:
        result = report(t, *latency, *pairing, "--slower-than", "1ns")
        equal({e["args"]["id"]: e["duration_ns"] for e in result.events}, times)
        equal(result.summary["unmatched_starts"], 1)
    equal(report(t, *latency, "--slower-than", "40ms").args, [{"id": 5, "name": 'café "x";\n'}])
    [row] = report(t, *latency).aggregates
    equal((row["count"], row["sum"], row["max"]), (15, sum(times.values()), max(times.values())))
    equal(totals(report(t, *latency, "--max-keys", "1")), (22, 13, 8))

    rows = report(t, VERSION_1, "--count-by", "comm", "-i", "10ms").aggregates
    assert len(rows) > 1 and [row["final"] for row in rows] == [False] * (len(rows) - 1) + [True]
    equal([row["count"] for row in rows],
          [sum(e["time_ns"] < row["time_ns"] for e in events) for row in rows])


@host_only
@unprivileged
def test_limit_and_grep(t):
    result = report(t, VERSION_1, "ledger:entry", "--grep", "script", "-n", 2)
    equal(result.args, [entry for entry in entries(12) if entry["name"] == MARKUP][:2])


@host_only
@unprivileged
def test_refusals(t):
    for status, words, message in [
        (2, ["--count-by", "colour"], "no argument 'colour'"),
        (2, ["--filter", "colour == 1"], "colour"),
        (2, ["--latency"], "ledger:begin"),
        (1, ["ledger:typo"], "ledger:entry"),
        (1, ["--lines"], "no source lines"),
        (1, ["ledger:end", "--filter", 'str(id) == "a"'], "only the number"),
        (None, ["--filter", "cpu == 0"], "record"),
    ]:
        result = t.sdtrace("report", VERSION_1, *words, status=status)
        assert result.status and message in result.stderr and not result.stdout
    assert "not a recording" in t.sdtrace("report", SDTRACE, status=1).stderr

    damaged = bytearray(VERSION_1.read_bytes())
    damaged[-60] ^= 1
    result = report(t, t.write("damaged", damaged), "ledger:entry", status=1)
    assert "damaged at byte" in result.stderr and result.summary["cut"]
    equal(result.args, entries(12)[:len(result.args)])
