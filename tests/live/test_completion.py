"""Presses Tab in real shells."""

import os
import pty
import select
import shutil
from pathlib import Path

from elf_writer import elf_file, note
from harness import ROOT, SDTRACE, Skip, cases, equal, host_only, unprivileged, wait_until

MARKS = [host_only, unprivileged]

SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"], f"source {ROOT}/completions/sdtrace.bash"),
    "zsh": (["zsh", "-f", "-i"], "fpath=($PWD $fpath); autoload compinit; compinit -D -u; "
                                 "bindkey -e"),
}
COMPLETIONS = [  # Tab is pressed at the |
    ("sdtrace li|", "sdtrace list"),
    ("sdtrace list --prov|", "sdtrace list --provider-file"),
    ("sdtrace list -f j|", "sdtrace list -f json"),
    ("sdtrace list ./ap|", "sdtrace list ./app"),
    ("sdtrace attach libstdcxx:thr|", "sdtrace attach libstdcxx:throw"),
    ("sdtrace attach ./app:db:q|", "sdtrace attach ./app:db:query__start"),
    ("sdtrace attach usdt:./app:db:q|", "sdtrace attach usdt:./app:db:query__start"),
    ("sdtrace attach db:q| -- ./app", "sdtrace attach db:query__start -- ./app"),
    ("sdtrace attach uretprobe:libc:malloc_usa|",
     "sdtrace attach uretprobe:libc:malloc_usable_size"),
    ("sdtrace attach ./app:odd:|", "sdtrace attach ./app:odd:"),
]


@cases(SHELLS)
def test_tab(t, shell):
    command, setup = shell
    if not shutil.which(command[0]):
        raise Skip(f"{command[0]} is not installed")
    t.write("app", elf_file("x86_64", note("x86_64", "db", "query__start", "")
                            + note("x86_64", "odd", "$(>expanded)", "")))
    shutil.copy(f"{ROOT}/completions/sdtrace.zsh", f"{t.dir}/_sdtrace")
    keyboard, terminal = pty.openpty()
    t.defer(os.close, keyboard)
    t.start("sh", "-c", f'exec "$@" <>{os.ttyname(terminal)} >&0 2>&0', "sh", *command,
            env={"PATH": f"{Path(SDTRACE).parent}:{os.environ['PATH']}", "TERM": "vt100",
                 "HISTFILE": "", "INPUTRC": "/dev/null"})
    t.defer(os.close, terminal)
    screen = bytearray()

    def type_and_wait(keys, marker):
        def has_appeared():
            while select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 4096))
            return marker.encode() in screen
        screen.clear()
        os.write(keyboard, keys.encode())
        wait_until(has_appeared)

    type_and_wait(f"{setup}; PS1=rea'dy> '\n", "ready> ")
    for typed, expected in COMPLETIONS:
        before, after = typed.split("|")
        back, home, end = "\x02" * len(after), "\x01", "\x05"
        type_and_wait(f"{before}{after}{back}\t{home}echo {end} >line; echo do'ne'\n",
                      "done")
        equal((Path(t.dir) / "line").read_text().strip(), expected)
        if b"ready> " not in screen.rpartition(b"done")[2]:
            type_and_wait("", "ready> ")
    assert not (Path(t.dir) / "expanded").exists()
