"""Runs the tests that a plan names, on the host or in a guest, and prints a line for each."""

import contextlib
import ctypes
import functools
import io
import json
import os
import signal
import sys
import time

from . import suite
from .context import Context
from .machine import Skip

RESULT = "@@result "
PR_SET_CHILD_SUBREAPER = 36


class TimedOut(BaseException):
    """Not an Exception, so that no test catches it by accident."""


def time_out(*_):
    raise TimedOut("the test's time is up")


def explain(error, t):
    """The traceback through the test's own code, its variables, and its last commands."""
    import traceback

    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__)
              if frame.f_code.co_filename.startswith(str(suite.LIVE))]
    text = "".join(traceback.StackSummary.extract(frames).format() +
                   traceback.format_exception_only(error))
    if not frames:
        text = "".join(traceback.format_exception(error))
    for name, value in frames[-1][0].f_locals.items() if frames else ():
        if isinstance(value, (int, float, str, bytes, list, tuple, dict, set)):
            text += f"  {name} = {value!r:.300}\n"
    return text + "\n".join(process.describe() for process in t.processes[-3:])


@functools.cache
def tests_of(module):
    return {test.name: test for test in suite.load(module)}


def run(test):
    """Returns the status and what there is to say."""
    t, status, printed = Context(), "ok", io.StringIO()
    with contextlib.redirect_stdout(printed):
        signal.alarm(test.timeout)
        try:
            try:
                test.function(t, *test.args)
            except Skip as reason:
                status = "skip"
                print(reason)
            except (Exception, TimedOut) as error:
                status = "fail"
                print(explain(error, t))
            finally:
                signal.alarm(test.timeout)
                t.close()
        except (Exception, TimedOut) as error:
            status = "fail"
            print(f"while cleaning up: {error!r}")
        signal.alarm(0)
    return status, printed.getvalue()


def main():
    with open(sys.argv[1]) as file:
        plan = json.load(file)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.umask(0o022)
    signal.signal(signal.SIGALRM, time_out)
    # A shell makes background jobs ignore these, and what we start would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    for module, name in plan:
        started = time.monotonic()
        try:
            status, text = run(tests_of(module)[name])
        except Exception as error:
            status, text = "fail", f"cannot load {module} here: {error!r}"
        print(f"\n{RESULT}{json.dumps([status, time.monotonic() - started, text])}", flush=True)
