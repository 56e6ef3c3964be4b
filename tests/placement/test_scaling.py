import contextlib
import threading
import time

import pytest

from tests.placement.rig import model
from tests.support.models import python_model
from tests.support.waiting import until

SCALINGS = ("ScaledOut", "ScaledIn", "Asleep")


def serve(cluster, folder, name, on_predict="await asyncio.sleep(0.1)", **autoscaling):
    artifact = python_model(folder, on_predict=on_predict)
    deployment = {"replicas": 1, "minReplicas": 1, "maxReplicas": 2, "autoscaling": autoscaling}
    cluster.serve(model(name, artifact.uri, deployment=deployment))


@contextlib.contextmanager
def callers(cluster, name, count):
    """So many callers, each with one request in flight at all times. None may fail."""
    done, statuses = threading.Event(), []

    def call():
        while not done.is_set():
            statuses.append(cluster.ask(name).status_code)

    threads = [threading.Thread(target=call) for _ in range(count)]
    for thread in threads:
        thread.start()
    try:
        yield statuses
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert set(statuses) == {200}


def copies(cluster, name):
    return cluster.scheduler.statuses()[name].state.availableReplicas


def test_a_tenfold_step_in_load_starts_a_scale_out(cluster, tmp_path):
    serve(cluster, tmp_path, "stepped", targetQueue=4)
    with callers(cluster, "stepped", 1) as answered:
        until(lambda: len(answered) >= 10, "the light load has run for a while")
        assert not cluster.events("stepped", *SCALINGS)
        start = time.monotonic()
        with callers(cluster, "stepped", 9):
            [event] = until(lambda: cluster.events("stepped", "ScaledOut"), "it scales out")
            print(f"the scale-out began {time.monotonic() - start:.2f} s after the step")
            until(lambda: copies(cluster, "stepped") == 2, "the second copy serves")
    assert event.message.startswith("1 -> 2: the queue is")


@pytest.mark.slow
def test_a_long_steady_queue_scales_out_before_any_request_has_ended(cluster, tmp_path):
    release = tmp_path / "release"
    on_predict = f"while not os.path.exists({str(release)!r}): await asyncio.sleep(0.05)"
    serve(cluster, tmp_path / "model", "queued", on_predict, targetQueue=2)
    with callers(cluster, "queued", 4):
        try:
            until(lambda: copies(cluster, "queued") == 2, "it scales out")
        finally:
            release.touch()


@pytest.mark.slow
def test_a_steady_load_does_not_flap_and_its_end_scales_in(cluster, tmp_path):
    serve(cluster, tmp_path, "steady", targetQueue=4, idleSeconds=2)
    with callers(cluster, "steady", 6) as answered:
        until(lambda: len(answered) >= 700, "five calm spells' worth of requests are answered", patience=90)
        assert [event.reason for event in cluster.events("steady", *SCALINGS)] == ["ScaledOut"]
    until(lambda: cluster.events("steady", "ScaledIn") and copies(cluster, "steady") == 1, "it scales in")
