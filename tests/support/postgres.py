"""A real PostgreSQL on loopback, with a password and an unprivileged owner for each database."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from forgebot.ops.demo.gitea import free_port
from tests.support.waiting import PATIENCE, until

PASSWORD = "the-database-password"


class Postgres:
    def __init__(self, tools):
        self._bin, self.port = (tools / "postgres").resolve().parent, free_port()
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="fbt-"))
        self._options = {"env": {"LANG": "C.UTF-8", "TZ": "GMT"}, "cwd": "/"}
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        try:
            data = self._folder / "data"
            create = [self._bin / "initdb", "--no-sync", "--username=admin", data]
            done = subprocess.run(create, capture_output=True, text=True, **self._options)
            assert done.returncode == 0, done.stderr
            (data / "pg_hba.conf").write_text(
                "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
            )
            self.start()
            self.sql(f"CREATE ROLE bot LOGIN PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self.stop(crash=True)
        shutil.rmtree(self._folder)

    def start(self):
        command = [self._bin / "postgres", "-D", self._folder / "data", "-p", str(self.port)]
        log = self._folder / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*command, "-h", "127.0.0.1", "-k", ""], stderr=output, **self._options
            )

        def is_up():
            assert self._process.poll() is None, log.read_text()
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")
            return None

        until(is_up, "PostgreSQL to start")

    def stop(self, *, crash=False):
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait(PATIENCE)

    def sql(self, statement, url=None):
        url = url or f"postgresql://admin@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def create(self, options="OWNER bot"):
        """The URL of a new, empty database."""
        self.sql(f"CREATE DATABASE {(name := f'db{secrets.token_hex(4)}')} {options}")
        return f"postgresql://bot:{PASSWORD}@127.0.0.1:{self.port}/{name}"
