"""CPython builds to trace. Each is a folder with bin/python and its library."""

import shutil

from harness import Recipe, Skip
from harness.machine import fetch

CONDA_VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
FREE_THREADED = ["3.13t", "3.14t"]
SMALL_LIBRARY = ("tar -C $library -c --exclude=test --exclude='config-*' --exclude=idlelib "
                 "--exclude=ensurepip --exclude=lib-dynload --exclude=__pycache__ . | tar -xC $to")


def conda(version):
    if not shutil.which("micromamba"):
        raise Skip("there is no micromamba to fetch other versions of Python")
    return fetch(f"python-conda-{version}")


class Fetched(Recipe):
    """A recipe that finds one of mk/fetch's downloads as `tree`."""

    def __init__(self, download, script):
        super().__init__("bin/python", script)
        self.download = download

    def build(self, folder, arch):
        (folder / "tree").symlink_to(fetch(self.download.format(arch=arch)))
        super().build(folder, arch)
        (folder / "tree").unlink()


# It needs its own glibc: run it through lib/ld.so.
DEBIAN_13 = Fetched("python-debian-{arch}", f"""
library=tree/usr/lib/python3.13 to=lib/python3.13 system=tree/usr/lib/$ARCH-linux-gnu
mkdir -p bin $to/lib-dynload
{SMALL_LIBRARY}
rm -f $to/sitecustomize.py
cp tree/usr/bin/python3.13 bin/python
cp $system/ld-linux-*.so.? lib/ld.so
cp $system/libc.so.6 $system/libm.so.6 $system/libz.so.1 $system/libexpat.so.1 lib
""")

# musl's compiler names glibc's triplet, which configure would take for a contradiction.
MUSL = Fetched("python-source", f"""
library=tree/Lib to=lib/python3.11
mkdir -p bin $to/lib-dynload
{SMALL_LIBRARY}
cp -a tree/ source
cd source
sed -i 's/$CC --print-multiarch/true/' configure
./configure -q CC="$MUSL_CC" OPT='-O0 -DNDEBUG' READELF=${{TOOLS}}readelf --host=$ARCH-linux-musl \\
    --build=$(uname -m)-linux-gnu --with-build-python=python3.11 --disable-ipv6 \\
    LDFLAGS=-L$($CC -print-sysroot)/lib/$ARCH-linux-musl \\
    ac_cv_file__dev_ptmx=no ac_cv_file__dev_ptc=no
make -s python
mv python ../bin
cd ..
rm -rf source
""")
