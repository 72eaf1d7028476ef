"""Programs and libraries for tests to trace.

A fixture is only a description. The host builds it for whichever architecture needs it, into a
cache folder named by a hash of the recipe and its inputs. A guest computes the same name, and finds
the folder in its image.
"""

import functools
import hashlib
import os
import re
import shlex
import shutil
from pathlib import Path

from .machine import (ARCH, GUEST, LOADERS, ROOT, Skip, cached, fetch, output_of, system_file,
                      system_root)

PROGRAMS = ROOT / "tests/programs"
COMPILERS = {"gcc": "$CC", "g++": "$CXX", "clang": "$CLANG", "clang++": "$CLANGXX",
             "musl": "$MUSL_CC"}
COMPILER_OF_SUFFIX = {".cc": "g++", ".cpp": "g++", ".go": "go"}

# A program's interpreter is an absolute path, so each copy has its own written over this one.
LOADER_PLACEHOLDER = "/" + "@" * 250


def for_arch(value, arch):
    """A setting may be a value, a dict by architecture, or a function of the architecture."""
    if isinstance(value, dict):
        return value.get(arch, "")
    return value(arch) if callable(value) else value


@functools.cache
def toolchain_name():
    """Keeps what different compilers built apart in the cache."""
    if GUEST:
        return os.environ["SDTRACE_TOOLCHAIN"]
    tools = filter(None, map(shutil.which, ("gcc", "clang", "go", "ld")))
    return digest([os.stat(tool).st_mtime for tool in tools])


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def musl_specs(arch):
    """musl-gcc's specs, with their paths moved into the sysroot."""
    root = system_root(arch)
    specs = root / f"usr/lib/{arch}-linux-musl/musl-gcc.specs"

    def fill(folder):
        (folder / "specs").write_text(specs.read_text().replace("/usr/", f"{root}/usr/"))

    return cached(f"musl-{digest(specs)}", fill) / "specs" if specs.exists() else specs


def link_lld(folder):
    """A cross gcc does not look for the plain name on PATH."""
    (folder / "ld.lld").symlink_to("/usr/bin/ld.lld")


def toolchain(arch):
    """The variables that a recipe's script can use."""
    triple, root = f"{arch}-linux-gnu", system_root(arch)
    flags = f"-idirafter {root}/usr/include/{triple}"
    if arch != ARCH:
        flags += f" --sysroot={root} -B{root}/usr/lib/{triple} -B{cached('lld', link_lld)}"
    return {
        "ARCH": arch,
        "TOOLS": f"{triple}-",
        "CC": f"{triple}-gcc {flags}",
        "CXX": f"{triple}-g++ {flags}",
        "CLANG": f"clang --target={triple} -idirafter {root}/usr/include/{triple}",
        "CLANGXX": f"clang++ --target={triple} -idirafter {root}/usr/include/{triple}",
        "MUSL_CC": f"{triple}-gcc -specs {musl_specs(arch)} -idirafter {root}/usr/include/{triple}",
        "GOARCH": {"x86_64": "amd64", "aarch64": "arm64"}[arch],
        "CGO_ENABLED": "0",
    }


def read_with_headers(names):
    """The named files of tests/programs, and the headers there that they include."""
    contents, pending = {}, list(names)
    while pending:
        name = pending.pop()
        if name not in contents:
            contents[name] = (PROGRAMS / name).read_bytes()
            pending += included_by(contents[name], os.path.dirname(name))
    return contents


def included_by(source, folder=""):
    names = re.findall(rb'^#\s*include "(.+?)"', source, re.MULTILINE)
    paths = (os.path.normpath(os.path.join(folder, name.decode())) for name in names)
    return [path for path in paths if (PROGRAMS / path).is_file()]


class Fixture:
    """Some files, of which `name` is the main one, and the fixtures that must lie beside them."""

    name = None
    needs = ()

    def folder(self, arch):
        """The cache folder that a guest must be given, if there is one."""
        return None

    def files(self, arch):
        return list(self.folder(arch).iterdir())

    def identity(self, arch):
        return type(self).__name__, self.name

    def copy(self, folder, arch=ARCH, seen_as=None):
        """Copy into folder, which the programs will see as seen_as. Returns the main file."""
        for need in self.needs:
            need.copy(folder, arch, seen_as)
        for path in self.files(arch):
            if path.is_dir():
                shutil.copytree(path, folder / path.name, dirs_exist_ok=True)
            else:
                shutil.copy(path, folder / path.name)
        return folder / self.name


