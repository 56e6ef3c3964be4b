import shutil

import pytest

from tests.local.rig import REPOSITORY, Terminal, Up


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    # Variables that are meant for an agent of the user's own must not reach the cluster's.
    with Up(tmp_path_factory.mktemp("up"), env={"ROOST_BACKEND": "none", "ROOST_WORK_DIR": "/dev/null"}) as cluster:
        yield cluster


@pytest.fixture
def checkout(tmp_path):
    """The examples as a fresh clone has them, in a path with a space."""
    folder = tmp_path / "a clone"
    shutil.copytree(REPOSITORY / "examples", folder / "examples", ignore=shutil.ignore_patterns("*.joblib"))
    return folder


@pytest.fixture
def terminal(up, checkout):
    return Terminal(checkout, up.exports)
