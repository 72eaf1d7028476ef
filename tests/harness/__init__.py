"""What live tests import. tests/README.md is the guide."""

from .context import Context, equal
from .fixtures import LIBC, LIBSTDCXX, PROBED_LIBC, PYTHON, Program, Recipe, SystemFiles
from .machine import ARCH, GUEST, ROOT, SDTRACE, Skip, fetch
from .postgres import Postgres
from .process import NOBODY, Process, alive, wait_until
from .suite import (cases, full_in_guests, full_only, guest_only, host_only, only_on, timeout,
                    unprivileged)

__all__ = [
    "ARCH", "Context", "GUEST", "LIBC", "LIBSTDCXX", "NOBODY", "PROBED_LIBC", "PYTHON", "Postgres",
    "Process", "Program", "ROOT", "Recipe", "SDTRACE", "Skip", "SystemFiles", "alive", "cases",
    "equal", "fetch", "full_in_guests", "full_only", "guest_only", "host_only", "only_on",
    "timeout", "unprivileged", "wait_until",
]
