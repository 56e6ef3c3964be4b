"""`--follow` and `--watch`, while the scheduler goes away and comes back."""

import contextlib
import signal
from unittest.mock import Mock

import pytest

from roost import NotFound
from roost.logs import followed
from roost_proto import control_pb2 as pb
from tests.support.processes import free_port


@contextlib.contextmanager
def running(cluster, *arguments):
    with cluster.start(*arguments) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def outage(cluster, reader, number=signal.SIGKILL):
    cluster.scheduler.process.send_signal(number)
    cluster.scheduler.process.wait()
    try:
        assert any(line.startswith("warning: cannot reach the scheduler") for line in reader.stderr)
        yield
    finally:
        cluster.scheduler.start()
        cluster.await_agents()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_followed_log_outlasts_a_restart_and_loses_and_repeats_nothing(cluster, tmp_path, number):
    script = f"printf 'one\\ntw'; until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo o; exec sleep 600"
    cluster.client.apply(cluster.job("long", script))
    with running(cluster, "logs", "job", "long", "--follow") as logs:
        assert logs.stdout.readline() == "one\n"
        with outage(cluster, logs, number):
            (tmp_path / "go").touch()
        assert logs.stdout.readline() == "two\n"
        cluster.client.delete("job", "long")
        assert (logs.stdout.read(), logs.wait()) == ("", 0)


@pytest.mark.slow
def test_a_watch_says_that_it_has_lost_the_scheduler_and_goes_on(cluster):
    with running(cluster, "get", "experiments", "--watch") as watch:
        assert watch.stdout.readline().startswith("NAME")
        with outage(cluster, watch):
            pass
        cluster.client.apply(cluster.manifest("Experiment", "later", candidates=[{"name": "a", "weight": 1}]))
        assert watch.stdout.readline().split()[:2] == ["later", "Waiting"]


def test_following_does_not_wait_for_a_scheduler_that_was_never_there(running_cluster):
    error = running_cluster.fails("logs", "server", "pool", "-f", ROOST_SCHEDULER=f"127.0.0.1:{free_port()}")
    assert error.startswith("error: cannot reach the scheduler")


def test_only_a_server_that_a_new_scheduler_does_not_know_is_waited_for():
    def follow(kind):
        connection = Mock(follow=Mock(side_effect=[NotFound("its agents are not back"), [pb.LogChunk(data=b"up")]]))
        return [chunk.data for chunk in followed(connection, pb.Reference(kind=kind, name="a"))]

    assert follow(pb.SERVER) == [b"up"]
    with pytest.raises(NotFound):
        follow(pb.JOB)
