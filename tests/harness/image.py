"""A guest's initramfs: a cached base (busybox, Python, libraries) with a payload appended."""

import compileall
import functools
import os
import py_compile
import re
import shutil
import sys
from pathlib import Path

from .fixtures import digest
from .machine import LOADERS, cached, output_of, system_file, system_root

# Loaded on demand, or copied by tests, so that no DT_NEEDED entry need name them.
LIBRARIES = ("libcapstone.so.*", "libdw.so.1", "libtraceevent.so.1", "libpcre2-8.so.0",
             "libbpf.so.1", "liblzma.so.5", "libstdc++.so.6", "libm.so.6")
UNUSED_PYTHON = shutil.ignore_patterns(
    "__pycache__", "test", "config-*", "idlelib", "tkinter", "turtle*", "lib2to3", "ensurepip",
    "distutils", "pydoc*", "venv", "unittest", "asyncio", "email", "sqlite3", "dbm", "curses",
    "sitecustomize.py", "_ssl*", "_hashlib*", "_sqlite3*", "_tkinter*", "_curses*", "_dbm*",
    "_gdbm*", "_test*", "_codecs_*", "nis.*", "readline*")
USERS = "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"
GROUPS = "root:x:0:\nnogroup:x:65534:\n"


def pack(folder, archive):
    """Append folder to a cpio archive in the newc format, with everything owned by root."""
    def add(name, mode, mtime, data):
        name = os.fsencode(name) + b"\0"
        fields = (0, mode, 0, 0, 1, int(mtime), len(data), 0, 0, 0, 0, len(name), 0)
        header = b"070701" + b"".join(b"%08x" % field for field in fields) + name
        archive.writelines((header, bytes(-len(header) % 4), data, bytes(-len(data) % 4)))

    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            status = path.lstat()
            if path.is_symlink():
                data = os.fsencode(os.readlink(path))
            else:
                data = b"" if path.is_dir() else path.read_bytes()
            add(path.relative_to(folder), status.st_mode | 0o044, status.st_mtime, data)
    add("TRAILER!!!", 0, 0, b"")


def put(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, destination)


def library_folder(root, arch):
    return root / f"usr/lib/{arch}-linux-gnu"


def add_needed_libraries(root, arch, files, base=None):
    """Copy in the libraries that files need, and those that they need, unless base has them."""
    while files:
        needed = set(re.findall(r"\(NEEDED\).*\[(.+)\]", output_of("readelf", "-dW", *files)))
        files = [system_file(arch, name) for name in needed
                 if not any((library_folder(tree, arch) / name).exists()
                            for tree in (root, base) if tree)]
        for path in files:
            put(path, library_folder(root, arch) / path.name)


def add_python(root, arch):
    python = system_file(arch, "python3").resolve()
    library = root / "usr/lib" / python.name
    put(python, root / "usr/bin" / python.name)
    (root / "usr/bin/python3").symlink_to(python.name)
    shutil.copytree(system_root(arch) / "usr/lib" / python.name, library, ignore=UNUSED_PYTHON)
    # Compiling under emulation takes seconds, but only the same version can do it beforehand.
    if python.name == "python%d.%d" % sys.version_info[:2]:
        compileall.compile_dir(library, quiet=2, legacy=True, stripdir=str(root), prependdir="/",
                               invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
        for source in list(library.rglob("*.py")):
            source.unlink()
    add_needed_libraries(root, arch, [python, *library.rglob("*.so")])


def add_libraries(root, arch):
    libraries = [system_file(arch, name) for name in (*LIBRARIES, LOADERS[arch])]
    for path in libraries:
        put(path, library_folder(root, arch) / path.name)
    add_needed_libraries(root, arch, libraries)
    (root / "usr/lib" / LOADERS[arch]).symlink_to(f"{arch}-linux-gnu/{LOADERS[arch]}")
    musl = f"ld-musl-{arch}.so.1"
    put(system_file(arch, musl), root / "usr/lib" / musl)


def fill_base(folder, arch, bare):
    root = folder / "root"
    for name in ("proc", "sys", "dev", "tmp", "etc", "root", "mnt", "usr/lib"):
        (root / name).mkdir(parents=True)
    for link, target in (("bin", "usr/bin"), ("lib", "usr/lib"), ("lib64", "usr/lib")):
        (root / link).symlink_to(target)
    (root / "etc/passwd").write_text(USERS)
    (root / "etc/group").write_text(GROUPS)
    put(system_file(arch, "busybox"), root / "usr/bin/busybox")
    if not bare:
        add_libraries(root, arch)
        add_python(root, arch)
    with open(folder / "cpio", "wb") as archive:
        pack(root, archive)


@functools.cache
def base(arch, bare=False):
    """A folder with the archive, `cpio`, and its tree, `root`. A bare one has only busybox."""
    sources = [system_file(arch, name) for name in ("python3", "libc.so.6", *LIBRARIES)]
    key = digest([Path(__file__).read_text(), bare, [path.stat().st_mtime for path in sources]])
    return cached(f"guest-{arch}-{key}", lambda folder: fill_base(folder, arch, bare))
