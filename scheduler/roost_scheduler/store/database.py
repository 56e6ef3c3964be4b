"""What the store needs of a database. The SQL is the same for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from roost_common.errors import RoostError

Row = Sequence[Any]


class StoreError(RoostError):
    pass


class UnusableStoreError(StoreError):
    """It is damaged, or from a newer Roost. To try again would not help."""


class Connection:
    """A DB-API connection on which each statement commits, outside `transaction`."""

    def __init__(self, cursor: Any, translate: Callable[[str], str] = str) -> None:
        self._cursor, self._translate = cursor, translate

    def run(self, sql: str, *values: object) -> int:
        """Returns how many rows it changed."""
        count: int = self._cursor.execute(self._translate(sql), values).rowcount
        return count

    def run_many(self, sql: str, rows: Sequence[Row]) -> None:
        if rows:
            self._cursor.executemany(self._translate(sql), rows)

    def rows(self, sql: str, *values: object) -> list[Row]:
        found: list[Row] = self._cursor.execute(self._translate(sql), values).fetchall()
        return found

    def row(self, sql: str, *values: object) -> Row:
        """Raises ValueError unless there is exactly one."""
        found = self.rows(sql, *values)
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} rows where one belongs")
        return found[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(Exception):  # The database may have rolled back by itself, or gone.
                self.run("ROLLBACK")
            raise

    def close(self) -> None:
        self._cursor.connection.close()


class Database(ABC):
    name: str  # Safe to show.
    errors: tuple[type[Exception], ...]  # All that its driver raises.
    damage: tuple[type[Exception], ...]  # Those of them that mean damage, when they come from a read.

    @abstractmethod
    def connect(self, *, read_only: bool = False) -> Connection:
        """A transaction that only reads sees the state as of one commit, and holds up no writer."""

    @abstractmethod
    def create_if_missing(self) -> None:
        """The store appears whole or not at all."""

    @abstractmethod
    def check_structure(self, connection: Connection) -> None:
        """Raises ValueError if the database's own pages are damaged."""

    @abstractmethod
    def evict_writers(self, connection: Connection) -> None:
        """Ends any write that a former leader has left open."""

    def may_pass(self, error: Exception) -> bool:
        """Whether a read that failed so may work the next time, and says nothing of what is stored."""
        return False

    def cause(self, error: Exception) -> str:
        return str(error)

    @contextmanager
    def reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise StoreError(f"cannot {action}: {self.cause(error)}") from None

    @contextmanager
    def reading(self) -> Iterator[None]:
        damage: tuple[type[Exception], ...] = (ValueError, TypeError, *self.damage)
        with self.reporting(f"read the store {self.name}"):
            try:
                yield
            except damage as error:
                if self.may_pass(error):
                    raise
                raise UnusableStoreError(
                    f"{self.name} is damaged, or is not a Roost store ({self.cause(error)}). It was left as it is"
                ) from None
