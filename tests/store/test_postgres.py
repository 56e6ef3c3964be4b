"""What only a database across a network can do to its store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from roost_scheduler.core.records import GatewayRecord
from roost_scheduler.store.database import StoreError, UnusableStoreError
from roost_scheduler.store.postgres import Postgres
from roost_scheduler.store.store import Store, inspect
from tests.faults.proxy import Proxy
from tests.support.postgres import sql

WRITES = {("gateway", "name"): GatewayRecord("name")}


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def blank(url):
    return Postgres(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:sec@ret@127.0.0.1:1/name",
        "postgresql://user:1/secret@127.0.0.1:1/name",
        "postgresql://user:secret%zz@127.0.0.1:1/name",
        "postgresql://user:secret/name",
        "postgresql://127.0.0.1:1?password=sec@ret",
        "postgresql://user:secret@[::1/name",
        "mysql://user:secret@127.0.0.1:1/name",
    ],
)
def test_a_url_that_cannot_be_read_is_refused_without_being_quoted(url):
    with pytest.raises(StoreError, match="not a PostgreSQL URL") as caught:
        Postgres(url)
    assert "ret" not in str(caught.value)


@pytest.mark.programs
def test_a_commit_gives_up_on_a_silent_database(postgres, url, database, closes):
    with Proxy(postgres.port) as proxy:
        store = closes(Store(Postgres(url.replace(f"127.0.0.1:{postgres.port}", proxy.address), silence=1)))
        proxy.go_dark()
        with pytest.raises(StoreError, match="has not answered for 1 s"):
            store.commit(WRITES)


@pytest.mark.programs
def test_a_holder_that_froze_in_the_middle_of_a_commit_does_not_keep_the_next_out(database, store, closes):
    store.commit(WRITES)
    frozen = store.writing()
    frozen.__enter__().run("DELETE FROM records")
    assert closes(Store(database)).load() == list(WRITES.values())
    with pytest.raises(StoreError):
        frozen.__exit__(None, None, None)


@pytest.mark.programs
def test_schedulers_that_start_together_make_one_store(blank, url):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(Postgres.create_if_missing, [blank] * 4))
    assert sql(url, "SELECT count(*) FROM meta") == [(1,)]


@pytest.mark.programs
def test_commits_are_durable_even_where_the_database_says_otherwise(blank, url, closes):
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    assert closes(blank.connect()).row("SELECT current_setting('synchronous_commit')") == ("on",)


@pytest.mark.programs
def test_the_tables_of_another_program_are_left_alone(blank, url):
    sql(url, "CREATE TABLE meta (theirs TEXT)")
    blank.create_if_missing()
    with pytest.raises(UnusableStoreError, match="is not a Roost store"):
        inspect(blank)
    assert sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("meta",)]
