"""One real scheduler, agent and MLServer, which every test here leaves empty for the next."""

import json
import subprocess

import httpx
import psutil
import pytest

from roost_agent.backends.mlserver.environment import mlserver_python
from tests.agent.driving import Scheduler
from tests.support.agents import START_PATIENCE, AgentProcess, gone
from tests.support.models import KINDS, REQUEST, ROWS, corrupt_model, python_model, trained
from tests.support.processes import ROOST
from tests.support.waiting import until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("supervised")
    with Scheduler(folder) as scheduler, AgentProcess(scheduler, folder, env={"ROOST_TOKEN": scheduler.token}) as agent:
        trained("sklearn")
        yield scheduler, agent.connected()


@pytest.fixture
def scheduler(cluster):
    scheduler, agent = cluster
    yield scheduler
    scheduler.delete(*(name for name, version in scheduler.statuses().items() if version.HasField("modelDefn")))
    until(lambda: not (agent.artifacts() or agent.cached()), "every artifact is removed")
    assert "Traceback" not in agent.output


@pytest.fixture
def agent(cluster):
    return cluster[1]


def answers(agent, name, artifact):
    until(lambda: agent.predict(name) == pytest.approx(artifact.expected), f"{name} answers", START_PATIENCE)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_gives_the_prediction_of_its_own_library(scheduler, agent, kind):
    scheduler.serve(kind, trained(kind))
    assert agent.predict(kind) == pytest.approx(trained(kind).expected)
    scheduler.delete(kind)
    until(lambda: not agent.artifacts(), "the artifact is removed")
    assert agent.predict(kind) is None


def test_models_keep_their_own_helpers_in_imports_late_imports_and_pickles(scheduler, agent, tmp_path):
    on_load = """
        import pickle
        await asyncio.sleep(0.05)
        self.scale = pickle.loads(pathlib.Path(self.settings.parameters.uri, "scale.pkl").read_bytes())
    """
    on_predict = """
        await asyncio.sleep(0)
        from parts.late import FACTOR
        assert FACTOR == helper.FACTOR == self.scale.factor
    """
    models = {f"times-{n}": python_model(tmp_path / str(n), n, on_load, on_predict) for n in (3, 5)}
    for name, model in models.items():
        (model.folder / "model-settings.json").unlink()
        (model.folder / "parts").mkdir()
        (model.folder / "parts/late.py").write_text("from helper import FACTOR")
        (model.folder / "scale.py").write_text("import helper\nclass Scale:\n    factor = helper.FACTOR")
        pickling = "import pickle, scale; pickle.dump(scale.Scale(), open('scale.pkl', 'wb'))"
        subprocess.run([mlserver_python(), "-c", pickling], cwd=model.folder, check=True)
        scheduler.load(name, model.uri, "python")
    for name, model in [*models.items()] * 2:
        scheduler.reaches(name, "ModelAvailable")
        assert agent.predict(name) == pytest.approx(model.expected)

    (python_model(tmp_path / "helpless").folder / "helper.py").unlink()
    scheduler.load("helpless", tmp_path / "helpless", "python")
    assert "No module named 'helper'" in scheduler.failure("helpless")


FANCY_MODEL = """
import numpy
from mlserver import MLModel
from mlserver.codecs import decode_args

class Fancy(MLModel):
    @decode_args
    async def predict(self, rows: numpy.ndarray) -> numpy.ndarray:
        return rows[:, :1] + int(self.settings.parameters.extra["offset"])

    async def predict_stream(self, requests):
        async for request in requests:
            for _ in range(2):
                yield await self.predict(request)
"""


def test_a_custom_model_keeps_mlservers_parameters_codecs_batching_and_streams(scheduler, agent, tmp_path):
    (tmp_path / "fancy.py").write_text(FANCY_MODEL)
    (tmp_path / "model-settings.json").write_text(json.dumps({"max_batch_size": 2, "max_batch_time": 0.01}))
    scheduler.load("fancy", tmp_path, "python", parameters=[{"name": "offset", "value": "10"}])
    scheduler.reaches("fancy", "ModelAvailable")
    assert agent.predict("fancy") == [row[0] + 10 for row in ROWS]
    stream = httpx.post(f"http://{agent.address}/v2/models/fancy_1/infer_stream", json=REQUEST, timeout=30)
    assert stream.text.count('"model_name"') == 2


def test_bad_models_fail_with_their_causes_and_harm_no_other(scheduler, agent, tmp_path):
    server, good = agent.server_process(), trained("sklearn")
    scheduler.serve("good", good)
    scheduler.load("missing", tmp_path / "missing", "sklearn")
    scheduler.load("corrupt", corrupt_model(tmp_path / "corrupt").uri, "sklearn")
    scheduler.load("quitter", python_model(tmp_path / "quitter", on_load="raise SystemExit(3)").uri)
    scheduler.load("wordy", python_model(tmp_path / "wordy", on_load="raise ValueError('é' * 99999)").uri)
    scheduler.load("secret", good.uri, "sklearn", storageConfig={"storageSecretName": "keys"})
    scheduler.load("llm", good.uri, "sklearn", llm={"modelRef": "good"})
    assert "missing: it does not exist" in scheduler.failure("missing")
    assert "MLServer could not load it: KeyError" in scheduler.failure("corrupt")
    assert "sys.exit(3)" in scheduler.failure("quitter")
    assert "ValueError: ééé" in scheduler.failure("wordy")
    assert "storageSecretName" in scheduler.failure("secret")
    assert "llm cannot be honoured" in scheduler.failure("llm")
    assert agent.predict("good") == good.expected
    assert agent.server_process() == server


