"""A private PostgreSQL, from Debian's package, that listens only on a socket in its own folder."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from .programs import DEADLINE, run, unpacked, wait_until


def part(kind):
    """The folder of the one version that is unpacked, under usr/lib or usr/share."""
    [version] = unpacked("usr/lib/postgresql").iterdir()
    return f"usr/{kind}/postgresql/{version.name}"


def tool(name):
    return unpacked(part("lib")) / "bin" / name


class PostgreSQL:
    """Made stopped, with an empty cluster."""

    def __init__(self, is_durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="keystored-postgres-", dir="/var/tmp" if is_durable else "/tmp"))
        self._is_durable = is_durable
        self.process = None
        self._numbers = itertools.count()
        self._options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"]}}
        self._programs = unpacked(part("lib")) / "bin"
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and another user may not be able to enter the checkout.
            for folder in [part("lib"), part("share")]:
                skipped = shutil.ignore_patterns("bitcode", "man")
                shutil.copytree(unpacked(folder), self.folder / folder, symlinks=True, ignore=skipped)
            self._programs = self.folder / part("lib") / "bin"
            account = pwd.getpwnam("nobody")
            os.chown(self.folder, account.pw_uid, account.pw_gid)
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        settings = ["--username=tests", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        run(self._programs / "initdb", "--pgdata=data", *settings, **self._options)

    def url(self, name):
        return f"postgres://tests@/{name}?host={self.folder}&port=5432"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {psycopg.conninfo.conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def start(self):
        assert self.process is None, "PostgreSQL is running already"
        settings = ["--listen_addresses=", f"--unix_socket_directories={self.folder}", "--port=5432"]
        # Tests end processes, never the machine, so what the kernel has been given is safe without fsync.
        settings += [] if self._is_durable else ["--fsync=off"]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", "--jit=off", *settings],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._options,
            )
        wait_until(self._answers, "PostgreSQL answers")
        return self

    def crash(self):
        """Stops without a checkpoint, so that the next start has to recover from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(DEADLINE)
        self.process = None

    def close(self):
        if self.process:
            self.crash()
        shutil.rmtree(self.folder)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
