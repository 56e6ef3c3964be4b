from contextlib import ExitStack, closing

import pytest

from roost_scheduler.store.postgres import Postgres
from roost_scheduler.store.sqlite import SqliteFile
from roost_scheduler.store.store import Store
from tests.support.postgres import PostgresServer


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.programs)])
def blank(request, tmp_path):
    """Each kind of database, with no store in it yet."""
    if request.param == "sqlite":
        return SqliteFile(tmp_path / "store.db")
    return Postgres(request.getfixturevalue("postgres").new_database())


@pytest.fixture
def database(blank):
    blank.create_if_missing()
    return blank


@pytest.fixture
def closes():
    """Returns what it is given, and closes it when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def store(database, closes):
    return closes(Store(database))
