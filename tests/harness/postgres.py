"""A PostgreSQL server of the test's own."""

import os
import shutil
import signal
from pathlib import Path

from .machine import Skip
from .process import NOBODY


class Postgres:
    """Runs a private copy of the system's server, on a unix socket, until the test ends."""

    def __init__(self, t, **settings):
        servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        if not servers:
            raise Skip("PostgreSQL is not installed")
        self.t, self.tools, self.folder = t, servers[-1].parent, t.folder()
        self.binary = Path(shutil.copy(servers[-1], self.folder))
        # Beside probes in a shared file, sdtrace puts some in the C library.
        shutil.copy(f"/usr/lib/{os.uname().machine}-linux-gnu/libc.so.6", self.folder)
        if os.geteuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
        self.env = {"PGHOST": self.folder, "PGPORT": 5432, "PGUSER": "test",
                    "PGDATABASE": "postgres", "LC_ALL": "C"}

        data = self.folder / "data"
        t.run(self.tools / "initdb", "--no-sync", "--auth=trust", "--username=test",
              "--encoding=UTF8", data, user=NOBODY, env=self.env)
        settings = {"listen_addresses": "", "unix_socket_directories": self.folder, "fsync": "off",
                    "autovacuum": "off", "shared_buffers": "16MB", **settings}
        self.server = t.start(self.binary, "-D", data,
                              *(f"--{name}={value}" for name, value in settings.items()),
                              user=NOBODY, env={**self.env, "LD_LIBRARY_PATH": self.folder})
        self.pid = self.server.pid
        t.defer(self.server.stop, signal.SIGQUIT, None)
        self.server.wait_for("ready to accept connections")

    def psql(self, sql):
        return self.t.run(self.tools / "psql", "-XAtc", sql, env=self.env).stdout

    def pgbench(self, *args):
        return self.t.run(self.tools / "pgbench", *args, env=self.env)
