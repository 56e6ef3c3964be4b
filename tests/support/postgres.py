"""A real PostgreSQL on loopback, which asks for a password."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.processes import free_port
from tests.support.waiting import PATIENCE, until

PASSWORD = "not-for-logs"

_TOOLS = Path(__file__).parents[2] / ".tools" / "bin"
# PostgreSQL refuses to run as root.
_OWNER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join(map(str, [os.environ["PATH"], _TOOLS, *debian])))
    assert found, f"{name} is missing: install PostgreSQL"
    return found


class PostgresServer:
    """As a context manager it runs, in a folder of its own that its user can reach."""

    def __enter__(self):
        self.port, self._numbers = free_port(), itertools.count(1)
        self._folder = Path(tempfile.mkdtemp(prefix="roost-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if _OWNER:
            os.chown(self._folder, _OWNER["user"], _OWNER["group"])
        flags = ["--username=roost", "--pwfile=password", "--auth=scram-sha-256", "--no-locale", "--no-sync"]
        subprocess.run(
            [_program("initdb"), *flags, "data"], cwd=self._folder, check=True, capture_output=True, **_OWNER
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        command = [_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **_OWNER)
        until(self._answers, "PostgreSQL answers")

    def crash(self):
        """Ends every process of the server at once, with no checkpoint."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(PATIENCE)

    def url(self, name="postgres"):
        return f"postgresql://roost:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """Returns its URL."""
        name = f"roost{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            return sql(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def sql(url, statement):
    with psycopg.connect(url, autocommit=True, client_encoding="utf8") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
