"""A real PostgreSQL on loopback, which a test may kill, freeze and start again."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg

from tests.support.daemon import free_port, wait_until

USER = "postsift"
PASSWORD = "s3cret: @all/100%"
NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
"""Neither PostgreSQL nor PgBouncer runs as root."""


def program(name):
    """Debian keeps the server's off the PATH."""
    debians = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return shutil.which(name) or (debians and str(debians[-1]))


def own_folder():
    folder = Path(tempfile.mkdtemp(prefix="postsift-pg-"))
    if AS_NOBODY:
        os.chown(folder, NOBODY, NOBODY)
    return folder


class Postgres:
    """`postsift` owns each database, and needs a password only in the one named `locked`."""

    def __init__(self, *settings, port=None):
        self.folder, self.port = own_folder(), port or free_port()
        self.data = self.folder / "data"
        self._settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        self._numbers = count()

    def __enter__(self):
        options = [
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "--locale",
            "C.UTF-8",
            "--no-sync",
            "-A",
            "trust",
        ]
        self._run("initdb", "-D", self.data, *options)
        (self.data / "pg_hba.conf").write_text(
            f"host locked {USER} 127.0.0.1/32 scram-sha-256\nhost all,replication all all trust\n"
        )
        self.start()
        self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        options = [word for each in self._settings for word in ("-c", each)]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [program("postgres"), "-D", self.data, "-p", str(self.port), *options],
                stderr=log,
                cwd=self.folder,
                **AS_NOBODY,
            )
        wait_until(self._answers, "PostgreSQL")

    def standby(self):
        """A running copy that follows this one, until it is promoted."""
        other = Postgres(*self._settings)
        place = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        other._run("pg_basebackup", *place, "-D", other.data, "-R", "-c", "fast", "--no-sync")
        other.start()
        return other

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            first = psutil.Process(self.process.pid)
            return [first, *first.children()]
        return []

    def kill(self):
        if self.process.poll() is None:
            # The first process is stopped meanwhile, so that it begins no recovery. Its SIGQUIT
            # writes nothing either, and leaves no shared memory behind.
            everyone = self.processes()
            self._signal(signal.SIGSTOP, everyone[:1])
            self._signal(signal.SIGKILL, self.processes()[1:])
            self._signal(signal.SIGQUIT, everyone[:1])
            self._signal(signal.SIGCONT, everyone[:1])
            self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    @contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Its kernel goes on accepting connections and data."""
        self._signal(signal.SIGSTOP, self.processes()[:1])
        self._signal(signal.SIGSTOP, self.processes())
        try:
            yield
        finally:
            self._signal(signal.SIGCONT, self.processes())

    def new_database(self, name=None, options=""):
        """Returns its URL."""
        name = name or f"site{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {USER} {options}")
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{name}"

    def connect(self, url="/postgres"):
        """As the superuser."""
        place = {"host": "127.0.0.1", "port": self.port, "dbname": url.rpartition("/")[2]}
        return psycopg.connect(user="postgres", autocommit=True, **place)

    def sql(self, statement, url="/postgres"):
        with self.connect(url) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")

    def _run(self, name, *words):
        command = [program(name), *words]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **AS_NOBODY)

    @staticmethod
    def _signal(number, processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


@contextmanager
def pgbouncer(server):
    """In its strictest mode that allows transactions. Yields its port."""
    folder, port = own_folder(), free_port()
    (folder / "users").write_text(f'"{USER}" ""\n')
    (folder / "ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n"
        "auth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
        f"server_reset_query_always = 1\nresolv_conf = {os.devnull}\n"
    )

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(["pgbouncer", "-q", "ini"], cwd=folder, **AS_NOBODY) as process:
        try:
            wait_until(answers, "PgBouncer")
            yield port
        finally:
            process.kill()
            shutil.rmtree(folder)
