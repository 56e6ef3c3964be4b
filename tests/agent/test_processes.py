import signal
import subprocess
import sys

import psutil
import pytest

from roost_common.errors import RoostError
from roost_common.processes import ProcessGroup
from tests.support.agents import gone
from tests.support.waiting import until

STUBBORN_FAMILY = ["sh", "-c", "trap '' TERM; sleep 300 & echo $!; wait"]


def test_a_group_dies_with_a_parent_that_is_killed():
    program = f"from roost_common.processes import ProcessGroup; ProcessGroup({STUBBORN_FAMILY}).wait()"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        grandchild = int(parent.stdout.readline())
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert grandchild in [member.pid for member in family]
    until(lambda: all(map(gone, family)), "the whole family ends")


def test_stopping_kills_a_group_that_ignores_the_request():
    group = ProcessGroup(STUBBORN_FAMILY, stdout=subprocess.PIPE)
    with group.process.stdout as output:
        grandchild = psutil.Process(int(output.readline()))
    assert group.stop(grace=0.05) == -signal.SIGKILL
    until(lambda: gone(grandchild), "the grandchild ends")


def test_a_missing_program_is_named():
    with pytest.raises(RoostError, match="cannot start /no/such/program"):
        ProcessGroup(["/no/such/program"])
