"""A process that a test started, and what it wrote."""

import json
import os
import subprocess
import time
from signal import SIGINT

NOBODY = 65534
PATIENCE_SECONDS = 60


def wait_until(condition, what="a condition", seconds=PATIENCE_SECONDS):
    """Poll until condition() is true, and return its value."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def stat_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split() or None
    except (FileNotFoundError, ProcessLookupError):
        return None


def alive(pid):
    """A zombie is not."""
    fields = stat_fields(pid)
    return bool(fields) and fields[0] not in b"ZX"


def reject_constant(name):
    raise ValueError(f"{name} is not JSON")


class Output:
    """Views of what a command wrote. A subclass has stdout_bytes and data_bytes."""

    @property
    def stdout(self):
        return self.stdout_bytes.decode(errors="surrogateescape")

    @property
    def records(self):
        """Every line so far, each of which must be valid UTF-8 and JSON."""
        *lines, rest = self.data_bytes.split(b"\n")
        assert self.status is None or not rest, f"the last line is not finished: {rest[:200]}"
        return [json.loads(line.decode(), parse_constant=reject_constant) for line in lines]

    def of_type(self, kind):
        return [record for record in self.records if record.get("type") == kind]

    @property
    def events(self):
        return self.of_type("event")

    @property
    def args(self):
        return [event["args"] for event in self.events]

    @property
    def aggregates(self):
        return self.of_type("aggregate")

    @property
    def summary(self):
        last = self.records[-1]
        assert last.get("type") == "summary", f"the last record is {last}"
        return last


class Process(Output):
    """Output goes to files, so nothing blocks on a full pipe or waits for an orphan's."""

    def __init__(self, command, logs, data=None, env=None, input=None, user=None, **options):
        self.command = [word if isinstance(word, bytes) else str(word) for word in command]
        self.stdout_path, self.stderr_path = logs.with_suffix(".out"), logs.with_suffix(".err")
        self.data_path = data or self.stdout_path
        environment = {**os.environ, **(env or {})}
        environment = {name: str(value) for name, value in environment.items() if value is not None}
        if user is not None and user != os.geteuid() == 0:
            options.update(user=user, group=user, extra_groups=[])
        stdin_path = os.devnull
        if input is not None:
            stdin_path = logs.with_suffix(".in")
            stdin_path.write_bytes(input.encode() if isinstance(input, str) else input)
        with (open(stdin_path, "rb") as stdin, open(self.stdout_path, "ab") as stdout,
              open(self.stderr_path, "ab") as stderr):
            defaults = dict(stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
            self.popen = subprocess.Popen(self.command, env=environment, **{**defaults, **options})
        self.pid = self.popen.pid

    @property
    def status(self):
        """None while it runs; minus the number of the signal that ended it."""
        return self.popen.poll()

    @property
    def stdout_bytes(self):
        return self.stdout_path.read_bytes()

    @property
    def data_bytes(self):
        return self.data_path.read_bytes() if self.data_path.exists() else b""

    @property
    def stderr(self):
        return self.stderr_path.read_bytes().decode(errors="surrogateescape")

    def wait(self, status=0):
        """Wait for the end, which must have that status; None accepts any."""
        actual = self.popen.wait()
        assert status is None or actual == status, \
            f"{self.command[0]} ended with status {actual}, expected {status}"
        return self

    def signal(self, number):
        self.popen.send_signal(number)
        return self

    def stop(self, number=SIGINT, status=0):
        return self.signal(number).wait(status)

    def send(self, text="\n"):
        """Write to a process that was started with stdin=subprocess.PIPE."""
        self.popen.stdin.write(text.encode())
        self.popen.stdin.flush()
        return self

    def wait_until(self, condition, what="a condition"):
        """Like wait_until(), but fails at once if the process ends first."""
        def holds():
            ended = self.status is not None
            value = condition()
            assert value or not ended, f"{self.command[0]} ended while we waited for {what}"
            return value

        wait_until(holds, what)
        return self

    def wait_for(self, text):
        """Wait until text is in the output or on standard error."""
        paths = {self.data_path, self.stdout_path, self.stderr_path}
        return self.wait_until(
            lambda: any(path.exists() and text.encode() in path.read_bytes() for path in paths),
            repr(text))

    def wait_attached(self):
        """Wait for the JSON record that says that the probes are live."""
        return self.wait_until(lambda: b'"attached' in self.data_bytes, "the attached record")

    def wait_events(self, count):
        return self.wait_until(lambda: len(self.events) >= count, f"{count} events")

    def describe(self):
        lines = [f"$ {' '.join(map(os.fsdecode, self.command))[:600]}  [status {self.status}]"]
        for path in dict.fromkeys((self.data_path, self.stdout_path, self.stderr_path)):
            text = path.read_bytes().decode(errors="replace") if path.is_file() else ""
            if len(text) > 2400:
                text = f"{text[:1200]}\n[...]\n{text[-1200:]}"
            lines += [f"  {path.suffix[1:]}| {line}" for line in text.splitlines()]
        return "\n".join(lines)
