import sqlite3

import pytest

from roost_scheduler.store.database import StoreError, UnusableStoreError
from roost_scheduler.store.sqlite import SqliteFile


@pytest.mark.parametrize(
    ("code", "kind"), [(sqlite3.SQLITE_IOERR_READ, StoreError), (sqlite3.SQLITE_CORRUPT, UnusableStoreError)]
)
def test_only_damage_is_taken_for_damage(tmp_path, code, kind):
    error = sqlite3.OperationalError("the read failed")
    error.sqlite_errorcode = code
    with pytest.raises(StoreError) as caught, SqliteFile(tmp_path / "store.db").reading():
        raise error
    assert caught.type is kind
