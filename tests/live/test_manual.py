"""Runs the examples of the man pages as they are written, in a folder that has what they name."""

import os
import re
import shutil
import signal

from harness import (LIBC, LIBSTDCXX, PYTHON, ROOT, SDTRACE, Postgres, Program, cases, host_only)

MARKS = [host_only]

APP = Program("manual_app.cc", name="app", flags="-O2 -g", needs=[LIBC, LIBSTDCXX])
TRACES = re.compile(r"sdtrace (attach|run|record) ")


def examples_of(page):
    """Shell commands. A script that stands alone is run on ./app."""
    section = re.search(r"^\.Sh EXAMPLES\n(.*?)^\.Sh ", page.read_text(), re.S | re.M)
    found = []
    for line, block in re.findall(r"^\.Dl (.*?)$|^\.Bd -literal.*?\n(.*?)^\.Ed$",
                                  section[1] if section else "", re.S | re.M):
        text = (line or block).replace(r"\-", "-").replace(r"\&", "").replace(r"\(dq", '"')
        text = text.replace(r"\e", "\\").strip()
        if "sdtrace " in text:
            found += re.split(r"(?<![\\'])\n(?=\S)|(?<=')\n(?=sdtrace)", text)
        else:
            found.append(f"sdtrace run -e '{text}' -- ./app")
    return found


PAGES = {page.name: examples_of(page) for page in sorted((ROOT / "man").iterdir())}


class Stage:
    def __init__(self, t):
        self.t, self.server = t, None
        t.copy(APP, into=t.dir)
        programs = t.folder()
        shutil.copy(t.copy(PYTHON), programs / "python3")
        (programs / "sdtrace").symlink_to(SDTRACE)
        t.write("app.py", "import gc, json\ngc.collect()\n")
        (t.dir / "rootfs").symlink_to("/")
        # So `libc` and `libstdc++` mean the copies beside ./app, for every COMMAND.
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}", "LD_LIBRARY_PATH": t.dir}

    def run(self, command):
        if not re.search(r'-p (PID|"\$pid")', command):
            return self.t.run("sh", "-c", command, env=self.env)
        self.server = self.server or Postgres(self.t)
        command = "exec " + command.replace("PID", "$pid")
        process = self.t.start("sh", "-c", command, env={**self.env, "pid": self.server.pid})
        if TRACES.search(command):
            process.wait_until(lambda: "ttached" in process.stderr)
            self.server.psql("SELECT pg_sleep(0.02)")
            process.signal(signal.SIGINT)
        return process.wait(0)

    def make_recordings(self):
        self.run("sdtrace record -o queries.sdt -p PID postgresql:query__start "
                 "postgresql:query__done")
        self.run("sdtrace record -o throws.sdt --stack libstdcxx:throw -- ./app")
        self.run("gzip <queries.sdt >old.sdt.gz")


@cases([name for name, examples in PAGES.items() if examples])
def test_examples(t, page):
    stage = Stage(t)
    if page == "sdtrace-report.1":
        stage.make_recordings()
    for command in PAGES[page]:
        result = stage.run(command)
        assert not re.search(r"no hits|\b0 hits", result.stderr), command
        if not re.search(r" -o |--filter 'pid == ", command):
            assert result.stdout.strip(), command
