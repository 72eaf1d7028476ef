"""Reads the script tests in scripts/*.cases. A file is a run of cases:

    === NAME                 starts a case; the script follows
    --- arguments WORDS      optional: options and parameters; NAME=VALUE first sets a variable
    --- output               the exact standard output follows, up to trailing blank lines
    --- errors               each line that follows is somewhere on standard error
    --- refused LINE:COLUMN  the same, for a script that is refused at that place
    --- status N             optional: 0, or 1 if refused
    --- as bpftrace          optional: bpftrace gives the same output
    --- not in guests        optional: nothing in it depends on the kernel or the architecture

Without `errors` or `refused`, standard error is empty. A script that names ./subject is run on
programs/subject.c.
"""

import re
import shlex
from pathlib import Path

from harness import Program

SUBJECT = Program("subject.c", flags="-O2 -g -pthread")


class Case:
    def __init__(self, text):
        self.script, *rest = re.split(r"^--- (as bpftrace|not in guests|\w+) ?(.*)\n",
                                      text, flags=re.MULTILINE)
        heads, bodies = dict(zip(rest[::3], rest[1::3])), dict(zip(rest[::3], rest[2::3]))
        unknown = set(heads) - {"arguments", "output", "errors", "refused", "status",
                                "as bpftrace", "not in guests"}
        assert not unknown, f"unknown sections: {unknown}"
        self.arguments, self.env = shlex.split(heads.get("arguments", "")), {}
        while self.arguments and re.match(r"[A-Z_]+=", self.arguments[0]):
            self.env.update([self.arguments.pop(0).split("=", 1)])
        self.output = bodies.get("output", "").rstrip("\n")
        self.errors = bodies.get("errors", bodies.get("refused", "")).strip().splitlines()
        self.is_refused = "refused" in heads
        if self.is_refused:
            self.errors.append(f"test.bt:{heads['refused']}")
        self.status = int(heads.get("status", self.is_refused))
        self.is_as_bpftrace = "as bpftrace" in heads
        self.needs_guests = not self.is_refused and "not in guests" not in heads
        self.target = ["-c", "./subject"] if "./subject" in self.script else []


def read_cases():
    found = {}
    for path in sorted((Path(__file__).parent / "scripts").glob("*.cases")):
        parts = re.split(r"^=== (\w+)\n", path.read_text(), flags=re.MULTILINE)
        for name, text in zip(parts[1::2], parts[2::2]):
            assert f"{path.stem}.{name}" not in found, f"{path} has {name} twice"
            found[f"{path.stem}.{name}"] = Case(text)
    return found


CASES = read_cases()
