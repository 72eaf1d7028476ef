"""The ways in which a probe gets planted: each backend, in a file that outsiders run or do not."""

import itertools

from actors import ACTOR, UNTOUCHED, start, state_of
from harness import equal, wait_until

WAYS = ["bpf-private", "bpf-shared", "tracefs-private", "tracefs-shared"]


class Way:
    def __init__(self, t, name, program=ACTOR):
        backend, route = name.split("-")
        self.actor = t.copy(program)
        self.backend = ["--backend", backend]
        self.outsider = route == "shared" and start(t, self.actor, "state", "after")

    def check_outsider(self):
        if self.outsider:
            equal(state_of(self.outsider, "after"), UNTOUCHED, "the outsider")


def wait_until_untouched(target, label):
    """A call that was under way is finished by a process that outlives sdtrace."""
    looks = itertools.count()
    wait_until(lambda: state_of(target, f"{label}.{next(looks)}") == UNTOUCHED,
               f"the probes to go ({label})")
