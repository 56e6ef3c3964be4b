import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import roost
from roost import ModelState
from tests.support.processes import free_port
from tests.support.waiting import PATIENCE


def waiting_for(client, applied, pool):
    """A wait in the background that has heard its first status."""
    heard = Event()
    wait = pool.submit(client.wait, applied, timeout=PATIENCE, progress=lambda _: heard.set())
    assert heard.wait(PATIENCE)
    return wait


def test_a_model_is_created_changed_rolled_back_and_deleted(cluster):
    client = cluster.client
    assert cluster.deploy("life").state is ModelState.AVAILABLE
    assert client.apply(cluster.model("life"))[0].change == "unchanged"
    assert cluster.deploy("life", storageUri="/models/b").version == 2

    [status] = client.wait(client.rollback("life"))
    assert (status.version, status.manifest()["spec"]["storageUri"]) == (3, "/models/a")
    assert client.wait(client.scale("life", 2))[0].available_replicas == 2

    client.delete("model", "life")
    client.wait_deleted("model", "life")
    assert client.model("life").state is ModelState.TERMINATED
    assert client.models() == []


def test_what_the_scheduler_refuses_is_traced_to_its_line_and_nothing_is_applied(cluster, tmp_path):
    head = "apiVersion: mlops.seldon.io/v1alpha1\nkind: Model\nmetadata: {name: %s}\nspec: {storageUri: /m, %s}\n"
    (tmp_path / "m.yaml").write_text(head % ("good", "") + "---\n" + head % ("bad", "replicas: 3, maxReplicas: 2"))
    with pytest.raises(roost.ManifestError, match=r"m\.yaml:9: model/bad: spec\.replicas \(3\) is above maxReplicas"):
        cluster.client.apply(tmp_path / "m.yaml")
    assert cluster.client.models() == []


def test_a_field_with_no_effect_is_a_python_warning(cluster):
    with pytest.warns(UserWarning, match="spec.logger has no effect"):
        cluster.client.apply(cluster.model("logged", logger={}), dry_run=True)
    assert cluster.client.models() == []


def test_a_wait_says_when_its_model_is_deleted_or_superseded(cluster):
    client = cluster.client
    with ThreadPoolExecutor() as pool:
        wait = waiting_for(client, client.apply(cluster.model("big", memory="9Gi")), pool)
        newer = client.apply(cluster.model("big", memory="8Gi"))
        with pytest.raises(roost.WaitFailed, match="version 1 was superseded by version 2"):
            wait.result()

        wait = waiting_for(client, newer, pool)
        client.delete("model", "big")
        with pytest.raises(roost.WaitFailed, match="deleted before version 2"):
            wait.result()


def test_a_wait_outlasts_a_restart_of_the_scheduler(cluster):
    client = cluster.client
    client.cordon("pool")
    with ThreadPoolExecutor() as pool:
        wait = waiting_for(client, client.apply(cluster.model("patient")), pool)
        cluster.scheduler.kill()
        cluster.scheduler.start()
        client.uncordon("pool")
        assert wait.result()[0].state is ModelState.AVAILABLE


def test_a_delete_that_is_long_forgotten_has_ended(cluster):
    cluster.deploy("brief")
    cluster.client.delete("model", "brief")
    cluster.client.wait_deleted("model", "brief", "forgotten")
    assert cluster.client.model("brief").state is ModelState.TERMINATED


def test_the_first_scheduler_that_answers_is_used(cluster):
    with roost.Client(f"127.0.0.1:{free_port()}, {cluster.scheduler.address}", token=cluster.scheduler.token) as client:
        assert client.server("pool").state == "Ready"


def test_a_watch_gives_the_present_and_then_each_change(cluster):
    changes = cluster.client.watch("servers", "pool")
    assert [each.reason for each in next(changes)] == [""]
    cluster.client.cordon("pool/1")
    assert any(each.reason == "1 replica cordoned" for [each] in changes)


def test_a_drain_moves_what_it_can_and_names_what_is_stranded(cluster):
    [copy] = cluster.deploy("mover").versions[0].copies
    cluster.client.drain(f"pool/{copy.replica}")
    assert [each.copies for each in cluster.client.server("pool").replicas if each.index == copy.replica] == [0]

    with pytest.raises(roost.TimedOut, match="pool still holds 1 copy; model/mover cannot move"):
        cluster.client.drain("pool", timeout=1.5)
    assert cluster.client.model("mover").available_replicas == 1


def test_a_backup_is_private_and_a_failed_one_leaves_the_last_alone(cluster, tmp_path):
    file = tmp_path / "saved"
    size = cluster.client.backup(file)
    saved = file.read_bytes()
    assert (len(saved), stat.S_IMODE(file.stat().st_mode)) == (size, 0o600)
    assert size > 0

    with roost.Client(cluster.scheduler.address, token="wrong") as client, pytest.raises(roost.AccessDenied):
        client.backup(file)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], saved)


@pytest.mark.slow
def test_a_scheduler_that_never_speaks_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(roost.Unavailable, match="cannot reach"):
        roost.Client(f"127.0.0.1:{silent.getsockname()[1]}").models()
