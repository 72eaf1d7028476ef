"""The product outside the checkout: installed, packaged, static, and built on Debian 13."""

import json
import os
import shutil

from harness import (ARCH, ROOT, Program, cases, equal, fetch, full_only, host_only, timeout,
                     unprivileged)
from harness.machine import CPUS, make

MARKS = [host_only, timeout(1200)]

HELLO = Program("hello.c")
STATIC_HELLO = Program("hello.c", flags="-O2 -static")
GREETING = "hello:greet(number, name:str)"
GREETED = [{"number": 42, "name": "world"}]
OWN_MAKE = {"MAKEFLAGS": f"-s -j{CPUS}", "MAKELEVEL": None}

# Runs a script in a throw-away view of a cached tree, with the test's folder as /mnt.
IN_TREE = """
    tree=$1 scratch=$2 script=$3
    mount -t tmpfs tmpfs "$scratch"
    cp -a "$tree/." "$scratch"
    mount --bind . "$scratch/mnt"
    for folder in proc sys dev; do mount --rbind "/$folder" "$scratch/$folder"; done
    exec chroot "$scratch" sh -ec "cd /mnt; $script"
"""


def run_in_tree(t, name, script):
    return t.run("unshare", "--mount", "sh", "-ec", IN_TREE, "sh", fetch(name), t.folder(), script,
                 env={**OWN_MAKE, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TMPDIR": None})


def clone(t):
    t.run("git", "clone", "-q", ROOT.as_uri(), "clone")
    return t.dir / "clone"


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@unprivileged
def test_install_and_uninstall(t):
    staged = t.folder("staged tree")
    make("install", f"DESTDIR={staged}", "PREFIX=/opt/s")
    pages = {f"opt/s/share/man/man{page.suffix[1:]}/{page.name}" for page in ROOT.glob("man/*")}
    equal(pages - files_under(staged), set())
    assert "sdtrace" in t.run(staged / "opt/s/bin/sdtrace", "--version").stdout
    make("uninstall", f"DESTDIR={staged}", "PREFIX=/opt/s")
    equal(files_under(staged), set())


def test_demo(t):
    assert 'colorsys' in t.run(ROOT / "mk/demo", "sdtrace").stdout.rpartition("import colorsys")[2]


@full_only
def test_installed_clone_runs_without_its_checkout(t):
    checkout = clone(t)
    t.run("make", "install", f"PREFIX={t.dir}/prefix", cwd=checkout, env=OWN_MAKE)
    shutil.rmtree(checkout)
    result = t.run("prefix/bin/sdtrace", "attach", "-f", "json", "-o", "events", GREETING, "--",
                   t.copy(HELLO), data=t.dir / "events")
    equal(result.args, GREETED)


@full_only
@cases(["x86_64", "aarch64"])
def test_static_binary_traces_in_a_bare_guest(t, arch):
    make("static", f"ARCH={arch}")
    binary = ROOT / "build" / ("" if arch == ARCH else arch) / "static/sdtrace"
    result = t.guest(f"{arch}-6.1", f"""set -e
        ./sdtrace explain ./hello:hello:greet >&2
        ./sdtrace attach -f json -o events -u nobody '{GREETING}' -- ./hello >/dev/null
        cat events""", files=[binary, STATIC_HELLO], bare=True)
    equal(result.args, GREETED)
    assert "nop" in result.stderr


@full_only
def test_package_runs_in_a_clean_debian_tree(t):
    if os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.36":
        tree = "debian-12-minimal"
    else:
        tree = "debian-13-minimal"
    make("deb")
    shutil.copy(next(ROOT.glob("build/sdtrace_*.deb")), t.dir / "sdtrace.deb")
    t.copy(HELLO, into=".")
    run_in_tree(t, tree, f"""
        apt-get -qq update
        apt-get -qq install -y --no-install-recommends ./sdtrace.deb
        sdtrace explain ./hello:hello:greet >explained
        sdtrace attach -f json -o events '{GREETING}' -- ./hello""")
    records = [json.loads(line) for line in (t.dir / "events").read_text().splitlines()]
    equal([record["args"] for record in records if "args" in record], GREETED)
    assert "nop" in (t.dir / "explained").read_text()


@full_only
def test_builds_and_passes_unit_tests_on_debian_13(t):
    clone(t)
    result = run_in_tree(t, "debian-13-build", "cd clone; make WERROR=1 all unit")
    assert result.stdout.endswith(" passed, 0 failed\n")
