"""The tracefs backend gives the values that the BPF backend gives, or marks them."""

from harness import ARCH, Program, cases, equal, full_only, host_only, only_on
from test_attach_values import (GENERATED, I386, KNOWN_VALUES, LAYOUTS, MIXED, MORE_GENERATED,
                                SPELLED, STRINGS, TYPED, VALUES, listed, marked)
from probe_generator import as_float32

LIMITS = Program("tracefs/limits.c", flags="-O2 -g")
TRACEFS = ("--backend", "tracefs")
SOME_GENERATED = {name: GENERATED[name] for name in ("0", "5", "any-operand")}
OTHER_GENERATED = {name: case for name, case in {**GENERATED, **MORE_GENERATED}.items()
                   if name not in SOME_GENERATED}


def compare(t, *words):
    """Runs both backends, and returns the tracefs one's result.

    They may differ only where that one says that it cannot express an operand.
    """
    bpf, tracefs = (t.attach("--backend", name, *words) for name in ("bpf", "tracefs"))
    equal(len(tracefs.records), len(bpf.records), "the number of records")
    assert tracefs.events
    for ours, theirs in zip(tracefs.records, bpf.records):
        for name, reason in ours.get("errors", {}).items():
            if "cannot express" in reason:
                theirs["args"][name] = None
                theirs.setdefault("errors", {})[name] = reason
        for record in ours, theirs:
            record["is_main_thread"] = record.pop("pid", 0) == record.pop("tid", 0)
            record.pop("time_ns", None)
        equal(ours, theirs)
    return tracefs


def inexpressible(operand):
    """Sums of two registers and thread-local values; and what no backend can read."""
    inside = operand.partition("[")[2] or operand.partition("(")[2]
    second = inside.partition(",")[2].strip()
    return second[:1] in ("%", "x", "w") or any(
        mark in operand for mark in ("%fs:", "tprel", ":lo12:", ".L", "xmm", "@v"))


def check_known_values(t, program):
    result = compare(t, *TYPED, "--", t.copy(program))
    equal([probe for probe, _ in listed(result)], [probe for probe, _ in KNOWN_VALUES])
    equal([hit for hit in listed(result) if hit[0] != "t:indexed"],
          [hit for hit in KNOWN_VALUES if hit[0] != "t:indexed"])


def test_values(t):
    check_known_values(t, VALUES)


@host_only
@cases(LAYOUTS)
def test_file_layouts(t, program):
    check_known_values(t, program)


def check_generated(t, program, expected):
    path = t.copy(program)
    operands = {site["name"]: [argument["operand"] for argument in site["args"]]
                for site in t.sdtrace("list", "-f", "json", path).records}
    events = compare(t, "t:*", "--", path).events
    equal(len(events), len(expected))
    for event, arguments in zip(events, expected):
        for (name, value), (kind, right), operand in zip(event["args"].items(), arguments,
                                                         operands[event["probe"][2:]]):
            if name in event.get("errors", ()):
                assert inexpressible(operand), (operand, event)
            else:
                equal(as_float32(value) if kind == "float" else value, right, f"{kind} {operand}")


@cases(SOME_GENERATED)
def test_generated(t, case):
    check_generated(t, *case)


@full_only
@cases(OTHER_GENERATED)
def test_more_generated(t, case):
    check_generated(t, *case)


def test_spelled_operand_forms(t):
    events = t.attach(*TRACEFS, "t:*", "--", t.copy(SPELLED)).events
    equal(len(events), 10)
    for event in events:
        value, right = event["args"].values()
        if "errors" in event:
            assert event["probe"][2:] in {"indexed", "thread", "thread_indexed", "shifted",
                                          "signed_index", "unsigned_index"}
            assert value is None and "--backend bpf" in event["errors"]["arg0"]
        else:
            equal(value, right, event["probe"])


