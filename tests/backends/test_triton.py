"""What is particular to Triton."""

import contextlib
import dataclasses
from http.client import HTTPConnection
from pathlib import Path

import numpy
import psutil
import pytest
import tritonclient.grpc
import tritonclient.http

from roost_agent.backends import serving, triton
from roost_agent.reconciler import Assignment, CopyId
from roost_agent.settings import Settings
from roost_agent.tasks import first_of
from roost_common.errors import RoostError
from roost_common.tls import Tls
from tests.backends.kinds import TRITON
from tests.placement.rig import Cluster, model
from tests.support.agents import START_PATIENCE, gone
from tests.support.models import ROWS
from tests.support.processes import free_port_pair
from tests.support.triton_models import triton_model
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.programs


@pytest.fixture(scope="module")
def kind():
    return TRITON


def test_nvidias_clients_call_it_through_the_gateway(cluster, tmp_path):
    artifact = triton_model(tmp_path)
    cluster.serve(model("sums", tmp_path, "python"))

    for protocol in (tritonclient.http, tritonclient.grpc):
        rows = protocol.InferInput("rows", [3, 4], "FP64").set_data_from_numpy(numpy.array(ROWS))
        with protocol.InferenceServerClient(cluster.gateway) as client:
            assert client.infer("sums", [rows]).as_numpy("predict") == pytest.approx(artifact.expected)


def test_a_copy_is_one_version_of_the_artifact_with_its_parameters(cluster, tmp_path):
    for version in (2, 10):
        triton_model(tmp_path / "versions", factor=version, version=version)
    triton_model(tmp_path / "flat", factor=3)
    (tmp_path / "flat/1/model.py").rename(tmp_path / "flat/model.py")
    (tmp_path / "flat/1").rmdir()
    parameters = [{"name": "factor", "value": "7"}, {"name": "note", "value": 'a "quote", a } and a\nnew line'}]

    cluster.serve(
        model("highest", tmp_path / "versions", "triton"),
        model("chosen", tmp_path / "versions", "triton", artifactVersion=2),
        model("flat", tmp_path / "flat", "triton"),
        model("tuned", tmp_path / "flat", "triton", parameters=parameters),
    )
    cluster.apply(model("absent", tmp_path / "versions", "triton", artifactVersion=3))

    assert [TRITON.ask(cluster, name) for name in ("highest", "chosen", "flat", "tuned")] == [10, 2, 3, 7]
    assert "artifactVersion is 3, but the artifact has no such folder" in cluster.scheduler.failure("absent")


@pytest.mark.parametrize(
    ("name", "file", "complaint"),
    [
        ("foreign", "model.joblib", "Could not determine backend for model 'foreign_1'"),
        ("unsupported", "model.onnx", "unable to find backend library for backend 'onnxruntime'"),
        ("misspelt", "config.pbtxt", 'has no field named "bakend"'),
    ],
)
def test_what_triton_cannot_make_out_fails_in_its_words(cluster, tmp_path, name, file, complaint):
    (tmp_path / file).write_text('bakend: "python"')

    cluster.apply(model(name, tmp_path, "triton"))

    assert complaint in cluster.scheduler.failure(name)


def test_a_load_that_never_ends_holds_up_no_request_and_can_be_deleted(cluster, agent, tmp_path):
    began = tmp_path / "began"
    cluster.serve(TRITON.model("bystander", tmp_path / "bystander"))
    triton_model(tmp_path / "stuck", on_load=f"os.mkdir({str(began)!r}); time.sleep(3600)")
    with contextlib.ExitStack() as stack:
        host, port = agent.address.split(":")
        callers = [stack.enter_context(contextlib.closing(HTTPConnection(host, port, 30))) for _ in range(64)]
        assert all(map(is_ready, callers))
        cluster.apply(model("stuck", tmp_path / "stuck", "triton"))
        until(began.exists, "its load begins")
        assert all(map(is_ready, callers))  # Each is still on its connection, and so on its thread of Triton's.
    process = TRITON.process_of(agent, "stuck_1")

    cluster.scheduler.delete("stuck")

    until(lambda: gone(process) and agent.artifacts() == ["bystander_1"], "nothing is left of it", START_PATIENCE)
    assert TRITON.ask(cluster, "bystander") == 2
    assert cluster.loads("bystander") == 1


