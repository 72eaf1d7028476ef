"""Random scripts give what the C compiler gives, and what bpftrace gives."""

import json

import random_scripts
from harness import SDTRACE, Program, cases, equal, full_only, host_only
from harness.machine import peer_command
from random_mixtures import mixture
from script_cases import SUBJECT


def pair(generator):
    model = Program(text=generator.c_text(), name="model", flags="-O1 -fwrapv -w")
    return generator.script_text("./model"), model


def pairs(seeds):
    return {f"{make.__name__}-{seed}": pair(make(seed)) for seed in seeds
            for make in (random_scripts.expressions, random_scripts.map_program)}


def results_of(path):
    records = [json.loads(line) for line in path.read_text().splitlines() if line]
    lines = [record["data"].rstrip() for record in records if record["type"] == "printf"]
    return lines, {name: entries for record in records if record["type"] in ("map", "stats")
                   for name, entries in record["data"].items()}


def compare(t, case, *tracer):
    script, model = case
    t.copy(model, into=".")
    t.write("random.bt", script)
    result = t.run(*tracer, "-q", "-f", "json", "-o", "out", "-c", "./model", "random.bt",
                   env={"BPFTRACE_PERF_RB_PAGES": 1024})
    lines, maps = results_of(t.dir / "out")
    expected_lines, expected_maps = random_scripts.results_of(result.stdout)
    assert expected_lines
    equal(lines, expected_lines, "the lines")
    equal(maps, expected_maps, "the maps")


@cases(pairs([0]))
def test_agrees_with_c(t, case):
    compare(t, case, SDTRACE, "run")


@full_only
@cases(pairs(range(1, 20)))
def test_more_agree_with_c(t, case):
    compare(t, case, SDTRACE, "run")


def run_mixture(t, seed):
    t.copy(SUBJECT, into=".")
    t.sdtrace("run", "-f", "json", "--no-warnings", t.write("mixture.bt", mixture(seed)), "--",
              "./subject")
    assert t.processes[-1].of_type("map")


@host_only
@cases(range(6))
def test_mixture_runs(t, seed):
    run_mixture(t, seed)


@full_only
@cases(range(6, 40))
def test_mixture_of_many_runs(t, seed):
    run_mixture(t, seed)


@host_only
@cases({str(seed): pair(random_scripts.portable_expressions(seed)) for seed in range(2)})
def test_agrees_with_bpftrace(t, case):
    compare(t, case, *peer_command("bpftrace"))
    compare(t, case, SDTRACE, "run")
