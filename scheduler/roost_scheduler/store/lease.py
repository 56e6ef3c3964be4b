"""Which of the schedulers that share a database leads.

The holder raises a number several times a second. Another may take over once it has watched that number stand
still for the length of the lease, by when the holder has given up by its own count. No two clocks need agree.
"""

import math
import secrets
import threading
import time
from contextlib import closing, suppress

from roost_scheduler.store.database import Connection, Database, StoreError

LEASE_SECONDS = 2.0
RENEW_SECONDS = 0.25
POLL_SECONDS = 0.1
# The holder's count is a little short, in case its clock runs slow.
_HELD_SECONDS = 0.95 * LEASE_SECONDS


class Lease:
    """Renewed by a thread of its own, so that a long batch does not lose it. Once lost, it stays lost."""

    def __init__(self, database: Database, connection: Connection, holder: str, asked_at: float, hang: float) -> None:
        self._database, self._connection, self._holder, self._hang = database, connection, holder, hang
        self._renewed_at = self._checked_at = asked_at
        self._loss = ""
        self._over = threading.Event()
        self._renewing = threading.Thread(target=self._keep, daemon=True)
        self._renewing.start()

    def check(self) -> None:
        """Raises unless no other scheduler can be leading. It asks nothing of the database."""
        self._checked_at = time.monotonic()
        if self._checked_at - self._renewed_at > _HELD_SECONDS:
            self._loss = self._loss or f"the lease was not renewed for {LEASE_SECONDS:g} s"
        if self._loss:
            raise StoreError(self._loss)

    def close(self) -> None:
        """Lets another take over at once, if the database can be told."""
        self._loss = self._loss or "the lease was given up"
        self._over.set()
        self._renewing.join(RENEW_SECONDS)

    def _keep(self) -> None:
        with closing(self._connection):
            try:
                while not self._over.wait(RENEW_SECONDS):
                    self._renew()
            except StoreError as error:
                self._loss = self._loss or str(error)
                return  # Its owner may be acting on its last check, so others must wait for the lease to run out.
            with suppress(*self._database.errors):
                self._connection.run("UPDATE lease SET holder = '', beat = beat + 1 WHERE holder = ?", self._holder)

    def _renew(self) -> None:
        asked_at = time.monotonic()
        if asked_at - self._checked_at > self._hang:
            raise StoreError(f"the lease was let go, because the scheduler hung for {self._hang:g} s")
        with self._database.reporting("renew the lease"):
            if not self._connection.run("UPDATE lease SET beat = beat + 1 WHERE holder = ?", self._holder):
                raise StoreError("another scheduler has taken the lease")
        self._renewed_at = asked_at


class Candidate:
    """Watches the lease. One that it takes is let go if nobody checks it for `hang` seconds."""

    def __init__(self, database: Database, name: str, hang: float = math.inf) -> None:
        self._database, self._name, self._hang = database, name, hang
        self._connection: Connection | None = None
        self._seen, self._seen_at = ("", -1), 0.0

    @property
    def leader(self) -> str:
        return self._seen[0].partition("#")[0]

    def try_to_lead(self) -> Lease | None:
        try:
            with self._database.reporting(f"reach the database {self._database.name}"):
                self._connection = self._connection or self._database.connect()
                return self._take(self._connection) if self._is_free(self._connection) else None
        except StoreError:
            self.close()
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _is_free(self, connection: Connection) -> bool:
        with self._database.reading():
            holder, beat = connection.row("SELECT holder, beat FROM lease")
        if (holder, beat) != self._seen:
            self._seen, self._seen_at = (holder, beat), time.monotonic()
        return not holder or time.monotonic() - self._seen_at > LEASE_SECONDS

    def _take(self, connection: Connection) -> Lease | None:
        holder, asked_at = f"{self._name}#{secrets.token_hex(8)}", time.monotonic()
        taking = "UPDATE lease SET holder = ?, beat = beat + 1 WHERE holder = ? AND beat = ?"
        if not connection.run(taking, holder, *self._seen):
            return None
        self._connection = None
        return Lease(self._database, connection, holder, asked_at, self._hang)
