"""`sdtrace list -p`: the files that a process really maps, whatever became of their names."""

import os
import shutil
from pathlib import Path

from harness import SDTRACE, Program, cases, equal, host_only

HOLDER = Program("holder.c", flags="-pthread")
LIBRARY = Program("listed.c", name="libheld.so", flags="-shared -fPIC")
OTHER = Program("hello.c")


def hold(t, *words, before=()):
    holder = t.start(*before, t.copy(HOLDER), *words)
    holder.wait_for("ready")
    return holder


def listed(t, holder, *names):
    records = t.sdtrace("list", "-f", "json", "-p", holder.pid, *names).records
    return sorted({(site["file"], site["provider"]) for site in records if site["provider"] in
                   ("app", "hello")})


@cases(["plain", "child", "leaderless"])
def test_mapped_library(t, how):
    library = str(shutil.move(t.copy(LIBRARY), Path(t.folder()) / "libheld.so.1 (a:b)"))
    holder = hold(t, how, library)
    for names in ([], ["libheld"], [library]):
        equal(listed(t, holder, *names), [(library, "app")])
    equal(len(listed(t, holder, "--no-follow")), how != "child")


def test_replaced_library(t):
    library = str(t.copy(LIBRARY))
    holder = hold(t, "plain", library)
    os.replace(t.copy(OTHER), library)
    for names in ([], ["libheld"], [library], [os.path.relpath(library, t.dir)]):
        equal(listed(t, holder, *names), [(library, "app")])


def test_memfd_library(t):
    holder = hold(t, "memfd", t.copy(LIBRARY))
    for names in ([], ["made"]):
        equal(listed(t, holder, *names), [("/memfd:made", "app")])


def test_paths_stay_inside_the_root(t):
    root, outside = Path(t.folder()), t.copy(OTHER)
    shutil.copy(t.copy(LIBRARY), root / "inside.so")
    (root / "link").symlink_to("/inside.so")
    (root / "absolute").symlink_to(outside)
    (root / "relative").symlink_to(os.path.relpath(outside, root))
    os.mkfifo(root / "fifo")
    holder = hold(t, "chroot", t.copy(LIBRARY), root)
    equal(listed(t, holder, "/link"), [("/link", "app")])
    for name in ("/absolute", "/relative", "/fifo", outside):
        equal(t.sdtrace("list", "-p", holder.pid, name, status=1).stdout, "")


@host_only
def test_a_foreign_proc_is_refused(t):
    result = t.run("unshare", "-pf", SDTRACE, "list", "-p", "1", status=1)
    assert "another pid namespace" in result.stderr


@host_only
def test_overlay_in_another_mount_namespace(t):
    lower, empty, merged = Path(t.copy(LIBRARY)).parent, t.folder(), t.folder()
    mount = f'mount -t overlay none -o lowerdir={lower}:{empty} {merged} && exec "$@"'
    library = f"{merged}/libheld.so"
    holder = hold(t, "plain", library, before=["unshare", "-m", "sh", "-c", mount, "sh"])
    assert not Path(library).exists()
    for names in ([], ["libheld"], [library]):
        equal(listed(t, holder, *names), [(library, "app")])


@host_only
def test_two_overlays_of_one_file_are_one_file(t):
    """The kernel probes the real inode, so two would report each hit twice."""
    lower, empty, both = Path(t.copy(LIBRARY)).parent, t.folder(), t.folder()
    script = "".join(f"mkdir {both}/{i} && mount -t overlay none -o lowerdir={lower}:{empty} "
                     f"{both}/{i} && " for i in (1, 2))
    result = t.run("unshare", "-m", "sh", "-c",
                   f"{script} {SDTRACE} list -f json '{both}/*/libheld.so'")
    equal({site["file"] for site in result.records}, {f"{both}/1/libheld.so"})