def test_a_delete_cancels_a_stalled_download_and_a_load_that_never_ends(scheduler, agent, tmp_path, web):
    web.pages["/model.joblib"] = web.stall
    started = tmp_path / "started"
    waiting = python_model(tmp_path / "waiting", on_load=f"open({str(started)!r}, 'w'); await asyncio.sleep(999)")
    scheduler.load("stalled", f"{web.url}/model.joblib", "sklearn")
    scheduler.load("waiting", waiting.uri)
    until(lambda: web.requests and started.exists(), "both are under way")
    scheduler.delete("stalled", "waiting")
    until(lambda: not agent.artifacts(), "both are cleared away")


def test_the_server_listens_on_loopback_only_and_never_sees_the_token(agent):
    server = agent.server_process()
    listening = [socket.laddr.ip for socket in server.net_connections() if socket.status == psutil.CONN_LISTEN]
    assert [address.removeprefix("::ffff:") for address in listening] == ["127.0.0.1"] * 2
    assert "ROOST_TOKEN" not in server.environ()


def test_a_work_folder_or_a_port_in_use_is_one_line(agent, tmp_path):
    for command, complaint in (
        (agent.command, f"the work folder {agent.work_dir} is already in use"),
        ([ROOST, "mlserver", "--work-dir", tmp_path, "--listen", agent.address], "on 127.0.0.1 is already in use"),
    ):
        second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        [line] = second.stderr.splitlines()
        assert second.returncode == 1
        assert complaint in line


def test_models_return_on_the_same_port_after_the_server_is_killed(scheduler, agent):
    scheduler.serve("iris", trained("sklearn"))
    server, address = agent.server_process(), agent.address
    server.kill()
    until(lambda: gone(server), "the server ends")
    answers(agent, "iris", trained("sklearn"))
    assert agent.address == address
    assert not [entry for entry in agent.events("a load failed") if entry["copy"] == "iris_1"]


@pytest.mark.parametrize(("hook", "doing"), [("on_load", "loading"), ("on_predict", "running")])
def test_a_model_that_crashes_its_server_fails_alone(scheduler, agent, tmp_path, hook, doing):
    bystander = python_model(tmp_path / "bystander")
    scheduler.serve(f"bystander-{doing}", bystander)
    scheduler.load(doing, python_model(tmp_path / "crasher", **{hook: "os.abort()"}).uri)
    if hook == "on_predict":
        scheduler.reaches(doing, "ModelAvailable")
        assert agent.predict(doing) is None
    assert f"was killed by SIGABRT while this model was {doing}" in scheduler.failure(doing)
    scheduler.delete(doing)
    answers(agent, f"bystander-{doing}", bystander)


@pytest.mark.slow
def test_a_killed_agent_leaves_no_orphan_and_comes_back_with_what_was_whole(scheduler, agent, tmp_path, web):
    kept = python_model(tmp_path / "kept")
    scheduler.serve("kept", kept)
    web.pages["/model.joblib"] = web.stall
    scheduler.load("half", f"{web.url}/model.joblib", "sklearn")
    until(lambda: web.requests, "the download starts")
    family, address = agent.children(), agent.address

    agent.kill()
    until(lambda: all(map(gone, family)), "the server and the fetchers end")
    assert agent.artifacts() == [".staging.half_1", "kept_1"]
    scheduler.delete("half")
    kept.folder.rename(tmp_path / "no-longer-there")
    agent.start()

    assert agent.connected().address == address
    scheduler.reaches("kept", "ModelAvailable")
    assert agent.predict("kept") == pytest.approx(kept.expected)
    assert agent.artifacts() == ["kept_1"]


@pytest.mark.slow
def test_deleting_a_model_that_has_frozen_the_server_frees_the_others(scheduler, agent, tmp_path):
    bystander, started = python_model(tmp_path / "bystander"), tmp_path / "started"
    scheduler.serve("held-up", bystander)
    scheduler.load("frozen", python_model(tmp_path / "f", on_load=f"open({str(started)!r}, 'w'); time.sleep(999)").uri)
    until(started.exists, "the server freezes")
    scheduler.delete("frozen")
    answers(agent, "held-up", bystander)


@pytest.mark.slow
def test_a_model_whose_thread_keeps_crashing_the_server_is_found_out(scheduler, tmp_path):
    bomb = python_model(tmp_path, on_load="import threading; threading.Timer(0.5, os._exit, [7]).start()")
    scheduler.load("bomb", bomb.uri)
    assert "exited with status 7" in scheduler.failure("bomb")


@pytest.mark.slow
def test_a_thousand_loads_of_which_a_third_fail_leave_nothing_behind(scheduler, agent, tmp_path):
    bad, good = corrupt_model(tmp_path), trained("sklearn")
    artifacts = {f"many-{number}": good if number % 3 else bad for number in range(1000)}
    for name, artifact in artifacts.items():
        scheduler.load(name, artifact.uri, "sklearn")

    def all_tried():
        failed = {entry["copy"] for entry in agent.events("a load failed") if entry["copy"].startswith("many-")}
        serving = sum(version.state.availableReplicas for version in scheduler.statuses().values())
        return (len(failed), serving) == (334, 666)

    until(all_tried, "every model has loaded or failed", patience=150)
    scheduler.delete(*artifacts)
    until(lambda: not agent.artifacts(), "every artifact is removed")


def test_sigterm_ends_the_agent_and_all_that_it_started(agent):
    family = agent.children()
    agent.process.terminate()
    assert agent.process.wait(40) == 0
    until(lambda: all(map(gone, family)), "its children end")
    assert "Traceback" not in agent.output