class SystemFiles(Fixture):
    """Libraries or programs of the system, by name."""

    def __init__(self, *names):
        self.name, self.names = names[0], names

    def files(self, arch):
        paths = [system_file(arch, name) for name in self.names]
        if None in paths:
            raise Skip(f"{self.names[paths.index(None)]} is not installed")
        return paths


class Libc(Fixture):
    """The system's glibc, with its loader."""

    name = "libc.so.6"

    @staticmethod
    def names(arch):
        return "libc.so.6", "libm.so.6", LOADERS[arch]

    def files(self, arch):
        return [system_file(arch, name) for name in self.names(arch)]


class ProbedLibc(Libc):
    """A glibc that has probes: the system's if it does, else conda-forge's."""

    def files(self, arch):
        return list(self.folder(arch).iterdir())

    def folder(self, arch):
        def fill(folder):
            source = system_file(arch, self.name).parent
            if b"memory_malloc_retry" not in (source / self.name).read_bytes():
                if not shutil.which("micromamba"):
                    raise Skip("the system's glibc has no probes, and there is no micromamba to "
                               "fetch one that has")
                source = fetch(f"glibc-{arch}") / "lib64"
            for name in self.names(arch):
                shutil.copy(source / name, folder)

        return cached(f"fixtures/{toolchain_name()}/probed-libc-{arch}", fill)


class Recipe(Fixture):
    """What a shell script leaves in its folder, where it finds its sources and needs."""

    def __init__(self, name, script, sources=(), texts=None, needs=(), arch=None):
        self.name, self.script, self.sources, self.needs = name, script, sources, needs
        self.texts, self.arch = texts or {}, arch

    def inputs(self, arch):
        texts = {name: for_arch(text, arch).encode() for name, text in self.texts.items()}
        headers = [header for text in texts.values() for header in included_by(text)]
        return {**read_with_headers([*self.sources, *headers]), **texts}

    def identity(self, arch):
        arch = self.arch or arch
        return (arch, for_arch(self.script, arch), sorted(self.inputs(arch).items()),
                [need.identity(arch) for need in self.needs])

    def folder(self, arch):
        name = f"fixtures/{toolchain_name()}/{digest(self.identity(arch))}"
        return cached(name, lambda folder: self.build(folder, self.arch or arch))

    def build(self, folder, arch):
        if GUEST:
            raise RuntimeError(f"{self.name} is not in the guest: declare it at module level")
        for need in self.needs:
            need.copy(folder, arch)
        borrowed = [path for path in folder.iterdir() if path.is_file()]
        for name, content in self.inputs(arch).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        output_of("sh", "-ec", for_arch(self.script, arch), cwd=folder,
                  env={**os.environ, **toolchain(arch)})
        for path in borrowed:
            path.unlink(missing_ok=True)


class Program(Recipe):
    """One run of a compiler, on files of tests/programs or on `text`."""

    def __init__(self, *sources, text=None, name=None, compiler=None, flags="-O2", needs=(),
                 then="", suffix=".c", arch=None):
        name = name or (Path(sources[0]).stem if sources else "program")
        texts = {} if text is None else {name + suffix: text}
        self.units = [*sources, *texts]
        self.compiler = compiler or COMPILER_OF_SUFFIX.get(Path(self.units[0]).suffix, "gcc")
        self.flags, self.then = flags, then
        self.has_own_loader = any(isinstance(need, Libc) for need in needs)
        super().__init__(name, self.command, sources, texts, needs, arch)

    def command(self, arch):
        flags, units = for_arch(self.flags, arch), shlex.join(self.units)
        output, then = shlex.quote(self.name), for_arch(self.then, arch)
        if self.compiler == "go":
            return f"go build {'' if flags == '-O2' else flags} -o {output} {units}\n{then}"
        if self.needs:
            flags += " -Wl,-rpath,'$ORIGIN'"
        if any(isinstance(need, Recipe) for need in self.needs):
            flags += " -L."
        if self.has_own_loader:
            flags += f" -Wl,--dynamic-linker={LOADER_PLACEHOLDER}"
        return f"{COMPILERS[self.compiler]} -o {output} {units} {flags}\n{then}"

    def copy(self, folder, arch=ARCH, seen_as=None):
        path = super().copy(folder, arch, seen_as)
        if self.has_own_loader:
            loader = os.fsencode((seen_as or folder) / LOADERS[self.arch or arch])
            placeholder = LOADER_PLACEHOLDER.encode()
            assert len(loader) <= len(placeholder)
            path.write_bytes(
                path.read_bytes().replace(placeholder, loader.ljust(len(placeholder), b"\0")))
        return path


LIBC = Libc()
PROBED_LIBC = ProbedLibc()
LIBSTDCXX = SystemFiles("libstdc++.so.6")
PYTHON = SystemFiles("python3.11")
