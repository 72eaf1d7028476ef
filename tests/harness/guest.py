"""Booting QEMU guests. They have no disk and no network: all that comes back is the console."""

import base64
import contextlib
import io
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from . import image
from .fixtures import Fixture
from .machine import ROOT, built_sdtrace, fetch
from .process import Output

GUESTS = ("aarch64-6.1", "aarch64-6.12", "x86_64-6.1")
KERNELS = (*GUESTS, "x86_64-6.12")  # the last only on request
MACHINES = {
    # The architected algorithm for pointer authentication is three times slower to emulate.
    "aarch64": ("ttyAMA0", ["-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off",
                            "-accel", "tcg"]),
    # With a thread for each CPU, QEMU before 8.1 can run stale code while the kernel patches
    # itself, and the guest panics on an int3. The glibc with probes needs x86-64-v2,
    # and without rdrand the first getrandom() takes a second.
    "x86_64": ("ttyS0", ["-M", "pc", "-cpu", "Nehalem,+rdrand", "-accel", "tcg,thread=single"]),
}
# Detaching a probe waits for several RCU grace periods; expedited ones make that quick.
KERNEL_OPTIONS = ("quiet loglevel=1 panic=-1 oops=panic cryptomgr.notests no_timer_check "
                  "mitigations=off rcupdate.rcu_expedited=1")
FILES = Path("/tmp/files")


def arch_of(name):
    return name.split("-")[0]


def inside(root, path):
    return root / path.relative_to("/")


@contextlib.contextmanager
def booted(name, payload, script, bare=False):
    """Yields a QEMU that runs script as root over the tree payload; its stdout is the console."""
    arch = arch_of(name)
    base = image.base(arch, bare)
    if not bare:
        sdtrace = built_sdtrace(arch)
        image.put(sdtrace, payload / "usr/bin/sdtrace")
        image.add_needed_libraries(payload, arch, [sdtrace], base / "root")
    image.put(ROOT / "tests/guest/init", payload / "init")
    (payload / "script").write_text(f"export SDTRACE_GUEST={name}\n{script}\n")

    console, machine = MACHINES[arch]
    with tempfile.NamedTemporaryFile(prefix="sdtrace-initrd-") as initrd:
        initrd.write((base / "cpio").read_bytes())
        image.pack(payload, initrd)
        initrd.flush()
        qemu = subprocess.Popen(
            [f"qemu-system-{arch}", *machine, "-smp", "2", "-m", "2048",
             "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio",
             "-kernel", fetch(f"kernel-{name}") / "vmlinuz", "-initrd", initrd.name,
             "-append", f"console={console} {KERNEL_OPTIONS}"],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        with qemu:
            try:
                yield qemu
            finally:
                qemu.kill()


class Result(Output):
    """`root` mirrors the guest's libraries and files on the host; `dir` is the command's folder."""

    def __init__(self, root):
        self.root, self.dir = root, inside(root, FILES)
        self.status = int((root / "tmp/status").read_text())
        self.stdout_bytes = self.data_bytes = (root / "tmp/stdout").read_bytes()
        self.stderr = (root / "tmp/stderr").read_text(errors="replace")


def run_command(name, command, root, files=(), bring_back=(), bare=False, seconds=150):
    """Run a shell command in a new guest, in a folder that holds `files` (paths or fixtures).

    The files that `bring_back` names in that folder, and the guest's libraries, end up under the
    empty folder `root`. A bare guest has nothing but busybox, not even sdtrace.
    """
    arch, folder = arch_of(name), inside(root, FILES)
    folder.mkdir(parents=True)
    for file in files:
        if isinstance(file, Fixture):
            file.copy(folder, arch, seen_as=FILES)
        else:
            image.put(Path(file), folder / Path(file).name)
    returned = ["tmp/status", "tmp/stdout", "tmp/stderr",
                *(str(FILES / name).lstrip("/") for name in bring_back)]
    script = f"""cd {FILES}
        timeout -s KILL {seconds} sh -c {shlex.quote(command)} >/tmp/stdout 2>/tmp/stderr
        echo $? >/tmp/status
        echo @@files; tar czC / {shlex.join(returned)} 2>/dev/null | base64; echo @@files"""
    with booted(name, root, script, bare) as qemu:
        console = qemu.communicate(timeout=seconds + 120)[0]
    parts = console.split(b"@@files")
    if len(parts) != 3:
        raise RuntimeError(f"{name} gave no result:\n{console.decode(errors='replace')[-4000:]}")
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(parts[1]))) as archive:
        archive.extractall(root)
    shutil.copytree(image.base(arch, bare) / "root", root, symlinks=True, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns("python*"))
    return Result(root)
