"""The `t` that each test is given: its folder, its processes and its clean-up."""

import contextlib
import itertools
import os
import shutil
import signal
import tempfile
from pathlib import Path

from .machine import SDTRACE
from .process import Process, stat_fields


def equal(actual, expected, what="value"):
    """Assert equality; for sequences, the message points at the first difference."""
    if actual == expected:
        return
    if isinstance(actual, (list, tuple)) and isinstance(expected, (list, tuple)):
        for index, (got, wanted) in enumerate(zip(actual, expected)):
            if got != wanted:
                what, actual, expected = f"{what}[{index}] of {len(actual)}", got, wanted
                break
        else:
            what += f" has {len(actual)} items, not {len(expected)}"
    raise AssertionError(f"{what}\n      is: {actual!r:.1500}\nexpected: {expected!r:.1500}")


def end_children():
    """Kill and reap our children. The worker adopts orphans, so that is all that a test started."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in filter(str.isdigit, os.listdir("/proc")):
                fields = stat_fields(pid)
                if fields and int(fields[1]) == os.getpid():
                    os.kill(int(pid), signal.SIGKILL)
            os.wait()
    except ChildProcessError:
        pass


class Context:
    def __init__(self):
        self._top = Path(tempfile.mkdtemp(prefix="sdtrace-test-")).resolve()
        self._top.chmod(0o755)
        self._numbers = itertools.count(1)
        self._cleanups = contextlib.ExitStack()
        self.processes = []
        self.dir = self._top / "t"
        self.dir.mkdir()

    def folder(self, name=None):
        """A new folder inside t.dir."""
        path = self.dir / (name or f"d{next(self._numbers)}")
        path.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, content, mode=0o644):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path

    def copy(self, fixture, into=None):
        """A private copy of a fixture and of what it needs, in a folder of their own."""
        return fixture.copy(self.folder(into))

    def defer(self, function, *args):
        """Call function when the test ends, before its processes are killed."""
        self._cleanups.callback(function, *args)

    def start(self, *command, **options):
        """Start a command in the background. Options: env, input, user, and Popen's."""
        logs = self._top / str(next(self._numbers))
        self.processes.append(Process(command, logs, **{"cwd": self.dir, **options}))
        return self.processes[-1]

    def run(self, *command, status=0, **options):
        return self.start(*command, **options).wait(status)

    def sdtrace(self, *args, **options):
        return self.run(SDTRACE, *args, **options)

    def start_sdtrace(self, *args, **options):
        return self.start(SDTRACE, *args, **options)

    def _attach(self, args, options):
        data = self._top / f"{next(self._numbers)}.json"
        return self.start_sdtrace("attach", "-f", "json", "-o", data, *args, data=data, **options)

    def attach(self, *args, status=0, **options):
        """Run `sdtrace attach -f json`, with the records kept apart from the target's output."""
        return self._attach(args, options).wait(status)

    def start_attach(self, *args, **options):
        """The same in the background; returns once the probes are live."""
        return self._attach(args, options).wait_attached()

    def guest(self, name, command, status=0, **options):
        """From the host, boot a guest for one shell command. See guest.run_command()."""
        from . import guest

        result = guest.run_command(name, command, self.folder(), **options)
        assert status is None or result.status == status, \
            f"status {result.status} in {name}, expected {status}:\n{result.stdout}{result.stderr}"
        return result

    def close(self):
        try:
            self._cleanups.close()
        finally:
            for process in self.processes:
                process.popen.kill()
            end_children()
            for process in self.processes:
                process.popen.poll()
            if os.environ.get("SDTRACE_KEEP"):
                print(f"kept {self._top}")
            else:
                shutil.rmtree(self._top, ignore_errors=True)