def test_a_failed_read_is_not_zero(t):
    result = compare(t, "t:*", "--", t.copy(MIXED))
    equal([(event["args"]["arg0"], "errors" in event) for event in result.events
           if event["probe"] == "t:pointed"], [(0, False), (5, False), (None, True), (None, True)])


def test_strings(t):
    result = t.attach(*TRACEFS, "t:text(s:str)", "t:sized(s:str[n], n)", "--", t.copy(STRINGS))
    strings = [marked(event) for event in result.events]
    for text, is_error, is_cut in strings[3:6]:
        assert set(text) == {"x"} and is_cut and not is_error
    equal(strings[:3] + strings[6:], [
        ('a\033[31mred\nline2\t"q"\\', False, False),
        ("bad\ufffd\ufffd\ufffd", False, False),
        ("café", False, False),
        (None, False, False),
        ("", False, False),
        (None, True, False),
        ("edge", False, False),

        ("abc", False, False),
        ("a\0b", False, False),
        ("", False, False),
        # aarch64 gives up on a word that ends in a bad page after its first byte.
        ("last", False, False) if ARCH == "x86_64" else ("l", False, True),
        ("last" if ARCH == "x86_64" else "l", False, True),
        (None, False, False),
    ])


@host_only
def test_max_string(t):
    compare(t, "--max-string", 4, "t:text(s:str)", "t:sized(s:str[2], n)", "--", t.copy(STRINGS))


def test_limits_are_marked(t):
    result = t.attach(*TRACEFS, "t:pair(a:str, b:str)", "t:bytes(s:buf[n], n)", "t:held(s:str)",
                      "--", t.copy(LIMITS))
    whole, bad_first, long_second, long_first, *rest = result.events
    equal(whole["args"], {"a": "x" * 3000, "b": "after"})
    equal((bad_first["args"], list(bad_first["errors"])), ({"a": None, "b": "after"}, ["a"]))
    equal((long_second["args"]["a"], long_second["truncated"]), ("before", ["b"]))
    equal((long_first["truncated"], long_first["args"]["b"]), (["a"], None))
    assert "long string" in long_first["errors"]["b"]
    equal([marked(event) for event in rest], [
        ("00000000", False, False),
        ("61000062", False, False),
        ("78" * 1000, False, False),
        (None, True, False),
        (None, True, False),
        ("00", False, True),
        ("7800" + "78" * 254, False, True),

        ("held", False, False),
        ("", False, False),
        (None, False, False),
        (None, True, False),
    ])


def test_functions_in_a_path_with_spaces(t):
    program = t.copy(LIMITS, into="a folder: with spaces")
    link = t.dir / "a link"
    link.symlink_to(program)
    result = compare(t, f"uprobe:{link}:measure(text:str, extra:s32)", f"uretprobe:{link}:measure",
                     "--", program)
    entry, leaving = result.events
    equal((entry["args"], leaving["retval"]), ({"text": "four", "extra": -7}, -3))


@only_on("x86_64")
def test_32_bit_program(t):
    [event] = t.attach(*TRACEFS, "t:p(a, b, s:str)", "--", t.copy(I386)).events
    # The kernel follows 8 bytes of a pointer in memory, and so it depends on the next word.
    equal(event["args"], {"a": 7, "b": -9, "s": None if "errors" in event else "hi32"})


@host_only
def test_recording_reports_as_a_live_run(t):
    program, probes = t.copy(LIMITS), ("t:held(s:str)", "t:bytes(s:buf[1], n:hex)")
    t.sdtrace("record", *TRACEFS, "-o", "events.sdt", *probes, "--", program)
    report = t.sdtrace("report", "-f", "json", "events.sdt")
    equal(listed(report), listed(t.attach("--backend", "bpf", *probes, "--", program)))
    equal(t.sdtrace("report", "-f", "json", "--filter", 's == "held"', "events.sdt", "t:held").args,
          [{"s": "held"}])