def is_ready(connection):
    connection.request("GET", "/v2/models/bystander_1/ready")
    with connection.getresponse() as reply:
        return reply.status == 200


class HastyBackend:
    """An agent's backend in this process, where its waits can be shortened."""

    COPY = CopyId("hasty", 1)

    def __init__(self, folder, monkeypatch):
        monkeypatch.setattr(serving, "_UNLOAD_SECONDS", 1)
        monkeypatch.setattr(triton, "_STUB_START_SECONDS", 0)
        unused = dict.fromkeys(field.name for field in dataclasses.fields(Settings))
        used = {"work_dir": folder / "work", "memory": 2**30, "inference_workers": 0, "tls": Tls()}
        self._folder, self._backend = folder, triton.open_backend(Settings(**unused | used))
        self.deaths = []

    async def during(self, story):
        await first_of(self._backend.run(self.deaths.append), story)

    async def abandon_a_load(self, on_import):
        definition, began = TRITON.model("hasty", self._folder / "hasty"), self._folder / "began"
        with (self._folder / "hasty/1/model.py").open("a") as code:
            code.write(f"open({str(began)!r}, 'w')\n{on_import}\n")
        loading = self._backend.load(Assignment(self.COPY, 1, definition, sized=True), lambda: None)
        await first_of(loading, eventually(began.exists, "its import begins"))

    async def unloads(self):
        with contextlib.suppress(RoostError):
            await self._backend.unload(self.COPY, cache=False)
        return not list(self._folder.glob("work/models/hasty*"))


async def test_a_model_that_is_removed_while_it_is_imported_goes_once_that_ends(tmp_path, monkeypatch):
    backend, go = HastyBackend(tmp_path, monkeypatch), tmp_path / "go"

    async def story():
        await backend.abandon_a_load(f"while not os.path.exists({str(go)!r}): time.sleep(0.01)")
        assert not await backend.unloads()
        monkeypatch.undo()
        go.touch()
        await eventually(backend.unloads, "it goes")

    await backend.during(story())
    assert not backend.deaths


async def test_a_load_that_triton_will_never_finish_ends_in_a_restart(tmp_path, monkeypatch):
    """Triton does not notice a model that crashes as it is imported."""
    backend = HastyBackend(tmp_path, monkeypatch)
    monkeypatch.setattr(triton, "_LOAD_SECONDS", 0)

    async def story():
        await backend.abandon_a_load("os._exit(1)")
        assert await backend.unloads()
        await eventually(lambda: backend.deaths, "the server ends")

    await backend.during(story())
    assert [death.cause for death in backend.deaths] == ["was killed by SIGKILL"]


def test_an_attached_triton_that_takes_no_orders_is_named_as_the_cause(tmp_path, monkeypatch):
    port, command = free_port_pair(), TRITON.command
    monkeypatch.setattr(TRITON, "command", lambda *where: [*command(*where), "--model-control-mode=none"])
    with (
        TRITON.start_by_hand(tmp_path / "pool-0", port),
        Cluster(tmp_path, [*TRITON.flags, "--attach", f"127.0.0.1:{port}"]) as cluster,
    ):
        cluster.apply(TRITON.model("unheard", tmp_path / "unheard"))
        assert "must be started with --model-control-mode=explicit" in cluster.scheduler.failure("unheard")


def test_a_python_model_whose_process_dies_answers_again(cluster, agent, tmp_path):
    cluster.serve(TRITON.model("frail", tmp_path))

    TRITON.process_of(agent, "frail_1").kill()

    until(lambda: cluster.loads("frail") == 2, "it is loaded again", START_PATIENCE)
    until(lambda: TRITON.ask(cluster, "frail") == 2, "it answers again")


def test_a_killed_server_leaves_no_shared_memory(cluster, agent, tmp_path):
    cluster.serve(TRITON.model("sharer", tmp_path))
    server = TRITON.server_of(agent)
    regions = [Path(each.path) for each in server.memory_maps() if each.path.startswith("/dev/shm/")]
    assert regions

    server.kill()

    until(lambda: cluster.loads("sharer") == 2, "it is loaded again", START_PATIENCE)
    assert not any(region.exists() for region in regions)


def test_it_listens_on_loopback_alone(agent):
    sockets = TRITON.server_of(agent).net_connections()

    addresses = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]

    assert [address.removeprefix("::ffff:") for address in addresses] == ["127.0.0.1"] * 2
